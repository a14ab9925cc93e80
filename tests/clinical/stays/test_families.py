"""Which Encounters are stays, which are one stay, and when it begins and ends."""

import pytest

from sepsi.clinical.site_rules import Encounters
from sepsi.clinical.stays.classes import standard_class
from sepsi.simulator.resources import concept, patient
from sepsi.site import Site
from sepsi.sources.fhir.reading.reader import Reader
from tests.clinical.stays.test_building import outline, pulses
from tests.support.charts import at, bundle, changed, observed, read, stay

EPIC = "urn:oid:1.2.840.114350.1.72.1.7.7.10.696784.13260"
VERSION_2 = "http://terminology.hl7.org/CodeSystem/v2-0004"
SUPPORT = ("13", EPIC, "Support OP Encounter")
DEPARTMENT = {"type": [concept("http://fhir.de/CodeSystem/Kontaktebene", "abteilungskontakt")]}
VISIT = {"identifier": [{"system": "urn:visit", "value": "7"}]}
CASE = {"account": [{"reference": "Account/7"}]}
EMERGENCY = {"class": {"code": "EMER"}}
LOCAL = {"class": {"code": "X9"}}
IN_EMERGENCY = {"location": [{"location": {"display": "Emergency Department"}}]}
ON_A_WARD = {"location": [{"location": {"display": "Medical A"}}]}


def pulse(hour, encounter="e"):
    return observed("8867-4", 80, "/min", hour, encounter=encounter)


@pytest.mark.parametrize(
    ("kind", "types", "standard"),
    [
        *((SUPPORT, [each], "AMB") for each in ("Office Visit", "Refill", "Orders Only", "Lab")),
        *((SUPPORT, [each], "VR") for each in ("Telephone", "Patient Message", "Telemedicine")),
        (SUPPORT, ["Hospital Encounter"], ""),
        (SUPPORT, ["Hospital Encounter", "Outpatient"], "AMB"),
        (SUPPORT, ["Hospital Encounter", "Emergency", "Inpatient"], "IMP"),
        (SUPPORT, ["Outpatient in a Bed"], "IMP"),
        (("3", EPIC, "Admission"), ["Emergency"], "EMER"),
        (("3", EPIC, "Admission"), [], ""),
        (("4", EPIC, "HOV"), ["Hospital Encounter"], "AMB"),
        (("5", EPIC, "Appointment"), [], "AMB"),
        (("O", VERSION_2, ""), [], "AMB"),
        (("O", VERSION_2, "Outpatient"), ["Observation"], "IMP"),
        (("R", VERSION_2, ""), [], "AMB"),
        (("P", "", ""), [], "PRENC"),
        (("E", VERSION_2, ""), [], "EMER"),
        (("I", VERSION_2, ""), ["Follow-up"], "IMP"),
        (("P", "urn:local", "Psychiatry"), [], ""),
        (("O", "", "Observation"), [], "IMP"),
        (("P", "", "Psychiatric inpatient"), [], "IMP"),
        (("IP", "urn:local", ""), ["Follow-up care"], "IMP"),
        (("1", "urn:local", ""), ["Hospital admission", "Outpatient referral"], "IMP"),
        *(
            (SUPPORT, [each], "")
            for each in ("Transfer from clinic", "Video EEG monitoring", "Portal hypertension")
        ),
        (SUPPORT, ["Video Visit"], "VR"),
        (("UNK", "", "unknown"), ["Between Visit"], "AMB"),
        (("IMP", "", ""), ["Office Visit"], ""),
    ],
)
def test_a_hospitals_own_class(kind, types, standard):
    assert standard_class(*kind, tuple(types)) == standard


