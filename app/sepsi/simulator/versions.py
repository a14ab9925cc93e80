"""What a finished record looked like while it was still happening."""

import math
from collections.abc import Iterator

from sepsi.simulator.elements import Resource, clinical_span, dig, seconds

TIMELESS = -math.inf
_NEVER_RAN = ("entered-in-error", "cancelled", "planned", "not-done")

_Versions = Iterator[tuple[float, Resource]]


def versions(resource: Resource, encounter_span: tuple[float, float] | None) -> _Versions:
    """Each version with the time at which it appears; the last is the resource itself."""
    start, end = clinical_span(resource) or (TIMELESS, math.inf)
    lasted = TIMELESS < start < end < math.inf
    final = _latest(start, end)
    match resource["resourceType"]:
        case "Observation" | "DiagnosticReport":
            final = _latest(final, seconds(resource.get("issued")))
        case "Condition":
            recorded = seconds(resource.get("recordedDate"))
            fallback = encounter_span or (seconds(resource.get("onsetDateTime")),)
            final = _latest(*fallback) if recorded is None else recorded
        case "Patient" if (died := seconds(resource.get("deceasedDateTime"))) is not None:
            yield TIMELESS, _without(resource, "deceasedDateTime")
            final = died
        case "MedicationAdministration" if lasted and resource.get("status") not in _NEVER_RAN:
            yield start, _running(resource)
        case "Encounter" if start > TIMELESS and resource.get("status") not in _NEVER_RAN:
            moves = {
                time
                for place in resource.get("location", ())
                for time in clinical_span(place) or ()
                if start < time < end
            }
            final = _latest(final, *moves)
            for time in sorted({start, *moves} - {final}):
                yield time, _in_progress(resource, time)
    yield final, resource


def _latest(*times: float | None) -> float:
    return max((time for time in times if time is not None and time < math.inf), default=TIMELESS)


def _without(element: Resource, *names: str) -> Resource:
    return {name: value for name, value in element.items() if name not in names}


def _pruned(element: Resource) -> Resource:
    """FHIR forbids empty objects and arrays."""
    return {name: value for name, value in element.items() if value not in ({}, [])}


def _running(infusion: Resource) -> Resource:
    """Neither the end nor the total dose is known yet."""
    unknown = {
        "effectivePeriod": _without(infusion["effectivePeriod"], "end"),
        "dosage": _without(infusion.get("dosage", {}), "dose"),
    }
    return _pruned({**infusion, **unknown, "status": "in-progress"})


def _in_progress(encounter: Resource, now: float) -> Resource:
    places = []
    for place in encounter.get("location", ()):
        arrived, left = clinical_span(place) or (TIMELESS, math.inf)
        if arrived <= now < left and dig(place, "period", "end"):
            period = _without(place["period"], "end")
            place = _pruned({**place, "status": "active", "period": period})
        if arrived <= now:
            places.append(place)
    known = {
        "status": "in-progress",
        "period": _without(encounter["period"], "end"),
        "location": places,
        "hospitalization": _without(
            encounter.get("hospitalization", {}), "dischargeDisposition", "destination"
        ),
    }
    return _pruned(_without(encounter, "length", "diagnosis", "statusHistory") | known)
