"""A server that misbehaves is reported, discharges nobody, and costs nothing once it is well."""

from typing import get_args

import pytest
from msgspec.structs import replace

from sepsi.simulator import resources
from sepsi.simulator.faults import FaultName
from sepsi.simulator.profiles import PROFILES
from tests.support.checks import GROUP, active, assert_equals_file, feed, metric
from tests.support.deployment import HOUR, SEPTIC, START

NAMES = list("abcde")
BREAKING = ("outage", "dropped_connection", "throttle", "truncated_json")
BREAKING += ("expired_page", "link_too_long", "link_loop")
UNENDING = ("drip", "drip_body", "link_endless")  # see test_limits.py
INVISIBLE = ("index_lag", "late_commit", "lost_records")
HARMLESS = sorted(set(get_args(FaultName)) - {*BREAKING, *INVISIBLE, *UNENDING})
MODES = {"population": {}, "per patient": {"profile": "oracle", "fhir": GROUP}}


@pytest.fixture(params=MODES)
def ward(request, deploy, monkeypatch):
    """Five stays, pulled once, on a server with pages of three."""
    options = MODES[request.param]
    profile = options.get("profile", "generic")
    monkeypatch.setitem(PROFILES, profile, replace(PROFILES[profile], page_cap=3))
    sepsi = deploy(**options, reread_hours=6)
    sepsi.store.put(resources.group("inpatients", [f"p-{name}" for name in NAMES]))
    for name in NAMES:
        sepsi.admit(name)
        sepsi.chart(name, 0)
    sepsi.cycle(0.5)
    return sepsi


def chart_all(sepsi, hour):
    sepsi.set_time(START + hour * HOUR)
    for name in NAMES:
        sepsi.chart(name, hour, pulse=70 + hour)


def infuse(sepsi, name, hour, count=1):
    for number in range(count):
        start = START + hour * HOUR + 60 * number
        sepsi.store.put(
            resources.infusion(0.3, "ug/kg/min", start, start + HOUR, patient=f"p-{name}")
        )


def test_a_broken_pull_is_reported_and_the_next_makes_up_for_it(ward, tmp_path):
    faults = [(name, {"resource_type": "Observation", "seconds": 0}) for name in BREAKING]
    faults += [("outage", {"status": status}) for status in (401, 404, 500)]
    faults += [("outage", {"resource_type": "Encounter", "status": s}) for s in (403, 404, 503)]
    for hour, (name, details) in enumerate(faults, start=1):
        chart_all(ward, hour)
        ward.server.faults.add(name, **details)
        report = ward.cycle(expect=None)

        assert report.outcome != "ok", (name, details)
        state = feed(ward)
        assert state["state"] == {"failed": "down", "incomplete": "degraded"}[report.outcome]
        assert state["sources"][0]["problem"] == report.problem
        assert "p-" not in report.problem
        assert metric(ward.api, "sepsi_feed_ok") == 0
        assert active(ward) == NAMES

        ward.server.faults.clear()
        ward.cycle()
        assert ward.history("e")[-1]["inputs"]["heart_rate"]["value"] == 70 + hour

    assert metric(ward.api, "sepsi_cycles_total", outcome="ok") == 1 + len(faults)
    assert metric(ward.api, "sepsi_cycles_total") == 1 + 2 * len(faults)
    assert_equals_file(ward, tmp_path)
    assert ward.events("qsofa") == []


def test_oddities_of_paging_cost_nothing(ward, tmp_path):
    for hour, name in enumerate(HARMLESS, start=1):
        chart_all(ward, hour)
        fault = ward.server.faults.add(name, seconds=0.001)
        assert ward.cycle().values_taken == 6 * len(NAMES), name
        assert fault.hits
        ward.server.faults.clear()

    assert_equals_file(ward, tmp_path)
    assert not ward.server.stray_requests


def test_what_a_server_silently_leaves_out_is_found_by_the_reread(ward, tmp_path):
    for hour, name in enumerate(INVISIBLE, start=1):
        chart_all(ward, hour)
        ward.server.faults.add(name, seconds=120, ids=["a", ward.chart("b", hour, SEPTIC)[0]["id"]])
        ward.cycle()
        assert active(ward) == NAMES
        ward.server.faults.clear()

    ward.cycle(10)

    assert_equals_file(ward, tmp_path)


def test_encounters_that_vanish_behind_a_proxy_are_not_cancelled(ward):
    ward.server.faults.add("outage", resource_type="Encounter", status=404, after=1)

    ward.cycle(1, expect="incomplete")

    assert active(ward) == NAMES