def test_an_outpatient_contact_takes_no_results_unless_the_site_watches_them():
    clinic = stay(5, 6, "clinic") | {"class": {"system": VERSION_2, "code": "O"}}
    assert outline(stay(0, None), clinic) == [("e", 0, None)]
    assert pulses(stay(0, None), clinic, pulse(5.5, "clinic"))[-1] == 80
    assert len(outline(clinic, site=Site(encounters=Encounters(ignored_classes=())))) == 1


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (stay(0, 3, "a") | EMERGENCY, stay(3, 9, "b"), ("b", 0, 9, "a")),
        (stay(0, 3, "a") | EMERGENCY, stay(9, None, "b"), ("b", 0, None, "a")),
        (stay(0, 3, "a") | EMERGENCY, stay(2, None, "b"), ("b", 0, None, "a")),
        (stay(0, None, "a") | EMERGENCY, stay(72, 80, "b"), ("b", 0, 80, "a")),
        (stay(0, None, "a") | EMERGENCY, stay(1, 2, "b") | LOCAL, ("b", 0, None, "a")),
        (stay(0, None, "a") | EMERGENCY, stay(1, 2, "b", class_code="ACUTE"), ("b", 0, None, "a")),
        (stay(0, None, "a"), stay(2, 4, "b") | EMERGENCY, ("a", 0, None, "b")),
        (stay(0, 3, "a") | LOCAL | IN_EMERGENCY, stay(4, 9, "b"), ("b", 0, 9, "a")),
        (stay(0, None, "a") | IN_EMERGENCY, stay(4, 9, "b") | ON_A_WARD, ("b", 0, 9, "a")),
        (stay(0, None, "a") | IN_EMERGENCY, stay(4, 5, "b") | LOCAL, ("a", 0, None, "b")),
        (stay(0, 3, "a") | EMERGENCY, stay(4, None, "b") | IN_EMERGENCY, ("b", 0, None, "a")),
        (stay(0, None, "a"), stay(0, None, "b"), ("a", 0, None, "b")),
        (stay(0, 9, "a"), stay(0, None, "b"), ("a", 0, None, "b")),
        (stay(0, 9, "a"), stay(8, 20, "b"), ("a", 0, 20, "b")),
        (stay(0, 3, "a") | VISIT, stay(4, 9, "b") | VISIT, ("a", 0, 9, "b")),
        (stay(0, None, "a") | CASE, stay(40, None, "b") | CASE, ("a", 0, None, "b")),
        (stay(0, 3, "a") | DEPARTMENT, stay(3, 9, "b") | DEPARTMENT, ("a", 0, 9, "b")),
        (stay(0, 3, "a") | DEPARTMENT | CASE, stay(0, None, "b") | CASE, ("b", 0, None, "a")),
        (stay(0, 3, "a", part_of="x"), stay(3, 9, "b", part_of="x"), ("a", 0, 9, "b")),
        (stay(0, None, "a"), stay(30, 32, "b") | LOCAL, ("a", 0, None, "b")),
    ],
)
def test_one_stay(first, second, expected):
    assert outline(first, second) == outline(second, first) == [expected]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (stay(0, 3, "a") | EMERGENCY, stay(10, 20, "b")),
        (stay(0, 3, "a") | EMERGENCY, stay(6, 8, "b") | EMERGENCY),
        (stay(0, None, "a") | EMERGENCY, stay(73, None, "b")),
        (stay(0, 3, "a") | EMERGENCY, stay(3, 9, "b", patient="q")),
        (stay(0, 3, "a"), stay(4, 9, "b")),
        (stay(0, 3, "a") | IN_EMERGENCY, stay(10, 20, "b")),
        (stay(-9000, None, "a") | CASE, stay(0, 9, "b") | CASE),
        (stay(-9000, None, "a"), stay(0, 9, "b") | LOCAL),
        (stay(0, 3, "a") | CASE, stay(100, 109, "b") | CASE),
    ],
)
def test_two_stays(first, second):
    assert [each[0] for each in outline(first, second)] == ["a", "b"]


@pytest.mark.parametrize("end", [None, 0, -5, 600_000])
def test_a_finished_stay_without_a_true_end_ends_with_its_values(end):
    values = [pulse(4), pulse(30, None), pulse(700, None)]
    resources = [stay(0, end, status="finished"), *values]
    assert outline(*resources) == [("e", 0, 30)]
    assert read(*resources).rejected == {"no_stay": 1}


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        ([pulse(2)], [("e", 0, None)]),
        ([pulse(-3)], [("e", -3, None)]),
        ([pulse(2, None)], [("e", 0, None)]),
        ([pulse(-100)], []),  # the assessment beforehand
        ([observed("2160-0", 1, "mg/dL", 2)], []),
        ([pulse(2, None), stay(-9, 9, "real")], [("real", -9, 9)]),
    ],
)
def test_a_planned_stay_begins_with_its_vital_signs(others, expected):
    assert outline(stay(0, 48, status="planned"), *others) == expected


def test_a_planned_stay_begins_in_a_bed():
    bed = [{"location": {"reference": "Location/bed"}, "status": "active"}]
    planned = changed(stay(0, None, status="planned"), location=bed)
    assert outline(planned) == [("e", 0, None)]
    assert outline(planned | {"class": {"code": "AMB"}}) == []


@pytest.mark.parametrize(("now", "future"), [(2, 2), (4.7, 2), (4.75, 1), (-10_000, 0)])
def test_a_value_in_the_future_is_not_used_unless_all_dates_were_shifted(now, future):
    reader = Reader(Site())
    reader.add_json(bundle(stay(0, None), pulse(1), pulse(5), pulse(9000)))
    cohort = reader.cohort(at(now))
    assert (cohort.rejected["future_dated"], len(cohort.measurements)) == (future, 3 - future)


@pytest.mark.parametrize("born", [None, "1850-01-01", "2054-01-01", "soon"])
def test_an_unknown_age_is_counted(born):
    assert read(patient("p", birth_date=born), stay()).counts["unknown_age"] == 1


@pytest.mark.parametrize("end", [None, 6])
def test_a_shifted_stay_without_a_start_begins_with_its_values(end):
    period = stay(0, end)["period"]
    del period["start"]
    reader = Reader(Site())
    reader.add_json(bundle(stay(0, end) | {"period": period}, pulse(1), pulse(5)))
    cohort = reader.cohort(at(-1_000_000))
    assert [(each.start, each.end) for each in cohort.stays] == [(at(1), end and at(end))]


@pytest.mark.parametrize(("weighed", "counted"), [(0, 0), (1.9, 0), (2.5, 1)])
def test_urine_per_kilogram_without_a_weight_is_counted(weighed, counted):
    chart = [observed("9187-6", 0.2, "mL/kg", 1.5), observed("29463-7", 60, "kg", weighed)]
    assert read(stay(), *chart).rejected["no_weight"] == counted
