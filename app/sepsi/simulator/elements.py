"""Reading the few FHIR elements that the simulator searches and orders by."""

import math
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

Resource = dict[str, Any]
HOUR = 3600.0
DAY = 24 * HOUR
_MOMENTS = (
    *("effectiveDateTime", "effectiveInstant", "authoredOn"),
    *("performedDateTime", "collectedDateTime"),
)
_PERIODS = ("effectivePeriod", "period", "performedPeriod", "collectedPeriod")


@lru_cache(maxsize=4096)
def time_range(text: str) -> tuple[float, float]:
    """The half-open span that a FHIR date or time covers. No zone means UTC."""
    start = datetime.fromisoformat({4: f"{text}-01-01", 7: f"{text}-01"}.get(len(text), text))
    start = start.replace(tzinfo=start.tzinfo or UTC)
    if len(text) == 4:
        end = start.replace(year=start.year + 1)
    elif len(text) == 7:
        end = (start + timedelta(days=31)).replace(day=1)
    else:
        length = DAY if len(text) == 10 else 0.001 if "." in text else 1
        return start.timestamp(), round(start.timestamp() + length, 6)
    return start.timestamp(), end.timestamp()


def seconds(text: object) -> float | None:
    """None for a missing or malformed time, since tests serve dirty data on purpose."""
    try:
        return time_range(text)[0] if isinstance(text, str) else None
    except ValueError:
        return None


def dig(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def clinical_span(resource: Resource) -> tuple[float, float] | None:
    """When the resource applies; an open end of a period is infinite."""
    if resource.get("resourceType") == "Specimen":
        resource = resource["collection"] if isinstance(resource.get("collection"), dict) else {}
    for key in _MOMENTS:
        if (time := seconds(resource.get(key))) is not None:
            return time, time
    period = next(filter(None, map(resource.get, _PERIODS)), None)
    start, end = seconds(dig(period, "start")), seconds(dig(period, "end"))
    if start is None and end is None:
        return None
    return -math.inf if start is None else start, math.inf if end is None else end


def referenced_id(reference: object) -> str | None:
    """The id in a relative, absolute, versioned or urn:uuid Reference."""
    target = dig(reference, "reference")
    if not isinstance(target, str):
        return None
    return target.partition("/_history/")[0].rpartition("/")[2].removeprefix("urn:uuid:")


def patient_of(resource: Resource) -> str | None:
    if resource["resourceType"] == "Patient":
        return str(resource["id"])
    return referenced_id(resource.get("subject") or resource.get("patient"))


def subject_identifier(resource: Resource) -> str | None:
    named = dig(resource, "subject", "identifier")
    return f"{dig(named, 'system') or ''}|{dig(named, 'value')}" if named else None


def tokens(concepts: object) -> frozenset[str]:
    """Every search token that matches one or several CodeableConcepts or Codings."""
    found: list[str] = []
    for concept in _as_list(concepts):
        for coding in _as_list(dig(concept, "coding") or concept):
            if code := dig(coding, "code"):
                system = coding.get("system", "")
                found += (str(code), f"{system}|{code}", f"{system}|")
    return _shared(tuple(found))


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


@lru_cache(maxsize=8192)
def _shared(found: tuple[str, ...]) -> frozenset[str]:
    """One set per code, however many resources carry it."""
    return frozenset(found)
