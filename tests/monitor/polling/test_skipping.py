"""Whom a server that is searched one patient at a time is spared, and when it no longer is."""

from contextlib import closing

import pytest

from sepsi.monitor.polling.treatment import WaitingForCare
from sepsi.simulator import resources
from tests.support import messages
from tests.support.checks import GROUP, active
from tests.support.deployment import HOUR, SEPTIC, START
from tests.support.feed import FeedDeployment
from tests.support.messages import adt, message, obx, oru, pid, pv1, stamp, vitals

EPIC = {"profile": "epic", "fhir": GROUP, "reread_hours": 72}
BY_NUMBER = {name: {"patient": f"MRN-p-{name}", "visit": f"V-{name}"} for name in "ab"}


def list_patients(sepsi, *names):
    sepsi.store.put(resources.group("inpatients", [f"p-{name}" for name in names]))


def searched(sepsi, hour, name="a"):
    """The types that a cycle searches for one patient."""
    sepsi.server.requests.clear()
    sepsi.cycle(hour)
    own = (each for each in sepsi.server.requests if ("patient", f"p-{name}") in each.params)
    return sorted(each.resource_type for each in own)


def never_reread(sepsi):
    sepsi.db.execute("UPDATE patients SET reread_at = %s", [START + 999 * HOUR])


@pytest.fixture
def epic(deploy):
    sepsi = deploy(**EPIC)
    sepsi.admit("a")
    sepsi.chart("a", 0.5)
    list_patients(sepsi, "a")
    sepsi.cycle(1)
    sepsi.cycle(2)
    never_reread(sepsi)
    return sepsi


def test_an_inpatient_costs_five_searches_a_cycle(epic):
    assert searched(epic, 3) == ["Encounter", "MedicationAdministration", *["Observation"] * 3]


def test_a_discharged_patient_is_read_every_six_hours_and_before_being_dropped(epic):
    epic.discharge("a", 2.9)
    list_patients(epic)

    read = [hour for hour in range(3, 27) if "Observation" in searched(epic, hour)]

    assert read == [3, 4, 10, 16, 22, 25, 26]


def test_a_discharged_patient_who_is_listed_again_is_found_at_once(epic):
    epic.discharge("a", 2.1)
    list_patients(epic)
    epic.cycle(3)
    assert searched(epic, 4) == []

    epic.admit("again", 4.2, patient="p-a")
    epic.chart("again", 4.5, SEPTIC)
    list_patients(epic, "a")

    assert epic.cycle(5).alerts_raised
    assert len(active(epic)) == 1


@pytest.fixture
def fed(new_database, request):
    """Two inpatients whom the feed has followed for three hours."""
    hl7 = {"complete": getattr(request, "param", True), "quiet_minutes": 45}
    with closing(FeedDeployment(new_database(), with_fhir=True, hl7=hl7, **EPIC)) as sepsi:
        list_patients(sepsi, *BY_NUMBER)
        for name, who in BY_NUMBER.items():
            sepsi.admit(name)
            sepsi.send(adt("A01", 0, **who))
        for hour in (1, 2, 3):
            chart_on_feed(sepsi, hour)
            sepsi.cycle(hour)
            never_reread(sepsi)
        yield sepsi


def chart_on_feed(sepsi, hour, names="ab"):
    sepsi.send(*(vitals(hour - 0.1, **BY_NUMBER[name]) for name in names), hour=hour)


@pytest.mark.parametrize(("fed", "searches"), [(True, 0), (False, 5)], indirect=["fed"])
def test_only_a_feed_that_is_said_to_be_complete_spares_the_server(fed, searches):
    chart_on_feed(fed, 4, "b")

    assert len(searched(fed, 4.2)) == searches
    assert (active(fed), len(fed.history("a"))) == (["a", "b"], 6)  # hours 0 to 5


