"""Encounters to stays, and which stay a value belongs to."""

import pytest

from sepsi.clinical.site_rules import Encounters
from sepsi.simulator.resources import concept, condition, patient
from sepsi.site import Site
from tests.support.charts import START, at, changed, hours_of, observed, plain, read, stay

PULSE = observed("8867-4", 80, "/min")


def outline(*resources, site=None):
    """Each stay's id, start and end in hours, and other Encounters."""
    return [
        (each.id, (each.start - START) / 3600, each.end and (each.end - START) / 3600, *each.parts)
        for each in read(*resources, site=site).stays
    ]


def pulses(*resources):
    return plain(hours_of(read(*resources)).last("heart_rate"))


def test_emergency_and_icu_spells_belong_to_the_root_stay():
    spells = [stay(-3, 0, "ed", class_code="EMER", part_of="e"), stay(1, 9, "ward", part_of="e")]
    spells += [stay(2, 5, "icu", part_of="ward"), stay(0, 9)]
    assert outline(*spells) == [("e", -3, 9, "ed", "icu", "ward")]
    assert pulses(*spells, observed("8867-4", 80, "/min", -2, encounter="ed"))[:2] == [None, 80]


def test_a_spell_whose_parent_is_missing_joins_its_own_patients_stay():  # INTERPOLAR 1029
    orphan, another = stay(2, 5, "icu", part_of="gone"), stay(1, 48, "other", patient="q")
    assert outline(stay(), orphan, another) == [("e", 0, 48, "icu"), ("other", 1, 48)]
    assert outline(orphan, another) == [("icu", 2, 5), ("other", 1, 48)]


def test_a_loop_of_parts_is_one_stay():
    assert outline(stay(part_of="f"), stay(id="f", part_of="e")) == [("e", 0, 48, "f")]


def test_a_discharge_closes_the_stay_and_its_open_spells():  # INTERPOLAR 869
    admitted = changed(stay(0, None), meta={"versionId": "1"})
    discharged = changed(stay(0, 9), meta={"versionId": "2"})
    assert outline(discharged, admitted, stay(2, None, "w", part_of="e")) == [("e", 0, 9, "w")]


def test_a_patient_still_in_hospital_stays_watched():
    assert outline(stay(0, 9, status="in-progress")) == [("e", 0, None)]  # a planned end
    emergency, ward = stay(0, 3, class_code="EMER"), stay(2, None, "w", part_of="e")
    assert outline(emergency, ward) == [("e", 0, None, "w")]


@pytest.mark.parametrize("first_end", [2, None])
def test_a_readmission_starts_clean(first_end):  # INTERPOLAR 863
    cohort = read(stay(0, first_end), stay(10, None, "again"), observed("29463-7", 70, "kg"))
    hours = hours_of(cohort)
    assert cohort.stays[1].end is None
    assert plain(hours.last("weight")[hours.stay == 1]) == [None]


def test_a_value_without_an_encounter_joins_the_stay_that_covers_it():
    loose = [observed("8867-4", 60 + hour, "/min", hour, encounter=None) for hour in (1, 5, 11)]
    resources = [stay(0, 1), stay(10, 11, "again"), stay(0, 1, "other", patient="q"), *loose]
    assert pulses(*resources) == [None, 61, None, 71, None, None]
    assert read(*resources).rejected == {"no_stay": 1}


@pytest.mark.parametrize(
    ("value", "rejected"),
    [
        (observed("8867-4", 80, "/min", -24), {}),
        (observed("8867-4", 80, "/min", -25), {"no_stay": 1}),
        (observed("8867-4", 80, "/min", 49), {"no_stay": 1}),
        (observed("8867-4", 80, "/min", patient="someone-else"), {"no_stay": 1}),
    ],
)
def test_naming_a_stay_is_not_enough(value, rejected):
    assert read(stay(), value).rejected == rejected


@pytest.mark.parametrize(
    "subject",
    [
        {"reference": "https://fhir.example/r4/Patient/p"},
        {"reference": "Patient/p/_history/3"},
        {"reference": "urn:uuid:1f0e"},
        {"reference": "Patient?identifier=https://hospital.example/mrn|MRN-p"},
        {"identifier": {"system": "https://hospital.example/mrn", "value": "MRN-p"}},
        None,  # known from the Encounter
    ],
)
def test_every_spelling_of_a_reference(subject):
    person = ("urn:uuid:1f0e", patient("p"))
    assert pulses(person, stay(0, 1), changed(PULSE, subject=subject)) == [None, 80]


def test_ids_may_be_longer_than_fhir_allows():  # as Epic's are
    name = "e" * 100
    value = observed("8867-4", 80, "/min", id=name, patient=name, encounter=name)
    assert pulses(patient(name), stay(0, 1, name, name), value) == [None, 80]


def test_a_merged_patients_values_follow_the_link():
    old = changed(
        patient("old"), link=[{"type": "replaced-by", "other": {"reference": "Patient/p"}}]
    )
    value = observed("8867-4", 80, "/min", patient="old", encounter=None)
    assert pulses(old, patient("p"), stay(0, 1), value) == [None, 80]


def test_only_hospital_stays_are_scored():
    others = [stay(id=status, status=status) for status in ("planned", "cancelled")]
    visits = [stay(-90, -89, class_code="AMB"), stay(id="local", class_code="LOCAL"), *others]
    assert outline(*visits) == [("local", 0, 48)]
    assert len(outline(*visits, site=Site(encounters=Encounters(ignored_classes=())))) == 2


def test_an_undated_encounter_starts_with_its_first_value():
    undated = changed(stay(0, None), period=None)
    assert outline(undated, observed("8867-4", 90, "/min", 5), PULSE) == [("e", 1, None)]
    assert read(undated).rejected == {"undated_encounter": 1}


@pytest.mark.parametrize(
    ("born", "age"),
    [
        ("2006-03-01", pytest.approx(18.001, abs=0.001)),
        ("2006-03-03", pytest.approx(17.995, abs=0.003)),
        ("1964", pytest.approx(60.16, abs=0.01)),
        ("2024-03-02", 0),
        ("2054-03-01", None),  # the wrong century
        (None, None),
    ],
)
def test_age_at_admission(born, age):
    assert read(patient("p", birth_date=born), stay()).stays[0].age == age


REFUTED = {"verificationStatus": concept("urn:x", "refuted")}
GERMAN = "http://fhir.de/CodeSystem/bfarm/icd-10-gm"


@pytest.mark.parametrize(
    ("diagnosis", "known_from"),
    [
        (condition("E11.9", at(-500), patient="p"), 0),
        (condition("E11.90+", at(5), patient="p", system=GERMAN), 5),
        (condition("E119", None, patient="p", encounter="before"), 0),
        (condition("E11.9", at(5), patient="p", encounter="e"), None),  # this stay's own coding
        (condition("E11.9", at(60), patient="p"), None),
        (condition("E11.9", at(-500), patient="p") | REFUTED, None),
        (
            condition("E11.9", at(-500), patient="p", system="http://hl7.org/fhir/sid/icd-9-cm"),
            None,
        ),
    ],
)
def test_a_comorbidity_counts_from_when_it_was_known(diagnosis, known_from):
    found = read(stay(-100, -90, "before"), stay(), diagnosis).stays[1].comorbidities
    assert found == (() if known_from is None else (("diabetes", at(known_from)),))
