"""FHIR resources in memory, rendered once and indexed for search."""

import math
import threading
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter

import msgspec

from sepsi.runtime.clock import Clock, to_datetime
from sepsi.simulator.elements import (
    Resource,
    clinical_span,
    patient_of,
    referenced_id,
    subject_identifier,
    tokens,
)

_UPDATED = attrgetter("updated")


@dataclass(slots=True, eq=False)
class Record:
    """One version of a resource, with the values that it is searched by."""

    id: str
    version: int
    updated: float
    json: bytes
    patient: str | None
    encounter: str | None
    identifier: str | None  # system|value, of a subject that is named that way
    status: object
    category: frozenset[str]
    code: frozenset[str]
    span: tuple[float, float] | None
    current: bool = True

    def resource(self) -> Resource:
        resource: Resource = msgspec.json.decode(self.json)
        return resource


class _Table:
    """The records of one resource type."""

    def __init__(self) -> None:
        self.by_id: dict[str, Record] = {}
        self.by_patient: dict[str | None, dict[str, Record]] = {}
        self.by_update: list[Record] = []  # holds old versions too, until they are half of it

    def add(self, record: Record) -> None:
        self.remove(record.id)
        self.by_id[record.id] = record
        self.by_patient.setdefault(record.patient, {})[record.id] = record
        if self.by_update and record.updated < self.by_update[-1].updated:
            insort(self.by_update, record, key=_UPDATED)
        else:
            self.by_update.append(record)

    def remove(self, id: str) -> None:
        if (record := self.by_id.pop(id, None)) is None:
            return
        record.current = False
        del self.by_patient[record.patient][id]
        if not self.by_patient[record.patient]:
            del self.by_patient[record.patient]
        if len(self.by_update) > 2 * len(self.by_id):
            self.by_update = [kept for kept in self.by_update if kept.current]


class ResourceStore:
    """Safe to share between threads. Assign to `clock` to move a stopped clock."""

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self._lock = threading.Lock()
        self._tables: defaultdict[str, _Table] = defaultdict(_Table)

    def put(self, *resources: Resource, backdate: float = 0.0) -> None:
        """Create or replace, all at once. `backdate` seconds imitates a late commit."""
        with self._lock:
            # Stamped under the lock, so that no search can pass a stamp and miss its record.
            updated = to_datetime(self.clock.now() - backdate)
            updated = updated.replace(microsecond=updated.microsecond // 1000 * 1000)
            stamp = updated.isoformat(timespec="milliseconds").replace("+00:00", "Z")
            for resource in resources:
                table = self._tables[resource["resourceType"]]
                previous = table.by_id.get(resource["id"])
                version = previous.version + 1 if previous else 1
                meta = {**resource.get("meta", {}), "versionId": str(version), "lastUpdated": stamp}
                record = Record(
                    id=resource["id"],
                    version=version,
                    updated=updated.timestamp(),
                    json=msgspec.json.encode({**resource, "meta": meta}),
                    patient=patient_of(resource),
                    encounter=referenced_id(resource.get("encounter")),
                    identifier=subject_identifier(resource),
                    status=resource.get("status"),
                    category=tokens(resource.get("category")),
                    code=tokens(resource.get("code") or resource.get("medicationCodeableConcept")),
                    span=clinical_span(resource),
                )
                table.add(record)

    def delete(self, type: str, id: str) -> None:
        with self._lock:
            self._tables[type].remove(id)

    def forget(self, patient: str) -> None:
        """Delete a patient and everything about them."""
        with self._lock:
            for table in self._tables.values():
                for id in list(table.by_patient.get(patient, ())):
                    table.remove(id)

    def get(self, type: str, id: str) -> Resource | None:
        found = self.select(type, ids=[id])
        return found[0].resource() if found else None

    def all(self, type: str) -> list[Resource]:
        return [record.resource() for record in self.select(type)]

    def types(self) -> list[str]:
        with self._lock:
            return [type for type, table in self._tables.items() if table.by_id]

    def select(
        self,
        type: str,
        *,
        ids: Iterable[str] | None = None,
        patients: Iterable[str] | None = None,
        since: float = -math.inf,
    ) -> list[Record]:
        """Current records that meet every condition given, oldest update first."""
        wanted = None if patients is None else dict.fromkeys(patients)
        with self._lock:
            table = self._tables[type]
            if ids is not None:
                found = [table.by_id[id] for id in dict.fromkeys(ids) if id in table.by_id]
                found = [record for record in found if wanted is None or record.patient in wanted]
            elif wanted is not None:
                found = [r for id in wanted for r in table.by_patient.get(id, {}).values()]
            else:
                first = bisect_left(table.by_update, since, key=_UPDATED)
                return [record for record in table.by_update[first:] if record.current]
        return sorted((record for record in found if record.updated >= since), key=_UPDATED)
