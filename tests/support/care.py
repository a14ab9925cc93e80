"""Events of one patient, at hours from the start of a stay."""

from itertools import count

from sepsi.clinical.infection.care import CareReader
from sepsi.clinical.record.facts import Event, Term
from sepsi.runtime.clock import to_iso
from sepsi.site import Site
from tests.support.charts import START

_ids = count()


def at(hour):
    return None if hour is None else START + round(hour * 3600)


def term(text):
    """`system|code` is a code, and anything else is wording."""
    if "|" in text:
        return Term(codes=(tuple(text.split("|")),))
    return Term(words=(text,) if text else ())


def event(kind, what, hour, end=None, route="", result="", recorded=None, patient="p", **fields):
    return Event(
        fields.pop("id", f"event-{next(_ids)}"),
        patient,
        kind,
        term(what),
        at(hour),
        at(end),
        recorded=at(recorded),
        route=term(route),
        result=term(result),
        **fields,
    )


def dose(hour, drug="Ceftriaxone", route="IV", **fields):
    return event("dose", drug, hour, route=route, **fields)


def order(hour, drug="Ceftriaxone", route="IV", **fields):
    return event("medication_order", drug, hour, route=route, **fields)


def culture(hour, test="Blood culture", **fields):
    return event("culture", test, hour, **fields)


def care_of(*events, site=None):
    return CareReader(site or Site()).read(events)


def infected(patient, time, encounter):
    """As FHIR: a blood culture, and a dose of an antibiotic ten minutes later."""
    subject, visit = {"reference": f"Patient/{patient}"}, {"reference": f"Encounter/{encounter}"}
    return [
        {
            "resourceType": "Observation",
            "id": f"culture-{patient}-{time}",
            "status": "preliminary",
            "category": [{"coding": [{"code": "laboratory"}]}],
            "code": {"coding": [{"system": "http://loinc.org", "code": "600-7"}]},
            "subject": subject,
            "effectiveDateTime": to_iso(time),
        },
        {
            "resourceType": "MedicationAdministration",
            "id": f"dose-{patient}-{time}",
            "status": "completed",
            "medicationCodeableConcept": {"text": "Meropenem 1 g"},
            "subject": subject,
            "context": visit,
            "effectiveDateTime": to_iso(time + 600),
        },
    ]
