"""Vasoactive drugs: which drug, whether it ran, and at what dose."""

import pytest

from sepsi.clinical.record.measurements import Flag
from sepsi.simulator.resources import RXNORM, concept, quantity, to_iso
from tests.support.charts import at, changed, hours_of, infused, observed, plain, points, read, stay
from tests.support.charts import values as values_of

DRIP = infused(0.2, "ug/kg/min")
WEIGHT = observed("29463-7", 50, "kg", 0)
SNOMED = "http://snomed.info/sct"
MIXTURE = {
    "resourceType": "Medication",
    "id": "mix",
    "ingredient": [
        {"itemCodeableConcept": {"text": "Glucose 5%"}},
        {
            "itemCodeableConcept": concept(RXNORM, "7512"),
            "strength": {"numerator": quantity(4, "mg"), "denominator": quantity(250, "mL")},
        },
    ],
}


def taken(*resources):
    cohort = read(stay(), *resources)
    return values_of(cohort) or dict(cohort.rejected)


def dose(*resources):
    return plain(hours_of(read(stay(), WEIGHT, *resources)).last("norepinephrine"))[3]


@pytest.mark.parametrize(
    ("medication", "expected"),
    [
        (concept(RXNORM, "1745276"), [("norepinephrine", 0.2)]),
        (concept("http://www.whocc.no/atc", "C01CA24"), [("epinephrine", 0.2)]),
        (concept("http://fhir.de/CodeSystem/bfarm/atc", "C01CA07"), [("dobutamine", 0.2)]),
        ({"text": "NOREPINEPHRINE 4mg/250mL"}, [("norepinephrine", 0.2)]),
        ({"text": "Nor-adrenaline"}, [("norepinephrine", 0.2)]),
        ({"text": "EPINEPHrine infusion"}, [("epinephrine", 0.2)]),
        ({"text": "DOPamine-D5W"}, [("dopamine", 0.2)]),
        ({"text": "Vasopressin"}, [("vasopressin", 1)]),
        ({"text": "Lidocaine-epinephrine 1%"}, {"not_intravenous": 1}),
        ({"text": "Epinephrine auto-injector"}, {"not_intravenous": 1}),
        ({"text": "Phenylephrine nasal spray"}, {"not_intravenous": 1}),
        ({"text": "Desmopressin"}, {}),
        (concept("urn:local", "7512"), {"unknown_medication": 1}),
        (concept("urn:oid:2.16.840.1.113883.6.88", "7512"), [("norepinephrine", 0.2)]),
        (concept("urn:oid:2.16.840.1.113883.6.73", "C01CA04"), [("dopamine", 0.2)]),
        (concept(SNOMED, "45555007"), [("norepinephrine", 0.2)]),
        ({"text": "Noradrénaline tartrate"}, [("norepinephrine", 0.2)]),
        *(
            ({"text": name}, [("norepinephrine", 0.2)])
            for name in ("Noradrenaliini", "Norepinefryna", "Norepi", "Noradrenalin, Inhalt 50 ml")
        ),
        ({"text": "Norepinephrinhydrochlorid"}, [("norepinephrine", 0.2)]),
        ({"text": "Adrenalina 1 mg/ml"}, [("epinephrine", 0.2)]),
        ({"text": "Fenylefrine"}, [("phenylephrine", 0.2)]),
        ({"text": "Lidocaína con epinefrina"}, {"not_intravenous": 1}),
        (concept("http://www.whocc.no/atc", "S01FB01", "Phenylephrin"), {"not_intravenous": 1}),
        ({"text": "Dopamine agonist"}, {}),
    ],
)
def test_which_drug(medication, expected):
    assert taken(changed(DRIP, medicationCodeableConcept=medication)) == expected


@pytest.mark.parametrize(
    ("route", "counts"),
    [
        (None, True),
        ({"text": "IV"}, True),
        (concept(SNOMED, "418114005"), True),  # central
        (concept(SNOMED, "255560000"), True),
        (concept("urn:local", "17"), True),
        ({"text": "Perfusor über ZVK"}, True),
        ({"text": "Femoral line"}, True),
        (concept(SNOMED, "47625008000"), True),
        ({"text": "intramuskulär"}, False),
        ({"text": "voie sous-cutanée"}, False),
        (concept("http://terminology.hl7.org/CodeSystem/v3-RouteOfAdministration", "IM"), False),
        ({"text": "Intramuscular"}, False),
        (concept(SNOMED, "78421000"), False),  # intramuscular
        (concept(SNOMED, "404820008", "Epidural"), False),
    ],
)
def test_routes(route, counts):
    found = taken(changed(DRIP, dosage=changed(DRIP["dosage"], route=route)))
    assert found == ([("norepinephrine", 0.2)] if counts else {"not_intravenous": 1})


