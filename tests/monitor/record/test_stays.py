"""Stays that no parent links, and those that cannot be read, through the live service."""

import pytest

from sepsi.monitor.record import roster
from sepsi.simulator import resources
from tests.support.checks import GROUP, active, assert_equals_file
from tests.support.deployment import HOUR, SEPTIC, START


def urgent(sepsi):
    return [each["change"] for each in sepsi.events() if each["alert"]["priority"] == "high"]


def problems(sepsi):
    return {each["encounter"]: each["problems"] for each in sepsi.get("/v1/scores")["items"]}


def septic_emergency(sepsi, class_code="EMER"):
    sepsi.store.put(resources.location("door", "Emergency Department"))
    sepsi.admit("ed", patient="p-a", class_code=class_code, locations=[("door", START, None)])
    sepsi.chart("ed", 0.5, SEPTIC)
    sepsi.observe("ed", 0.6, "2524-7", 4.4, "mmol/L", category="laboratory")
    sepsi.cycle(1)
    assert urgent(sepsi) == ["raised"]


def loud(changes):
    return [each for each in changes if each in ("raised", "resolved", "retracted", "worsened")]


@pytest.mark.parametrize("kind", ["EMER", "X9"])
def test_an_admission_that_follows_keeps_the_visits_lactate_and_alert(sepsi, tmp_path, kind):
    septic_emergency(sepsi, kind)
    sepsi.discharge("ed", 2)
    sepsi.cycle(2.1, full=False)
    sepsi.set_time(START + 3 * HOUR)
    sepsi.admit("a", 2.9)
    sepsi.chart("a", 3, SEPTIC)
    sepsi.cycle(3.1, full=False)

    assert (active(sepsi), loud(urgent(sepsi))) == (["a"], ["raised"])
    assert sepsi.history("a")[-1]["inputs"]["lactate"]["value"] == 4.4
    assert sepsi.history("ed") == sepsi.history("a")
    assert_equals_file(sepsi, tmp_path)


@pytest.mark.parametrize("went_home", [True, False])
def test_a_visit_that_nothing_follows_ends(sepsi, went_home):
    septic_emergency(sepsi)
    sepsi.discharge("ed", 2)
    if went_home:
        home = {"dischargeDisposition": {"coding": [{"code": "home"}]}}
        sepsi.store.put(sepsi.store.get("Encounter", "ed") | {"hospitalization": home})
    sepsi.cycle(3)
    assert active(sepsi) == ([] if went_home else ["ed"])
    sepsi.cycle(7.9, full=False)
    sepsi.cycle(8, full=False)

    assert (active(sepsi), loud(urgent(sepsi))) == ([], ["raised", "resolved"])
    assert sepsi.history("ed")[-1]["hour"] == 2


def test_two_stays_with_an_alert_each_become_one_with_one(sepsi):
    for name, hour in (("a", 0), ("b", 3)):
        sepsi.admit(name, hour, patient="p")
        sepsi.chart(name, hour + 0.5, SEPTIC)
        sepsi.cycle(hour + 1)
    sepsi.store.put(sepsi.store.get("Encounter", "b") | {"partOf": {"reference": "Encounter/a"}})
    sepsi.cycle(4.1)

    assert loud(urgent(sepsi)) == ["raised", "raised", "resolved"]
    assert [each["encounter"] for each in sepsi.get("/v1/scores", alerting=True)["items"]] == ["a"]


def test_only_the_patients_whose_facts_changed_are_built_again(sepsi, monkeypatch):
    for name in "abc":
        sepsi.admit(name)
    sepsi.cycle(1)
    sepsi.cycle(2)
    built, resolve = [], roster.resolve_stays
    monkeypatch.setattr(
        roster, "resolve_stays", lambda *given: built.extend(given[0].contacts) or resolve(*given)
    )
    sepsi.discharge("b", 2)
    sepsi.cycle(2.1, full=False)

    assert (built, active(sepsi)) == (["b"], ["a", "c"])


def test_a_value_dated_ahead_waits_for_its_time(sepsi):
    sepsi.admit("a")
    sepsi.chart("a", 0.9, SEPTIC)
    sepsi.cycle(0.1)
    assert (sepsi.values("a", "qsofa")[-1], urgent(sepsi)) == (None, [])
    sepsi.cycle(1.1, full=False)
    assert sepsi.values("a", "qsofa") == [None, 2, 2]