@pytest.mark.parametrize("status", [500, 504])
def test_failing_patients_do_not_stop_the_rest(deploy, status):
    sepsi = deploy(profile="oracle", fhir=GROUP | {"concurrency": 1})
    names = [f"bad{number}" for number in range(10)] + ["good"]
    sepsi.store.put(resources.group("inpatients", [f"p-{name}" for name in names]))
    for name in names:
        sepsi.admit(name)
        sepsi.chart(name, 0.5, SEPTIC)
    sepsi.server.faults.add("outage", resource_type="Observation", status=status, matching="p-bad")

    sepsi.cycle(1, expect="incomplete")

    assert sepsi.changes("qsofa") == [("good", "raised")]
    overdue = {stay["encounter"] for stay in sepsi.get("/v1/scores")["items"] if stay["overdue"]}
    assert overdue == set(names) - {"good"}


def test_a_record_that_breaks_the_search_for_all_costs_only_its_patient(sepsi):
    for name in NAMES:
        sepsi.admit(name)
    sepsi.cycle(0)
    for breaks in ("_count=1000&_lastUpdated", "p-c"):
        sepsi.server.faults.add("outage", resource_type="Observation", status=500, matching=breaks)
    for name in NAMES:
        sepsi.chart(name, 0.5, SEPTIC)

    sepsi.cycle(1, expect="incomplete")

    assert sorted(sepsi.changes("qsofa")) == [(name, "raised") for name in "abde"]


def test_a_refused_infusion_search_is_a_failure_and_not_a_missing_feature(ward, tmp_path):
    kind = {"resource_type": "MedicationAdministration"}
    faults = [{"status": 400}, {"status": 404, "matching": "_offset"}, {"status": 403, "after": 1}]
    for hour, fault in enumerate(faults, start=1):
        ward.set_time(START + hour * HOUR)
        infuse(ward, "a", hour - 0.5, count=4)
        ward.server.faults.add("outage", **kind, **fault)
        ward.cycle(hour + 0.2, expect="incomplete")
        assert feed(ward)["sources"][0]["unavailable"] == []
        ward.server.faults.clear()
        ward.cycle(hour + 0.4)
        assert metric(ward.api, "sepsi_observations_taken_total") == 6 * len(NAMES) + 4 * hour

    assert_equals_file(ward, tmp_path)


def test_infusions_are_read_from_the_start_once_they_are_offered(sepsi):
    sepsi.admit("a")
    sepsi.chart("a", 0)
    infuse(sepsi, "a", 0.5)
    sepsi.server.faults.add("outage", resource_type="MedicationAdministration", status=400)
    sepsi.cycle(2)
    sepsi.cycle(100)
    assert feed(sepsi)["sources"][0]["unavailable"] == ["MedicationAdministration"]

    sepsi.server.faults.clear()
    sepsi.cycle(101)

    assert sepsi.values("a", "sofa")[:3] == [0, 0, 4]  # once it has run for an hour
    assert feed(sepsi)["sources"][0]["unavailable"] == []


def test_a_refusal_that_lasts_a_day_is_taken_as_meant(ward):
    ward.server.faults.add("outage", resource_type="MedicationAdministration", status=403)
    ward.cycle(20, expect="incomplete")

    ward.cycle(25)

    assert feed(ward)["sources"][0]["unavailable"] == ["MedicationAdministration"]


@pytest.mark.parametrize("kind", ["Patient", "Condition", "Encounter"])
def test_a_history_that_could_not_be_read_is_read_on_the_next_cycle(sepsi, kind):
    sepsi.store.put(resources.condition("E11.9", START - 999 * HOUR, patient="p-a"))
    sepsi.admit("a", 2)
    sepsi.store.put(resources.encounter("ed", "p-a", START, START + 2 * HOUR, part_of="a"))
    sepsi.server.faults.add("outage", resource_type=kind, status=500, matching="p-a")
    sepsi.cycle(3, expect="incomplete")

    sepsi.server.faults.clear()
    sepsi.cycle(3.2)

    stay = sepsi.db.execute("SELECT body::json FROM stays").fetchone()[0]
    assert (round(stay["age"]), stay["parts"], len(stay["comorbidities"])) == (67, ["ed"], 1)


def test_a_stay_that_cannot_be_scored_does_not_stop_the_others(sepsi):
    for name in NAMES:
        sepsi.admit(name)
        sepsi.chart(name, 0)
    sepsi.cycle(120)
    sepsi.db.execute("UPDATE windows SET carried = 'x' FROM stays WHERE pk = stay AND id = 'c'")
    for name in NAMES:
        sepsi.chart(name, 120.5, SEPTIC)

    report = sepsi.cycle(121, expect="incomplete")

    assert "could not be scored" in report.problem
    assert sorted(sepsi.changes("qsofa")) == [(name, "raised") for name in "abde"]
    assert [s["encounter"] for s in sepsi.get("/v1/scores")["items"] if s["overdue"]] == ["c"]
    assert metric(sepsi.api, "sepsi_stays", status="failed") == 1
