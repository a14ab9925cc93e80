"""Records that change after they were read. qSOFA is 0 for WELL, and 2 for SEPTIC."""

import pytest

from sepsi.simulator import resources
from tests.support.checks import GROUP, active, assert_equals_file
from tests.support.deployment import HOUR, SEPTIC, START

MODES = {"population": {}, "epic": {"profile": "epic", "fhir": GROUP}}
DAY = 24


@pytest.fixture(params=MODES)
def ward(request, deploy):
    sepsi = deploy(**MODES[request.param])
    sepsi.store.put(resources.group("inpatients", ["p-a", "p-b"]))
    return sepsi


def settle(sepsi, hour):
    """A day later everyone has been re-read."""
    sepsi.cycle(hour + DAY)


def edit(sepsi, kind, name, **changes):
    changed = sepsi.store.get(kind, name) | changes
    sepsi.store.put({key: value for key, value in changed.items() if value is not None})


def reference(target):
    return {"reference": target}


def test_late_results_go_to_their_own_hour(ward, tmp_path):
    ward.admit("a")
    ward.cycle(0)
    ward.set_time(START + 6 * DAY * HOUR)
    for day in range(7):
        ward.chart("a", day * DAY)
    ward.cycle(6 * DAY)

    ward.observe("a", 6 * DAY - 5, "777-3", 40, "10*9/L", category="laboratory")  # 3 points
    ward.observe("a", 2, "1975-2", 3, "mg/dL", category="laboratory")  # 2 points
    ward.cycle(6 * DAY + 1)
    assert ward.changes("sofa") == [("a", "raised")]
    ward.cycle(7 * DAY + 1)

    sofa = ward.values("a", "sofa")
    assert (sofa[1:3], sofa[6 * DAY - 6 : 6 * DAY - 4]) == ([0, 2], [2, 5])
    assert_equals_file(ward, tmp_path)


@pytest.mark.parametrize("change", ["blanked", "deleted", "moved", "moved to a stranger"])
def test_a_withdrawn_value_retracts_its_alert(ward, tmp_path, change):
    for name in "ab":
        ward.admit(name)
        ward.chart(name, 0, systolic=95)
    wrong = ward.observe("a", 0.5, "9279-1", 41, "/min", encounter=None)["id"]
    ward.cycle(1)

    if change == "blanked":
        blank = {"code": {"text": "Removed"}, "valueQuantity": None, "effectiveDateTime": None}
        edit(ward, "Observation", wrong, status="entered-in-error", **blank)
    elif change == "deleted":
        ward.store.delete("Observation", wrong)
    else:
        subject = reference("Patient/p-b" if change == "moved" else "Patient/other")
        edit(ward, "Observation", wrong, subject=subject)
    ward.cycle(2)
    settle(ward, 2)

    gained = [("b", "raised")] * (change == "moved")
    assert sorted(ward.changes("qsofa")) == [("a", "raised"), ("a", "retracted"), *gained]
    assert set(ward.values("a", "qsofa")) == {1}
    assert_equals_file(ward, tmp_path)


def test_patients_are_merged_and_unmerged(ward, tmp_path):
    ward.admit("a")
    ward.chart("a", 0, systolic=95)
    ward.store.put(resources.patient("unknown", birth_date=None))
    ward.observe("a", 0.5, "9279-1", 41, "/min", patient="unknown", encounter=None)
    ward.cycle(1)
    assert ward.changes("qsofa") == []

    edit(ward, "Patient", "p-a", link=[{"type": "replaces", "other": reference("Patient/unknown")}])
    ward.cycle(1 + DAY)
    assert ward.changes("qsofa") == [("a", "raised")]
    assert_equals_file(ward, tmp_path)

    edit(ward, "Patient", "p-a", link=None)
    ward.cycle(1 + 2 * DAY)
    assert ward.changes("qsofa")[1:] == [("a", "retracted")]
    assert_equals_file(ward, tmp_path)
    assert ward.db.execute("SELECT id FROM patients").fetchall() == [("p-a",)]


def test_an_unidentified_patient_is_merged_into_their_real_record(ward, tmp_path):
    ward.admit("a")
    ward.chart("a", 0.5, SEPTIC)
    ward.cycle(1)

    ward.store.put(resources.patient("real", birth_date="1950-05-05"))
    edit(ward, "Patient", "p-a", link=[{"type": "replaced-by", "other": reference("Patient/real")}])
    edit(ward, "Encounter", "a", subject=reference("Patient/real"))
    ward.observe("a", 1.5, "8867-4", 150, "/min")
    ward.cycle(2)

    assert ward.values("a", "qsofa") == [None, 2, 2]
    assert ward.changes("qsofa") == [("a", "raised")]
    assert ward.events("qsofa")[0]["alert"]["patient"] == "real"
    assert_equals_file(ward, tmp_path)


