"""The same id is another patient on another server."""

import pytest

from sepsi.simulator import resources
from tests.alerts.delivery.test_writeback import write_risks
from tests.api.cds.test_hooks import cards
from tests.support.checks import feed
from tests.support.deployment import SEPTIC
from tests.support.processes import Process

COMMAND = "sepsi sources confirm-move default"


def populate(sepsi, born="1960-01-01", name="Ada"):
    for each in "ab":
        sepsi.admit(each)
        sepsi.store.put(resources.patient(f"p-{each}", birth_date=born, name=name))
        sepsi.chart(each, 0)


@pytest.fixture
def first(sepsi):
    populate(sepsi)
    sepsi.cycle(0)
    return sepsi


def test_another_address_is_refused_until_the_move_is_confirmed(first, deploy):
    moved = deploy(store=first.store, address=first.address)
    moved.chart("a", 0.5, SEPTIC)

    moved.cycle(1, expect="failed")
    assert moved.cycles["default"].run_for(moved.db, {"p-a"}) == set()
    assert (moved.server.requests, moved.changes("qsofa")) == ([], [])
    assert feed(moved)["state"] == "down"
    assert COMMAND in feed(moved)["sources"][0]["problem"]

    settings = {"database_url": moved.address, "fhir_url": moved.server.url}
    with Process(*COMMAND.split()[1:], **settings) as process:
        assert process.wait() == 0, process.output
    moved.cycle(1)
    assert moved.changes("qsofa") == [("a", "raised")]
    first.cycle(2, expect="failed")


def test_nothing_about_stored_patients_reaches_another_hospital(first, deploy):
    first.chart("a", 0.5, SEPTIC)
    first.cycle(1)
    other = deploy(address=first.address, fhir={"write_risks": True})

    other.cycle(1, expect="failed")
    write_risks(other)

    assert other.server.requests == []
    assert [card.get("uuid") for card in cards(other, "p-a")] == [None]


def test_going_back_to_the_right_address_needs_no_confirmation(first, deploy):
    deploy(address=first.address).cycle(1, expect="failed")
    first.cycle(1)


def test_other_people_behind_the_same_address_are_refused(first):
    populate(first, born="1991-02-03", name="Bo")
    first.chart("a", 0.5, SEPTIC)

    assert COMMAND in first.cycle(1, expect="failed", full=False).problem
    assert first.changes("qsofa") == []


@pytest.mark.parametrize(
    ("born", "outcome"), [("1960-01-01", "ok"), ("1991-02-03", "failed"), (None, "failed")]
)
def test_without_a_stored_address_the_patients_decide(first, deploy, born, outcome):
    first.db.execute("DELETE FROM servers")  # as after an upgrade from 0.1.0
    other = deploy(address=first.address)
    if born:
        populate(other, born)

    other.cycle(1, expect=outcome)