@pytest.mark.parametrize(
    "dosage",
    [
        {"rateQuantity": quantity(0.2, "mcg/kg/min")},
        {"rateQuantity": quantity(200, "ng/kg/min")},
        {"rateQuantity": quantity(12, "ug/(kg.h)")},
        {"rateQuantity": quantity(10, "ug/min")},  # at 50 kg, not at an assumed 80
        {"rateQuantity": quantity(0.6, "mg/h")},
        {"rateRatio": {"numerator": quantity(1.2, "mg"), "denominator": quantity(2, "h")}},
        {"dose": quantity(1.8, "mg")},  # over the three hours
    ],
)
def test_every_spelling_of_one_dose(dosage):
    assert dose(changed(DRIP, dosage=dosage)) == 0.2


def test_a_pump_rate_uses_the_medications_strength():
    pump = changed(infused(37.5, "mL/h"), medicationCodeableConcept=None)  # of 16 µg/mL
    inside = changed(pump, medicationReference={"reference": "#mix"}, contained=[MIXTURE])
    beside = changed(pump, medicationReference={"reference": "Medication/mix"})
    assert dose(inside) == dose(beside, MIXTURE) == 0.2
    assert taken(beside) == {"unknown_medication": 1}


@pytest.mark.parametrize(
    "drip", [infused(10, "mL/h"), infused(0.2, "mg/kg/min"), changed(DRIP, dosage=None)]
)
def test_an_unknown_or_impossible_dose_is_not_zero(drip):
    hours = hours_of(read(stay(), WEIGHT, drip))
    assert points("sofa", "circulation", hours)[3] == 3
    assert hours.flags("norepinephrine")[3] == Flag.UNKNOWN_DOSE


AT_A_MOMENT = changed(DRIP, effectivePeriod=None, effectiveDateTime="2024-03-01T01:00:00Z")
ADRENALINE = {"medicationCodeableConcept": {"text": "Adrenaline"}}


@pytest.mark.parametrize(
    ("resource", "reason"),
    [
        (changed(DRIP, status="not-done"), "withdrawn"),
        (changed(DRIP, status="entered-in-error"), "withdrawn"),
        (changed(DRIP, effectivePeriod=None), "no_time"),
        (changed(AT_A_MOMENT, dosage={"dose": quantity(1, "mg")}, **ADRENALINE), "bolus"),
        (
            changed(infused(1, "", 1, 1.02), dosage={"dose": quantity(1, "mg")}, **ADRENALINE),
            "bolus",
        ),
        (
            changed(AT_A_MOMENT, dosage={"dose": quantity(8, "ug"), "method": {"text": "IV push"}}),
            "bolus",
        ),
    ],
)
def test_what_did_not_run_is_counted(resource, reason):
    assert taken(resource) == {reason: 1}


@pytest.mark.parametrize(
    ("resource", "running"),
    [
        (changed(DRIP, status="stopped"), [2, 3, 4]),
        (infused(0.2, "ug/kg/min", end=None), [2, 3, 4, 5, 6]),
        (AT_A_MOMENT, [2, 3, 4, 5, 6]),
        (changed(AT_A_MOMENT, dosage=None), [2]),
    ],
)
def test_the_hours_in_which_it_ran(resource, running):
    doses = plain(hours_of(read(stay(end=6), resource)).last("norepinephrine"))
    assert [hour for hour, value in enumerate(doses) if value] == running


def charted(hour, rate, **elements):
    entry = changed(infused(rate, "ug/kg/min", hour), effectivePeriod=None)
    return entry | {"effectiveDateTime": to_iso(at(hour))} | elements


def doses(*entries):
    found = plain(hours_of(read(stay(end=16), *entries)).last("norepinephrine"))
    return {hour: value for hour, value in enumerate(found) if value}


def test_a_rate_holds_until_the_next_entry_and_for_twelve_hours_at_most():
    assert doses(charted(1, 0.3), charted(3, 0.1)) == {2: 0.3, 3: 0.3} | dict.fromkeys(
        range(4, 16), 0.1
    )


@pytest.mark.parametrize("drip", [charted(1, 0.2), infused(0.2, "ug/kg/min", end=None)])
@pytest.mark.parametrize(
    "stop",
    [
        charted(3.5, 0),
        charted(3.5, 0.2, status="stopped"),
        charted(3.5, 0.2, status="on-hold"),
        infused(0, "ug/kg/min", 3.5, 5),
    ],
)
def test_a_stop_ends_an_infusion_that_has_no_end_of_its_own(drip, stop):
    assert doses(drip, stop) == {2: 0.2, 3: 0.2, 4: 0.2}


@pytest.mark.parametrize(
    ("route", "runs"),
    [("Dauerinfusion im Perfusor", True), ("Central line (R SC)", True), ("IM injection", False)],
)
def test_a_word_that_resembles_another_route_loses_no_infusion(route, runs):
    infusion = infused(0.2, "ug/kg/min")
    infusion["dosage"]["route"] = {"text": route}
    assert bool(len(read(stay(), infusion).measurements)) == runs
