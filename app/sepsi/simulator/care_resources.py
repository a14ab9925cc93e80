"""Builders of orders, samples and doses, named in words. Times are epoch seconds."""

from sepsi.runtime.clock import to_iso
from sepsi.simulator.elements import Resource
from sepsi.simulator.resources import derived_id, quantity


def order(what: str, time: float, *, patient: str, encounter: str) -> Resource:
    return _about("ServiceRequest", what, time, patient) | {
        "status": "active",
        "intent": "order",
        "code": {"text": what},
        "encounter": {"reference": f"Encounter/{encounter}"},
        "authoredOn": to_iso(time),
    }


def medication_order(drug: str, time: float, *, patient: str, encounter: str) -> Resource:
    return _about("MedicationRequest", drug, time, patient) | {
        "status": "active",
        "intent": "order",
        "medicationCodeableConcept": {"text": drug},
        "encounter": {"reference": f"Encounter/{encounter}"},
        "authoredOn": to_iso(time),
        "dosageInstruction": [{"route": {"text": "IV"}}],
    }


def dose(
    drug: str,
    milligrams: float,
    time: float,
    route: str = "IV",
    *,
    patient: str,
    encounter: str,
    status: str = "completed",
) -> Resource:
    return _administration(drug, time, patient, encounter) | {
        "status": status,
        "effectiveDateTime": to_iso(time),
        "dosage": {"route": {"text": route}, "dose": quantity(milligrams, "mg")},
    }


def fluid(
    millilitres: float, start: float, end: float, *, patient: str, encounter: str
) -> Resource:
    return _administration("Lactated Ringer's", start, patient, encounter) | {
        "status": "completed",
        "effectivePeriod": {"start": to_iso(start), "end": to_iso(end)},
        "dosage": {"route": {"text": "IV"}, "dose": quantity(millilitres, "mL")},
    }


def specimen(kind: str, time: float, *, patient: str) -> Resource:
    return _about("Specimen", kind, time, patient) | {
        "type": {"text": kind},
        "collection": {"collectedDateTime": to_iso(time)},
    }


def report(
    test: str,
    taken: float,
    result: str | None = None,
    issued: float | None = None,
    *,
    patient: str,
    encounter: str,
    specimen: str | None = None,
) -> Resource:
    """Only registered until it has a result."""
    elements = {
        "status": "final" if result else "registered",
        "code": {"text": test},
        "encounter": {"reference": f"Encounter/{encounter}"},
        "effectiveDateTime": to_iso(taken),
        "issued": issued and to_iso(issued),
        "conclusion": result,
        "specimen": specimen and [{"reference": f"Specimen/{specimen}"}],
    }
    present = {name: value for name, value in elements.items() if value}
    return _about("DiagnosticReport", test, taken, patient) | present


def _administration(what: str, time: float, patient: str, encounter: str) -> Resource:
    return _about("MedicationAdministration", what, time, patient) | {
        "medicationCodeableConcept": {"text": what},
        "context": {"reference": f"Encounter/{encounter}"},
    }


def _about(resource_type: str, what: str, time: float, patient: str) -> Resource:
    return {
        "resourceType": resource_type,
        "id": derived_id(resource_type, patient, what, float(time)),
        "subject": {"reference": f"Patient/{patient}"},
    }