def test_the_server_takes_over_from_a_quiet_feed(fed):
    fed.chart("a", 3.5, SEPTIC)

    fed.cycle(3.8)

    assert fed.urgent() == ["raised"]


def test_and_from_one_that_still_sends_results_but_no_vital_signs(fed):
    fed.chart("a", 3.5, SEPTIC)
    fed.send(oru(3.9, obx("2524-7", 1), **BY_NUMBER["b"]), hour=4)

    fed.cycle(4)

    assert fed.urgent() == ["raised"]


def test_and_for_a_patient_of_whom_it_has_sent_no_vital_signs_for_six_hours(fed):
    chart_on_feed(fed, 8, "b")
    assert searched(fed, 8) == []

    chart_on_feed(fed, 9, "b")
    assert "Observation" in searched(fed, 9)


def test_after_a_move_the_server_is_asked_for_the_ward_until_it_has_had_time(fed):
    fed.send(adt("A02", 1.5, place="5E^1", **BY_NUMBER["a"]), hour=3.9)  # entered late

    found = []
    for hour in (4, 5, 6):
        chart_on_feed(fed, hour)
        found.append(searched(fed, hour))

    assert found == [["Encounter"], ["Encounter"], []]


def test_a_discharge_that_the_feed_left_out_is_found_by_the_list(fed):
    fed.discharge("a", 3.5)
    list_patients(fed, "b")
    chart_on_feed(fed, 4)

    fed.cycle(4)

    assert active(fed) == ["b"]


def test_a_late_antibiotic_escalates_although_a_message_comes_during_the_read(fed, monkeypatch):
    other, dose = BY_NUMBER["b"], f"RXA|||{stamp(3)}||^Paracetamol|1|g"
    fed.send(message("RAS^O17", 3, pid(other["patient"]), pv1(other["visit"]), "ORC|RE|M1", dose))
    fed.send(vitals(3.1, messages.SEPTIC, **BY_NUMBER["a"]), hour=3.1)
    (raised,) = fed.get("/v1/alerts", priority="high")["items"]
    fed.api.post(f"/v1/alerts/{raised['alert']['id']}/confirm").raise_for_status()
    chart_on_feed(fed, 4.11, "b")
    source = fed.cycles["default"].source
    begin = source.open

    def open_and_send(offered):
        fed.send(vitals(4.11, **other), hour=4.12, read=False)
        return begin(offered)

    monkeypatch.setattr(source, "open", open_and_send)

    fed.cycles["default"].run_for(fed.db, WaitingForCare("default", fed.clock).due(fed.db))

    assert fed.urgent() == ["raised", "confirmed", "escalated"]


@pytest.mark.parametrize("pull", ["changes", "history"])
def test_a_first_message_about_a_patient_does_not_fail_the_pull_that_it_interrupts(
    new_database, monkeypatch, pull
):
    """It links the patient to the feed's id, which has them read again from the start."""
    monkeypatch.setattr("sepsi.monitor.polling.pull.PATIENTS_PER_PAUSE", 1)
    with closing(FeedDeployment(new_database(), with_fhir=True, **EPIC)) as sepsi:
        list_patients(sepsi, "a", "b")
        for name in "ab":
            sepsi.admit(name)
        sepsi.cycle(1)
        due = START if pull == "history" else START + 999 * HOUR
        sepsi.db.execute("UPDATE patients SET reread_at = %s", [due])
        sepsi.chart("b", 1.5, SEPTIC)
        sepsi.set_time(START + 2 * HOUR)
        session = type(sepsi.cycles["default"].source.open(()))
        search = getattr(session, pull)

        def send_and_search(*arguments):
            sepsi.send(*(adt("A01", 0, **who) for who in BY_NUMBER.values()), read=False)
            search(*arguments)

        monkeypatch.setattr(session, pull, send_and_search)
        report = sepsi.cycles["default"].run(sepsi.db, pause=lambda _: None)

        assert (report.problem, sepsi.urgent()) == (None, ["raised"])
