"""The cycle against a search engine that we did not write."""

import time

import pytest

from sepsi.runtime.clock import Clock
from sepsi.simulator import resources
from sepsi.simulator.hospital import Hospital
from sepsi.simulator.store import ResourceStore
from sepsi.sources.fhir.http.profiles import PROFILES
from tests.support.checks import active, metric
from tests.support.deployment import HOUR
from tests.support.medplum import medplum_server
from tests.support.parity import assert_same_hours, server_file_scores


@pytest.fixture
def medplum():
    with medplum_server() as server:
        yield server


def test_paging_updates_amendments_deletions_and_a_discharge(
    medplum, deploy, tmp_path, monkeypatch
):
    small_pages = PROFILES["medplum"].model_copy(update={"page_size": 100})
    monkeypatch.setitem(PROFILES, "medplum", small_pages)
    now = int(time.time())
    records = ResourceStore(Clock(now, speed=0))
    Hospital(records, beds=4, history_hours=30).advance(now)
    medplum.put(*(each for kind in records.types() for each in records.all(kind)))
    fhir = {"url": medplum.url, "profile": "medplum"}
    sepsi = deploy(store=ResourceStore(Clock()), fhir=fhir, reread_hours=0)

    def cycle_and_compare():
        sepsi.cycle()
        for name, rows in server_file_scores(medplum, tmp_path).items():
            assert_same_hours(sepsi.history(name), rows)

    def breathing():
        return sepsi.history("new")[-1]["inputs"]["respiratory_rate"]["value"]

    cycle_and_compare()
    assert len(active(sepsi)) == 4
    assert metric(sepsi.api, "sepsi_fhir_requests_total", resource="Observation") > 3

    who = {"patient": "newcomer", "encounter": "new"}
    medplum.put(
        resources.patient("newcomer"),
        resources.encounter("new", "newcomer", now - 5 * HOUR),
        resources.blood_pressure(90, 50, now - 4 * HOUR, **who),
        resources.observation("9279-1", 12, "/min", now - 4 * HOUR, **who),
    )
    cycle_and_compare()
    assert breathing() == 12

    for rate, status in ((41, "final"), (14, "amended")):
        medplum.put(
            resources.observation("9279-1", rate, "/min", now - HOUR, id="r", status=status, **who)
        )
        cycle_and_compare()
        assert breathing() == rate
    own = [change for name, change in sepsi.changes("qsofa") if name == "new"]
    assert own == ["raised", "retracted"]

    medplum.delete("Observation", "r")
    sepsi.cycle()  # a value goes when it has been missed twice
    cycle_and_compare()
    assert breathing() == 12

    medplum.put(resources.encounter("new", "newcomer", now - 5 * HOUR, now))
    cycle_and_compare()
    assert "new" not in active(sepsi)

    medplum.delete("Encounter", active(sepsi)[0])
    sepsi.cycle()
    assert len(active(sepsi)) == 3