def test_a_patient_without_vital_signs_or_an_age_is_shown_so(sepsi):
    sepsi.admit("a")
    sepsi.admit("b", born=None)
    sepsi.chart("b", 0.5, SEPTIC)
    sepsi.cycle(1)

    assert problems(sepsi) == {"a": ["no_vital_signs"], "b": ["unknown_age"]}
    assert urgent(sepsi) == ["raised"]


def test_a_patient_on_a_ward_is_watched_while_the_encounter_is_planned(sepsi):
    for name, hour in (("here", 0), ("expected", 0), ("later", 500)):
        sepsi.admit(name, hour, status="planned")
    sepsi.cycle(1)
    assert active(sepsi) == []
    sepsi.chart("here", 1.5, SEPTIC)
    sepsi.cycle(1.6, full=False)
    sepsi.cycle(3)
    assert (active(sepsi), loud(urgent(sepsi))) == (["here"], ["raised"])

    sepsi.store.put(sepsi.store.get("Encounter", "here") | {"status": "cancelled"})
    sepsi.cycle(4)
    assert active(sepsi) == []


def test_an_encounter_with_a_faulty_field_or_no_subject_is_not_lost(sepsi):
    sepsi.admit("a")
    sepsi.admit("b")
    sepsi.chart("a", 0.5, SEPTIC)
    whole = sepsi.store.get("Encounter", "b")
    sepsi.store.put(sepsi.store.get("Encounter", "a") | {"location": "Ward 3"})
    sepsi.store.put(whole | {"subject": {"display": "Unknown man"}})
    sepsi.cycle(1)
    sepsi.cycle(2)
    assert problems(sepsi) == {"a": [], "b": ["unreadable_encounter"]}
    assert urgent(sepsi)[:1] == ["raised"]

    sepsi.store.put(whole)
    sepsi.chart("b", 2)
    sepsi.cycle(3)
    assert problems(sepsi) == {"a": [], "b": []}


def test_a_listed_patient_is_watched_while_the_encounter_cannot_be_read(deploy):
    sepsi = deploy(profile="epic", fhir=GROUP)
    sepsi.store.put(resources.group("inpatients", ["p-a"]))
    sepsi.admit("a")
    sepsi.chart("a", 0.5, SEPTIC)
    sepsi.server.faults.add("outage", resource_type="Encounter", status=403)
    sepsi.cycle(1, expect=None)
    sepsi.server.faults.clear()
    assert list(problems(sepsi).values()) == [["unreadable_encounter"]]
    for kind in ("Flag", "RiskAssessment"):
        [entry] = sepsi.get(f"/fhir/{kind}", patient="p-a")["entry"][:1]
        assert entry["resource"]["subject"] == {"reference": "Patient/p-a"}
        assert "encounter" not in entry["resource"]

    sepsi.cycle(1.1)
    assert (problems(sepsi), loud(urgent(sepsi))) == ({"a": []}, ["raised"])


def test_urine_per_kilogram_is_counted_until_there_is_a_weight(sepsi):
    sepsi.admit("a")
    sepsi.observe("a", 0.5, "9187-6", 0.2, "mL/kg")
    sepsi.observe("a", 1.5, "29463-7", 60, "kg")
    sepsi.cycle(2)
    sepsi.observe("a", 2.5, "9187-6", 0.3, "mL/kg")
    sepsi.cycle(3)

    [counted] = [
        line for line in sepsi.api.get("/metrics").text.splitlines() if "no_weight" in line
    ]
    assert float(counted.split()[-1]) == 1
    assert sepsi.history("a")[3]["inputs"]["urine_output"]["value"] == 18


def test_an_alert_outlasts_a_duplicate_that_named_the_stay_and_is_withdrawn(sepsi):
    sepsi.admit("a", 0.3)
    sepsi.chart("a", 0.5, SEPTIC)
    sepsi.cycle(1)
    sepsi.admit("duplicate", 0, patient="p-a")
    sepsi.cycle(2)
    assert active(sepsi) == ["duplicate"]
    sepsi.store.put(sepsi.store.get("Encounter", "duplicate") | {"status": "entered-in-error"})
    sepsi.cycle(3)

    assert (active(sepsi), loud(urgent(sepsi))) == (["a"], ["raised"])
    assert [each["encounter"] for each in sepsi.get("/v1/scores", alerting=True)["items"]] == ["a"]
