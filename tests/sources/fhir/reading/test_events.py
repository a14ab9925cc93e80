"""Orders, doses, cultures and procedures."""

from collections import Counter

import pytest

from sepsi.clinical.record.facts import Term
from sepsi.runtime.clock import to_iso
from sepsi.site import load_site
from sepsi.sources.files import load
from tests.support.charts import at, changed, observed, read


def resource(kind, id, **elements):
    return {"resourceType": kind, "id": id, "subject": {"reference": "Patient/p"}, **elements}


def given(id, name, **dosage):
    drug = {"medicationCodeableConcept": {"text": name}, "effectiveDateTime": to_iso(at(2))}
    return resource("MedicationAdministration", id, status="completed", dosage=dosage, **drug)


def test_an_order_of_a_mixture_names_its_ingredients_whatever_comes_first():
    order = resource(
        "MedicationRequest",
        "o",
        status="active",
        authoredOn=to_iso(at(0)),
        medicationReference={"reference": "Medication/mix"},
        dispenseRequest={"validityPeriod": {"start": to_iso(at(1)), "end": to_iso(at(9))}},
        dosageInstruction=[
            {"route": {"text": "IV"}, "doseAndRate": [{"doseQuantity": {"value": 2, "code": "g"}}]}
        ],
    )
    mix = resource(
        "Medication", "mix", ingredient=[{"itemReference": {"reference": "Medication/m"}}]
    )
    drug = resource("Medication", "m", code={"text": "Cefepime"})

    (event,) = read(order, mix, drug).records.events.values()

    assert (event.id, event.kind, event.name) == (
        "MedicationRequest/o",
        "medication_order",
        "Cefepime",
    )
    assert (event.recorded, event.start, event.end) == (at(0), at(1), at(9))
    assert (event.amount, event.unit, event.route.words) == (2, "g", ("IV",))


def test_administrations_are_told_apart():
    rate = {"value": 5, "code": "mL/h"}
    items = [
        given("a", "Cefepime in sodium chloride 0.9%"),
        given("b", "Sodium Chloride 0.9%", rateQuantity=rate),
        given("c", "Sodium Chloride 0.9% Flush"),
        given("d", "Insulin", rateQuantity=rate),
        given("e", "Cefepime", method={"coding": [{"code": "Not Given"}]}),
        changed(given("f", "Cefepime"), status="entered-in-error"),
    ]
    assert [(each.kind, each.status) for each in read(*items).records.events.values()] == [
        ("dose", "done"),
        ("fluid", "done"),
        ("dose", "done"),
        ("infusion", "done"),
        ("dose", "not_given"),
        ("dose", "withdrawn"),
    ]


@pytest.mark.parametrize(
    "parts", [None, [{"code": {"text": "Organism"}, "valueString": "E. coli"}]]
)
def test_a_culture_with_a_count_is_an_event(parts):
    counted = observed("600-7", 100, "CFU/mL", id="c") | {"component": parts}
    assert read(counted).records.events["Observation/c"].kind == "culture"


def test_cultures_and_procedures_are_events_and_other_results_are_not():
    from_blood = {"reference": "Specimen/s"}
    items = [
        changed(observed("600-7", id="c"), valueString="No growth", specimen=from_blood),
        resource("DiagnosticReport", "r", code={"text": "Blood culture"}, specimen=[from_blood]),
        resource("DiagnosticReport", "x", code={"text": "Chest X-ray"}),
        resource(
            "Specimen", "s", type={"text": "Blood"}, collection={"collectedDateTime": to_iso(at(0))}
        ),
        resource("Procedure", "v", code={"text": "Intubation"}, performedDateTime=to_iso(at(3))),
        observed("8867-4", 80, "/min"),
    ]
    events = read(*items).records.events
    assert {name: (each.kind, each.start) for name, each in events.items()} == {
        "Observation/c": ("culture", at(1)),
        "DiagnosticReport/r": ("culture", at(0)),
        "Specimen/s": ("specimen", at(0)),
        "Procedure/v": ("procedure", at(3)),
    }
    culture = events["Observation/c"]
    assert (culture.route, culture.result) == (Term(words=("Blood",)), Term(words=("No growth",)))


def test_every_real_order_specimen_and_organism_is_an_event(test_data):
    names = ("Medication", "MedicationMix", "MedicationRequest", "Specimen", "ObservationMicroOrg")
    paths = [test_data / f"mimic-demo-fhir-orders/Mimic{name}.ndjson.gz" for name in names]
    (cohort,) = load(paths, load_site("mimic"))
    events = cohort.records.events.values()
    # The files' line counts
    assert Counter(e.kind for e in events) == {
        "medication_order": 17_552,
        "specimen": 1336,
        "culture": 338,
    }
    assert any("vancomycin" in event.name.lower() for event in events)


def test_a_mixture_that_holds_itself_ends_and_its_name_can_be_stored():
    itself = {"reference": "Medication/m"}
    mix = resource(
        "Medication", "m", code={"text": "A\0B"}, ingredient=[{"itemReference": itself}] * 9
    )
    order = resource("MedicationRequest", "o", medicationReference=itself)
    assert read(mix, order).records.events["MedicationRequest/o"].what.words == ("A\ufffdB",)
