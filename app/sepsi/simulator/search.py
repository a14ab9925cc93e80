"""Checks a search against a server profile and finds its matches."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sepsi.simulator.elements import seconds, time_range
from sepsi.simulator.profiles import Profile, TypeRules
from sepsi.simulator.store import Record, ResourceStore
from sepsi.simulator.wire import Refusal

COMMON_PARAMETERS = ("_id", "_lastUpdated", "_count", "_sort", "_format", "_total")
PARAMETERS = {
    "Patient": (),
    "Encounter": ("patient", "status", "date"),
    "Location": ("status",),
    "Condition": ("patient", "category", "code"),
    "Observation": (
        *("patient", "status", "category", "code", "date"),
        *("encounter", "subject:identifier", "issued"),
    ),
    "Medication": ("status", "code"),
    "Specimen": ("patient", "collected"),
    "MedicationRequest": ("patient", "status", "authoredon"),
    "ServiceRequest": ("patient", "status", "authored"),
    "Procedure": ("patient", "status", "date"),
    "DiagnosticReport": ("patient", "status", "date"),
    "MedicationAdministration": ("patient", "status", "code", "effective-time"),
    "Flag": ("patient", "status"),
    "RiskAssessment": ("patient",),
    "Group": ("code",),
    "List": ("patient", "status", "code"),
}
TIME_PARAMETERS = ("date", "effective-time", "authoredon", "authored", "collected")
_PREFIXED = re.compile(r"(eq|ge|gt|le|lt)?(.*)", re.DOTALL)

Query = dict[str, list[str]]  # repeats of a parameter must all match; commas mean "or"


@dataclass(frozen=True)
class Search:
    type: str
    query: Query
    count: int
    capped: bool
    order: list[str]


def supported_parameters(type: str, profile: Profile) -> list[str]:
    unsupported = profile.unsupported + profile.types.get(type, TypeRules()).unsupported
    return [name for name in COMMON_PARAMETERS + PARAMETERS[type] if name not in unsupported]


def parse(type: str, params: list[tuple[str, str]], profile: Profile, *, strict: bool) -> Search:
    strict = strict or profile.unknown_parameters == "refuse"
    supported = supported_parameters(type, profile)
    query: Query = {}
    for name, value in params:
        name = "patient" if name == "subject" else name
        if name in supported:
            query.setdefault(name, []).append(value)
        elif strict:
            raise Refusal(400, "not-supported", f"Unknown search parameter {name} for {type}.")
    _check_rules(query, profile, profile.types.get(type, TypeRules()))

    count = query.get("_count", [str(profile.page_default)])[0]
    if not count.isdecimal():
        raise Refusal(400, "invalid", "_count must be a whole number.")
    asked = query["_sort"][0].split(",") if "_sort" in query else []
    order = [key for key in asked if key.removeprefix("-") in profile.sorts]
    if len(asked) > profile.max_sort_fields or (strict and order != asked):
        raise Refusal(400, "not-supported", "This _sort is not supported.")
    size = min(int(count), profile.page_cap)
    return Search(type, query, size, size < int(count), order or [profile.order])


def _check_rules(query: Query, profile: Profile, rules: TypeRules) -> None:
    for group in rules.requires:
        if query.keys().isdisjoint(group):
            raise Refusal(400, "required", f"The search needs {' or '.join(group)}.")
    if len(query.keys() & rules.exclusive) > 1:
        raise Refusal(400, "invalid", f"{' and '.join(rules.exclusive)} cannot be combined.")
    if profile.one_patient and "," in ",".join(query.get("patient", ())):
        raise Refusal(400, "invalid", "A search takes one patient.")
    for name in rules.needs_prefix_and_time:
        if not all(value[:2].isalpha() and "T" in value for value in query.get(name, ())):
            raise Refusal(400, "invalid", f"{name} needs a prefix and a time of day.")


def find(store: ResourceStore, search: Search) -> list[Record]:
    query = search.query
    since, before = _bounds(query.get("_lastUpdated", []))
    records = store.select(
        search.type, ids=_ids(query.get("_id")), patients=_ids(query.get("patient")), since=since
    )
    if before < math.inf:
        records = [record for record in records if record.updated < before]
    if dates := [value for name in TIME_PARAMETERS for value in query.get(name, ())]:
        low, high = _bounds(dates)
        records = [r for r in records if r.span and r.span[1] >= low and r.span[0] < high]
    for value in query.get("status", ()):
        statuses = value.split(",")
        records = [record for record in records if record.status in statuses]
    if (encounters := _ids(query.get("encounter"))) is not None:
        records = [record for record in records if record.encounter in encounters]
    for value in query.get("subject:identifier", ()):
        records = [record for record in records if record.identifier in value.split(",")]
    if times := query.get("issued"):
        low, high = _bounds(times)
        issued = ((seconds(record.resource().get("issued")), record) for record in records)
        records = [record for time, record in issued if time is not None and low <= time < high]
    for name in ("category", "code"):
        for value in query.get(name, ()):
            wanted = frozenset(value.split(","))
            records = [r for r in records if not wanted.isdisjoint(getattr(r, name))]
    for key in reversed(search.order):
        records.sort(key=_SORT_KEYS[key.removeprefix("-")], reverse=key.startswith("-"))
    return records


def _ids(values: list[str] | None) -> list[str] | None:
    if values is None:
        return None
    lists = [{id.rpartition("/")[2] for id in value.split(",")} for value in values]
    return sorted(set.intersection(*lists))


def _bounds(values: list[str]) -> tuple[float, float]:
    """The half-open span that all these prefixed times allow."""
    low, high = -math.inf, math.inf
    for value in values:
        prefix, text = _PREFIXED.findall(value)[0]
        start, end = checked_time(text)
        low = max(low, {"gt": end, "le": low, "lt": low}.get(prefix, start))
        high = min(high, {"lt": start, "ge": high, "gt": high}.get(prefix, end))
    return low, high


def checked_time(text: str) -> tuple[float, float]:
    try:
        if " " not in text:  # a bare + in a URL arrives as a space
            return time_range(text)
    except (ValueError, OverflowError):
        pass
    raise Refusal(400, "invalid", "A date in the request is not valid.")


def _start(record: Record) -> float:
    return record.span[0] if record.span else -math.inf


_SORT_KEYS: dict[str, Callable[[Record], Any]] = {
    "_id": lambda record: record.id,
    "_lastUpdated": lambda record: record.updated,
    "date": _start,
    "effective-time": _start,
}
