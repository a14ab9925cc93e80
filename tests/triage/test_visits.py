import pytest

from sepsi.runtime.clock import to_iso
from sepsi.simulator import resources
from sepsi.site import Site, Triage, load_site
from sepsi.sources.files import load
from sepsi.triage.visits import emergency_visits
from tests.support.charts import at, observed, read, stay
from tests.triage.emergencies import drug, emergency, noted

DAY = 24
EXPIRED = {"hospitalization": {"dischargeDisposition": {"coding": [{"code": "exp"}]}}}


def visits(*items, site=None):
    cohort = read(*items, site=site)
    assert "malformed_resource" not in cohort.rejected
    return emergency_visits(cohort, site or Site())


def values(*items, site=None):
    return visits(*emergency(), *items, site=site)[-1].values


def sign(code, value, unit, hour):
    return observed(code, value, unit, hour, patient="p-e")


def coded(code, encounter, recorded=None):
    return resources.condition(code, recorded and at(recorded), patient="p-e", encounter=encounter)


def test_triage_takes_first_values_in_the_signals_units():
    found = values(
        sign("8867-4", 150, "/min", 0.15),
        sign("8867-4", 190, "/min", 0.3),
        sign("8310-5", 102.2, "[degF]", 0.2),
        sign("3151-8", 2, "L/min", 0.2),
    )
    assert (found["heart_rate"], found["temperature"], found["on_oxygen"]) == (150, 39, 1)
    assert found["age"] == pytest.approx(6.16, abs=0.01)


def test_nothing_from_after_triage_or_from_this_stay_is_used():
    assert values() == values(
        sign("8867-4", 190, "/min", 0.5),
        sign("3151-8", 6, "L/min", 1),
        noted("39107-8", "mottled", 1),
        drug("Meropenem", 1, "IV"),
        drug("Meropenem", -3, "IV", encounter="e"),
        coded("A41.9", "e", -10),
        coded("A41.9", None, 2),
        stay(2, 4, "icu", "p-e", part_of="e") | {"serviceType": {"text": "PICU"}},
        stay(30 * DAY, 40 * DAY, "later", "p-e"),
        coded("A41.9", "later"),
    )


def test_six_months_of_history():
    found = values(
        stay(-400 * DAY, -300 * DAY, "old", "p-e"),
        stay(-60 * DAY, -48 * DAY, "long", "p-e", locations=[("bed", at(-60 * DAY), None)]),
        resources.location("bed", "4", kind="bd", part_of="unit"),
        resources.location("unit", "Seahorse", role="PEDICU"),
        stay(-9 * DAY, -8 * DAY, "short", "p-e"),
        coded("A41.9", "long"),
        drug("Meropenem 500 mg", -55 * DAY, "Intravenous"),
    )
    assert {name: v for name, v in found.items() if name.startswith(("earlier", "longest"))} == {
        "earlier_stays": 2,
        "longest_stay_days": 12,
        "earlier_sepsis": 1,
        "earlier_intensive_care": 1,
        "earlier_antibiotics": 1,
        "earlier_carbapenem": 1,
        "earlier_intravenous": 1,
    }


@pytest.mark.parametrize(
    ("items", "name", "expected"),
    [
        ([drug("Amoxicillin", -182 * DAY)], "earlier_antibiotics", 1),
        ([drug("Amoxicillin", -184 * DAY)], "earlier_antibiotics", 0),
        ([drug("Amoxicillin", -DAY) | {"status": "not-done"}], "earlier_antibiotics", 0),
        ([drug("Gentamicin", -DAY, "ophthalmic")], "earlier_antibiotics", 0),
        ([drug("Paracetamol", -DAY)], "earlier_antibiotics", 0),
        ([drug("Ceftriaxone", -DAY)], "earlier_carbapenem", 0),
        ([stay(-99, -50, "b", "p-e"), coded("A41.9", "b", 100)], "earlier_sepsis", 0),
        ([noted("39107-8", "Pale, mottled")], "skin_mottled", 1),
        ([noted("39107-8", "No rash, but pale")], "skin_pale", 1),
        ([noted("39107-8", "no pallor, mottling or rash")], "skin_mottled", 0),
        ([noted("39107-8", "Non-blanching rash")], "skin_rash", 1),
        ([noted("39107-8", "Acyanotic")], "skin_cyanotic", 0),
        ([], "skin_pale", None),
    ],
)
def test_history_and_skin(items, name, expected):
    assert values(*items).get(name) == expected


def test_a_site_adds_its_own_codes():
    site = Site(triage=Triage(skin_codes=("SK1",)))
    assert values(noted("SK1", "dusky"), site=site)["skin_cyanotic"] == 1


@pytest.mark.parametrize(
    ("items", "outcome"),
    [
        (emergency(), "none"),
        (emergency(codes=()), ""),
        (emergency(end=None), ""),
        (emergency(codes=["A41.9"]), "other_sepsis"),
        (emergency(codes=["A41.9", "R65.21"], **EXPIRED), "severe_sepsis"),
        (emergency(codes=["A41.9"], **EXPIRED), "death"),
        (emergency(codes=["R65.10"]), "none"),
        (emergency(codes=["R78.81"]), "bacteraemia"),
        ([*emergency(), noted("600-7", "Gram-negative bacilli", 1)], "bacteraemia"),
        ([*emergency(), noted("600-7", "No growth at 5 days", 1)], "none"),
        ([*emergency(), stay(5, 99, "ward", "p-e"), coded("R57.2", "ward")], "severe_sepsis"),
        ([*emergency(), stay(50, 99, "ward", "p-e"), coded("R57.2", "ward")], "none"),
        ([*emergency(), emergency()[0] | {"deceasedDateTime": to_iso(at(4))}], "death"),
        ([*emergency(), emergency()[0] | {"deceasedDateTime": to_iso(at(900))}], "none"),
    ],
)
def test_outcomes(items, outcome):
    assert [visit.outcome for visit in visits(*items)] == [outcome]


def test_a_visit_that_became_an_admission_is_still_an_emergency():
    admitted = {"class": {"code": "IMP"}}
    from_emergency = {"hospitalization": {"admitSource": {"coding": [{"code": "emd"}]}}}
    assert len(visits(*emergency(**admitted, **from_emergency))) == 1
    assert not visits(*emergency(**admitted))


def test_real_emergency_visits_are_read(test_data):
    site = load_site("mimic")
    names = ("Patient", "Encounter", "EncounterED", "Location", "ObservationVitalSignsED")
    (cohort,) = load([test_data / f"mimic-demo-fhir/Mimic{name}.ndjson.gz" for name in names], site)
    found = emergency_visits(cohort, site)
    assert "malformed_resource" not in cohort.rejected
    assert sum("heart_rate" in visit.values for visit in found) > 180  # of 222 emergency visits
