"""Plays recorded FHIR resources in time order, as a live server would have shown them."""

import math
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from operator import itemgetter

import msgspec

from sepsi.errors import InputError
from sepsi.runtime.clock import to_iso
from sepsi.simulator.elements import (
    DAY,
    HOUR,
    Resource,
    clinical_span,
    dig,
    patient_of,
    referenced_id,
    seconds,
    time_range,
)
from sepsi.simulator.store import ResourceStore
from sepsi.simulator.versions import TIMELESS, versions

_REFERENCE = re.compile(rb'(?<="reference":)"[^"]+"')
_TIME = re.compile(rb'((?:"start|"end|"issued|"date|Date|DateTime|Instant)":")(\d{4}[^"]*)')
_BATCH = 2000

_Span = tuple[float, float]


class Replay:
    """With `shift_to`, every patient is in their best-documented stay at that moment."""

    def __init__(
        self, store: ResourceStore, resources: Iterable[Resource], shift_to: float | None = None
    ) -> None:
        self._store = store
        # Kept as JSON, which takes a fraction of the memory of dicts.
        events: list[tuple[float, str | None, bytes]] = []
        stays: defaultdict[str | None, list[_Span]] = defaultdict(list)
        observed: defaultdict[str | None, list[float]] = defaultdict(list)
        for resource, encounter_span in _with_encounter_spans(_unbundled(resources)):
            patient = patient_of(resource)
            for time, version in versions(resource, encounter_span):
                events.append((time, patient, msgspec.json.encode(version)))
                if resource["resourceType"] == "Observation" and time != TIMELESS:
                    observed[patient].append(time)
            if resource["resourceType"] == "Encounter" and (span := clinical_span(resource)):
                stays[patient].append(span)

        self._shifts: dict[str | None, float] = {}
        if shift_to is not None:
            for patient in (stays.keys() | observed.keys()) - {None}:
                anchor = _anchor(stays[patient], sorted(observed[patient]))
                self._shifts[patient] = (shift_to - anchor) // HOUR * HOUR
        events = [(time + self._shifts.get(who, 0), who, json) for time, who, json in events]
        events.sort(key=itemgetter(0))
        times = [event[0] for event in events if event[0] != TIMELESS]
        if not times:
            raise InputError("There is nothing to replay: no resource has a time.")
        self.start, self.end = times[0], times[-1]
        self._pending = events[::-1]

    def advance(self, now: float) -> None:
        """Publish everything due by `now`. What has no time comes with the first call."""
        batch: list[Resource] = []
        while self._pending and self._pending[-1][0] <= now:
            _, patient, json = self._pending.pop()
            if shift := self._shifts.get(patient):
                json = _shifted(json, shift)
            batch.append(msgspec.json.decode(json))
            if len(batch) == _BATCH:
                self._store.put(*batch)
                batch.clear()
        self._store.put(*batch)


def _unbundled(resources: Iterable[Resource]) -> Iterator[Resource]:
    for resource in resources:
        if dig(resource, "resourceType") == "Bundle":
            yield from _unbundled(_entries(resource))
        elif dig(resource, "resourceType") and resource.get("id"):
            yield resource
        else:
            raise InputError("A resource to replay lacks its resourceType or id.")


def _entries(bundle: Resource) -> Iterator[Resource]:
    """A Bundle's resources, with references to a fullUrl turned into Type/id."""
    resources, targets = [], {}
    for entry in bundle.get("entry", ()):
        if resource := entry.get("resource"):
            url = entry.get("fullUrl")
            resource = {"id": referenced_id({"reference": url}), **resource}
            resources.append(resource)
            target = f"{resource.get('resourceType')}/{resource['id']}"
            targets[msgspec.json.encode(url)] = msgspec.json.encode(target)
    json = _REFERENCE.sub(lambda m: targets.get(m[0], m[0]), msgspec.json.encode(resources))
    yield from msgspec.json.decode(json)


def _with_encounter_spans(resources: Iterable[Resource]) -> Iterator[tuple[Resource, _Span | None]]:
    """Holds Conditions back until every Encounter that could date them has been seen."""
    spans, conditions = {}, []
    for resource in resources:
        if resource["resourceType"] == "Condition":
            conditions.append(resource)
            continue
        if resource["resourceType"] == "Encounter":
            spans[resource["id"]] = clinical_span(resource)
        yield resource, None
    for condition in conditions:
        yield condition, spans.get(referenced_id(condition.get("encounter")))


def _anchor(stays: list[_Span], observed: list[float]) -> float:
    """A moment a day into the stay with the most observations, or halfway through a short one."""
    stays = [stay for stay in stays if math.isfinite(stay[0])]
    if not stays:
        return observed[0] if observed else 0.0
    start, end = max(
        stays, key=lambda s: bisect_right(observed, s[1]) - bisect_left(observed, s[0])
    )
    return start + min(DAY, (end - start) / 2)


def _shifted(json: bytes, shift: float) -> bytes:
    def move(match: re.Match[bytes]) -> bytes:
        text = match[2].decode()
        if seconds(text) is None:
            return match[0]
        if "T" in text:
            moved = (datetime.fromisoformat(text) + timedelta(seconds=shift)).isoformat()
        else:  # a bare date keeps its precision
            moved = to_iso(sum(time_range(text)) / 2 + shift)[: len(text)]
        return match[1] + moved.encode()

    return _TIME.sub(move, json)