def test_a_transfer_moves_the_stay_and_its_alert(ward):
    ward.store.put(
        resources.location("w", "Ward 4"),
        resources.location("i", "Intensive care"),
        resources.location("w1", "Bed 1", kind="bd", part_of="w"),
        resources.location("w2", "Bed 2", kind="bd", part_of="w"),
        resources.location("i7", "Bed 7", kind="bd", part_of="i"),
    )
    past, seen = [], []
    for hour, bed in enumerate(["w1", "w2", "i7"]):
        ward.admit("a", locations=[*past, (bed, START + hour * HOUR, None)])
        past.append((bed, START + hour * HOUR, START + (hour + 1) * HOUR))
        ward.chart("a", hour, SEPTIC)
        ward.cycle(hour)
        (stay,), (event,) = ward.get("/v1/scores")["items"], ward.events("qsofa")
        assert (stay["ward"], stay["bed"]) == (event["alert"]["ward"], event["alert"]["bed"])
        seen.append((stay["ward"], stay["bed"]))

    assert seen == [("Ward 4", "Bed 1"), ("Ward 4", "Bed 2"), ("Intensive care", "Bed 7")]


@pytest.mark.parametrize("linked_at_once", [True, False])
def test_an_emergency_visit_becomes_part_of_the_stay(ward, tmp_path, linked_at_once):
    ward.admit("ed", patient="p-a", class_code="EMER")
    ward.chart("ed", 0.5, SEPTIC)
    ward.cycle(1)

    ward.discharge("ed", 2)
    ward.admit("a", 2)
    ward.chart("a", 2.5, SEPTIC)
    if not linked_at_once:
        ward.cycle(3)
    edit(ward, "Encounter", "ed", partOf=reference("Encounter/a"))
    ward.cycle(4)

    assert active(ward) == ["a"]
    assert ward.values("a", "qsofa") == [None, 2, 2, 2, 2]
    assert ward.changes("qsofa") == [("a", "raised")]
    assert_equals_file(ward, tmp_path)


def test_a_spell_whose_parent_is_missing_joins_the_same_patients_stay(ward, tmp_path):
    ward.admit("a")
    ward.admit("b")
    ward.admit("icu", 1, patient="p-a", part_of="lost")
    ward.chart("b", 1)
    ward.chart("icu", 1.5, SEPTIC)

    ward.cycle(2)

    assert (active(ward), ward.changes("qsofa")) == (["a", "b"], [("a", "raised")])
    assert_equals_file(ward, tmp_path)


@pytest.mark.parametrize("deleted", [False, True])
def test_a_withdrawn_encounter_retracts_its_alerts_and_can_return(ward, tmp_path, deleted):
    ward.admit("a")
    ward.chart("a", 0.5, SEPTIC)
    ward.cycle(1)

    ward.store.delete("Encounter", "a") if deleted else ward.admit("a", status="cancelled")
    ward.cycle(2)
    assert active(ward) == []
    assert ward.events("qsofa")[-1]["detail"] == {"reason": "encounter_withdrawn"}

    ward.admit("a")
    ward.cycle(3)
    assert [change for _, change in ward.changes("qsofa")] == ["raised", "retracted", "raised"]
    assert_equals_file(ward, tmp_path)


@pytest.mark.parametrize("hours_later", [2, 60])
def test_an_undone_discharge_reopens_the_stay(ward, tmp_path, hours_later):
    ward.admit("a")
    ward.chart("a", 0.5, SEPTIC)
    ward.cycle(1)
    ward.discharge("a", 1.5)
    ward.cycle(2)
    ward.cycle(1 + hours_later)
    assert active(ward) == []

    ward.admit("a")
    ward.chart("a", 1.5 + hours_later, SEPTIC)
    ward.cycle(2 + hours_later)

    assert active(ward) == ["a"]
    assert [change for _, change in ward.changes("qsofa")] == ["raised", "resolved", "raised"]
    assert_equals_file(ward, tmp_path)


def test_a_readmission_inherits_neither_end_nor_weight(ward):
    ward.admit("first", patient="p-a")
    ward.observe("first", 1, "29463-7", 40, "kg")
    ward.cycle(2)
    ward.discharge("first", 3)
    ward.admit("a", 5)
    ward.chart("a", 5)

    ward.cycle(6)

    assert active(ward) == ["a"]
    assert "weight" in ward.history("first")[-1]["inputs"]
    assert "weight" not in ward.history("a")[-1]["inputs"]


@pytest.mark.parametrize(
    "period",
    [None, {"start": "0001-01-01T00:00:00Z"}, {"start": "soon"}, {"end": "9999-12-31T23:59:59Z"}],
)
def test_an_encounter_without_real_dates_is_watched_until_it_is_finished(ward, period):
    ward.admit("a")
    edit(ward, "Encounter", "a", period=period)
    ward.chart("a", 0.5, SEPTIC)
    ward.cycle(1)
    ward.cycle(2)
    assert (active(ward), ward.changes("qsofa")) == (["a"], [("a", "raised")])

    edit(ward, "Encounter", "a", status="finished")
    ward.cycle(3)
    ward.cycle(9)

    assert active(ward) == []
    assert ward.get("/v1/encounters/a/scores")["items"][0]["time"] == "2027-01-01T03:00:00Z"


