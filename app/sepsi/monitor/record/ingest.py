"""Applies a Batch to the stored record, and marks the hours that have to be scored again."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from sepsi.clinical.arrays import Ints
from sepsi.clinical.infection.care import CareReader
from sepsi.clinical.record.measurements import HOUR, Measurements, hour_of, key_of
from sepsi.clinical.stays.dating import CLOCK_DRIFT
from sepsi.clinical.stays.stay import BEFORE_ADMISSION, Stay, assign
from sepsi.clinical.stays.weights import count_unweighed, per_kilogram
from sepsi.monitor.record.events import store_events, suspicion_changes
from sepsi.monitor.record.merge import Change, Merge
from sepsi.monitor.record.roster import Roster
from sepsi.monitor.record.unused import unused_of_batch, unused_of_stored
from sepsi.runtime.parallel import batches, beside
from sepsi.site import Site
from sepsi.sources.batch import Batch
from sepsi.store.database import Connection
from sepsi.store.record.measurements import load_measurements, load_packed, save_revision
from sepsi.store.record.result_ids import IdRow, Ids, load_ids, save_ids
from sepsi.store.record.roster import MonitoredStay, save_touches

_PATIENTS_PER_MERGE = 1000


class _Stored(NamedTuple):
    """Of some patients, by their keys. Comparing a batch with it needs no database."""

    patients: list[int]
    values: Callable[[], Measurements]
    ids: Ids | None  # if any of them is being read again


class _Merged(NamedTuple):
    change: Change
    patients: list[str]  # whose values it changes
    stays: list[MonitoredStay]  # theirs
    owner: Ints  # among those, of the values that were added and then of those removed
    ids: list[IdRow]


@dataclass
class Ingest:
    """Applying a batch twice changes nothing, so a cycle that was cut short can be repeated."""

    connection: Connection
    roster: Roster
    site: Site
    now: int
    reread_window: int = 0  # seconds for which the ids of results are kept
    taken: int = 0
    rejected: Counter[str] = field(default_factory=Counter)
    newest_data: int = 0
    unlisted: dict[str, set[str]] = field(default_factory=dict)  # ids of results, by patient
    corrected: set[str] = field(default_factory=set)  # patients who lost a value
    listed: list[Ints] = field(default_factory=list)  # keys of the results that have arrived

    def apply(self, batch: Batch, patients: Iterable[str] = (), since: int | None = None) -> None:
        """Measurements are taken for those of the `patients` named who are on the roster.

        With `since`, the batch may outdate any of their values from that time on.
        """
        self.rejected += batch.rejected
        facts, roster = batch.records, self.roster
        described = facts.people or facts.contacts or facts.places or facts.diagnoses
        if described or batch.withdrawn or roster.is_due(self.now):
            roster.update(self.connection, batch, self.site, self.now)
        if facts.events or batch.deleted:
            with self.connection.transaction():
                self._store_events(batch)
        self.listed.append(batch.versions.record)
        unused = unused_of_batch(batch, roster, self.site)
        names = {key: name for name in patients if (key := roster.keys.get(name))}
        added = self._merge(batch, names, since) if names else 0
        unused["already_read"] = len(batch.measurements) - unused["not_monitored"] - added
        self.rejected += unused

    @cached_property
    def _care(self) -> CareReader:
        return CareReader(self.site)

    def _store_events(self, batch: Batch) -> None:
        db, roster = self.connection, self.roster
        changed = store_events(db, roster, batch.records.events.values(), batch.deleted)
        roster.note_change(db, {each.patient for each in changed})
        if flags := suspicion_changes(db, roster, self._care, changed):
            roster.update(db, flags, self.site, self.now)

    def _merge(self, batch: Batch, names: dict[int, str], earliest: int | None) -> int:
        """Returns how many values are new."""
        db, source = self.connection, self.roster.source
        merge, added = Merge(batch, self.roster.directory), 0
        since = merge.times_to_load(list(names), self.now)
        if earliest is not None and (len(batch.versions.record) or batch.deleted):
            since = {key: min(since.get(key, earliest), earliest) for key in names}
        arrived = cache(partial(Ids, batch.result_ids))
        reread = set(map(key_of, batch.complete_since)) if self.reread_window else set()

        def load(some: list[int]) -> _Stored:
            values = load_packed(db, source, {key: since[key] for key in some})
            again = reread.intersection(some)
            return _Stored(some, values, load_ids(db, source, again) if again else None)

        def compare(stored: _Stored) -> _Merged:
            change = merge.compare(stored.patients, stored.values())
            changed = Measurements.join([change.added, change.removed])
            patients = [names[key] for key in np.unique(changed.patient).tolist()]
            own = {each.pk: each for name in patients for each in self.roster.by_patient[name]}
            owner = assign([each.stay for each in own.values()], changed)
            ids = self._ids_to_keep(change, arrived(), stored.ids) if self.reread_window else []
            return _Merged(change, patients, list(own.values()), owner, ids)

        for stored, future in beside(compare, map(load, batches(since, _PATIENTS_PER_MERGE))):
            change = (merged := future.result()).change
            with db.transaction():
                if change.revision:
                    save_revision(db, source, change.revision)
                save_ids(db, source, merged.ids)
                self._mark(merged)
            self.corrected.update(names[key] for key in np.unique(change.removed.patient).tolist())
            for key, ids in stored.ids.by_patient(change.unlisted).items() if stored.ids else ():
                self.unlisted.setdefault(names[key], set()).update(ids)
            added += len(change.added)
        return added

    def _ids_to_keep(self, change: Change, arrived: Ids, known: Ids | None) -> list[IdRow]:
        """Measurements hold only a key, and asking the source about one takes its id."""
        fresh = change.added
        if known:  # a re-read also learns the ids of values that were stored without
            # A result may have been moved between two of them.
            fresh = Measurements.join([change.listed[~known.holds(change.listed.record)], fresh])
        return arrived.rows(fresh[fresh.end >= self.now - self.reread_window])

    def _mark(self, merged: _Merged) -> None:
        """In the transaction that changed the values, so that no change goes unscored."""
        change, patients, stays, owner, _ = merged
        times = change.added.time
        self.newest_data = int(times.max(initial=self.newest_data, where=times <= self.now + HOUR))
        waiting = unused_of_stored(change.added, owner[: len(change.added)], self.now)
        waiting["no_weight"] = self._unweighed(change.added, [each.stay for each in stays])
        self.taken += len(change.added) - waiting.total()
        self.rejected += waiting
        first = np.full(len(stays) + 1, np.iinfo(np.int64).max)
        np.minimum.at(first, owner, hour_of(np.append(times, change.removed.time)))
        corrected = set(owner[len(change.added) :].tolist())
        touched = np.unique(owner[owner >= 0]).tolist()
        for index, hour in zip(touched, first[touched].tolist(), strict=True):
            stays[index].touch(hour, index in corrected)
        save_touches(self.connection, [stays[index] for index in touched])
        self.roster.note_change(self.connection, patients)

    def _unweighed(self, added: Measurements, stays: list[Stay]) -> int:
        values = added[per_kilogram(added) & (added.time <= self.now + CLOCK_DRIFT)]
        if not len(values):
            return 0
        since = min(stay.start for stay in stays) - BEFORE_ADMISSION
        patients = dict.fromkeys(np.unique(values.patient).tolist(), since)
        known = load_measurements(self.connection, self.roster.source, patients)
        return count_unweighed(values, assign(stays, values), known, assign(stays, known))