def test_a_corrected_birth_date_rescores_the_stay(ward, tmp_path):
    ward.admit("a", born="2020-01-01")
    ward.admit("b")
    for name in "ab":
        ward.chart(name, 0.5, SEPTIC)
    ward.cycle(1)
    assert ward.changes("qsofa") == [("b", "raised")]

    edit(ward, "Patient", "p-a", birthDate="1920-01-01")
    edit(ward, "Patient", "p-b", birthDate="2020-01-01")
    ward.cycle(1 + DAY)

    assert sorted(ward.changes("qsofa")) == [("a", "raised"), ("b", "raised"), ("b", "retracted")]
    assert_equals_file(ward, tmp_path)


def test_long_ids(ward, tmp_path):
    name = "e.Tj-" * 90
    ward.store.put(resources.group("inpatients", [f"p-{name}"]))
    ward.admit(name)
    ward.observe(name, 0.5, "8867-4", 80, "/min", id=name)

    ward.cycle(1)

    assert active(ward) == [name]
    assert_equals_file(ward, tmp_path)


def test_referenced_medications_and_specimens_count_and_outlast_a_failure(ward, tmp_path):
    ward.admit("a")
    ward.chart("a", 0)
    ward.observe("a", 0.5, "3150-0", 100, "%")
    gas = ward.observe("a", 0.6, "11556-8", 60, "mm[Hg]", category="laboratory")
    drip = resources.infusion(0.3, "ug/kg/min", START, patient="p-a")
    drug = drip.pop("medicationCodeableConcept")
    arterial = resources.concept("http://snomed.info/sct", "122552005")
    ward.store.put(
        {"resourceType": "Medication", "id": "m", "code": drug},
        {"resourceType": "Specimen", "id": "s", "type": arterial},
        drip | {"medicationReference": reference("Medication/m")},
        gas | {"specimen": reference("Specimen/s")},
    )
    ward.cycle(1)
    assert ward.values("a", "sofa") == [0, 4 + 2]  # without ventilation, breathing stops at 2

    for kind in ("Medication", "Specimen"):
        ward.server.faults.add("outage", resource_type=kind)
    ward.cycle(1 + DAY, expect="incomplete")  # when they are read again
    assert ward.values("a", "sofa")[1] == 6

    ward.server.faults.clear()
    ward.cycle(2 + DAY)
    assert ("a", "retracted") not in ward.changes("sofa")
    assert_equals_file(ward, tmp_path)


def test_two_sources_may_use_the_same_ids(deploy, tmp_path):
    other = deploy()
    (site := tmp_path / "site.toml").write_text(f'[sources.north]\nurl = "{other.server.url}"')
    sepsi = deploy(site=str(site))
    for hospital, vitals in ((sepsi, []), (other, [SEPTIC])):
        hospital.admit("a")
        hospital.chart("a", 0.5, *vitals)
    for source in ("default", "north"):
        sepsi.cycle(1, source=source)
    sepsi.discharge("a", 1)
    for source in ("default", "north"):
        sepsi.cycle(2, source=source)

    def qsofa(source):
        return [hour["scores"]["qsofa"]["value"] for hour in sepsi.history("a", source=source)]

    assert (qsofa("default"), qsofa("north")) == ([None, 0], [None, 2, 2])
    assert [event["alert"]["source"] for event in sepsi.events("qsofa")] == ["north"]
    assert sepsi.api.get("/v1/encounters/a/scores").status_code == 409


def test_absurd_records_do_not_stop_the_others(ward):
    first, last = -62_135_596_800 + DAY * HOUR, 253_402_200_000  # the years 1 and 9999
    ward.store.put(resources.location("loop", "Ward\x00", part_of="loop"))
    periods = {"x": (last, None), "y": (START, first), "z": (first, START), "w": (last, last)}
    for name, (start, end) in periods.items():
        merged = [{"type": "replaced-by", "other": reference(f"Patient/p-{name}")}]
        ward.store.put(
            resources.patient(f"p-{name}", birth_date="9999-12-31") | {"link": merged},
            resources.encounter(
                name, f"p-{name}", start, end, part_of=name, locations=[("loop", start, None)]
            ),
        )
    ward.store.put(resources.group("inpatients", [f"p-{name}" for name in ("a", *periods)]))
    ward.admit("a")
    ward.cycle(0)

    for name in ("a", *periods):
        for time, other in ((first, last), (last, first), (START, last)):
            ward.store.put(
                resources.observation("8867-4", 1e300, "/min", time, patient=f"p-{name}"),
                resources.observation("9187-6", 100, "mL", time, patient=f"p-{name}"),
                resources.infusion(1e-300, "ug/min", time, other, patient=f"p-{name}"),
                resources.condition("E11.9", time, patient=f"p-{name}"),
            )
    ward.chart("a", 0.5, SEPTIC)
    ward.cycle(1)
    settle(ward, 1)

    assert ward.changes("qsofa") == [("a", "raised")]
    assert "a" in active(ward)
