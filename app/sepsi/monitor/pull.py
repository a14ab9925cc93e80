"""Reads new and changed measurements, and stores them a batch of patients at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import TypeVar

import numpy as np

from sepsi.clinical.arrays import Ints
from sepsi.clinical.hours import LONGEST_STAY
from sepsi.clinical.record.measurements import DAY, HOUR, Measurements, hour_of, key_of
from sepsi.clinical.signals import INFUSIONS, SIGNALS
from sepsi.clinical.stays.stay import BEFORE_ADMISSION, assign
from sepsi.monitor.merge import Change, Pulled, ingest, times_to_load
from sepsi.monitor.roster import Roster
from sepsi.runtime.clock import to_iso
from sepsi.site import Site
from sepsi.sources.batch import WITHDRAWN, Batch
from sepsi.sources.fhir.pull.fetcher import Fetcher
from sepsi.sources.fhir.pull.searches import TIME_PARAMETERS, Parameters
from sepsi.sources.fhir.reading.reader import Reader
from sepsi.store import roster as stored_roster
from sepsi.store.database import Connection
from sepsi.store.roster import Cursor, MonitoredStay

T = TypeVar("T")

REREAD_WINDOW = 72 * HOUR
LONG_REREAD_WINDOW = 14 * DAY  # without _lastUpdated, nothing else finds a result that is days late
LATE_RESULTS = DAY  # how far back a server without _lastUpdated is searched on every cycle
_FAR_BEHIND = 2 * HOUR
_PATIENTS_PER_PULL = 200
_PATIENTS_PER_MERGE = 1000
_RESOURCES_PER_MERGE = 250_000


def batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


@dataclass
class Pull:
    connection: Connection
    fetcher: Fetcher
    site: Site
    roster: Roster
    cursors: dict[str, Cursor]
    now: int
    server_now: int
    reread_every: float
    synced: set[str] = field(default_factory=set)  # patients whose Observations are up to date
    look_again: set[str] = field(default_factory=set)  # patients to re-read on the next cycle
    taken: int = 0
    rejected: Counter[str] = field(default_factory=Counter)
    newest_data: int = 0

    def __post_init__(self) -> None:
        self._stays = self.roster.by_patient()
        self._names = {key_of(name): name for name in self._stays}

    def changes(self) -> None:
        """What is new for the patients we know, then the whole stay of those we do not."""
        oldest = self.now - LONGEST_STAY * HOUR
        needed = {
            name: max(min(monitored.stay.start for monitored in monitored_stays), oldest)
            - BEFORE_ADMISSION
            for name, monitored_stays in self._stays.items()
        }
        new = {
            name: since
            for name, since in needed.items()
            if name not in self.cursors or self.cursors[name].pulled_from > since
        }
        # Those who have waited longest go first, so that running out of time starves nobody.
        known = sorted(needed.keys() - new.keys(), key=lambda n: (self.cursors[n].pulled_at, n))
        if known and self.fetcher.sees_all_changes("Observation"):
            # A few who are behind must not widen the search for everyone.
            usual = self.cursors[known[len(known) // 2]].pulled_at - _FAR_BEHIND
            together = [name for name in known if self.cursors[name].pulled_at >= usual]
            complete = self._advance(self._read(together, {}, everyone_at_once=True))
            # One patient's record can break a search for all, so the others get their own.
            known = [name for name in known if name not in complete]
        for patients in batches(known, _PATIENTS_PER_PULL):
            self._advance(self._read(patients, {}))
        for patients in batches(new, _PATIENTS_PER_PULL):
            complete = self._read(patients, new)
            for name in complete:
                # Spread the re-reads over their interval, so that no one cycle bears them all.
                due = self.now + self.reread_every * (1 + key_of(name) % 1000) / 1000
                self.cursors[name] = Cursor(name, new[name], self.server_now, int(due))
            self._save_cursors(complete)

    def start_over(self) -> None:
        """Read every stay from its start, as when the server begins to offer more."""
        stored_roster.forget_cursors(self.connection, self.roster.source, self.cursors)
        self.cursors.clear()
        self.look_again.update(self._stays)
        self.changes()

    def reread(self, patients: Iterable[str]) -> None:
        """Read whole windows again: a deleted or moved record shows only by its absence."""
        sees_late = "Observation" in self.fetcher.profile.last_updated
        window = REREAD_WINDOW if sees_late else LONG_REREAD_WINDOW
        since = {
            name: max(self.now - window, self.cursors[name].pulled_from)
            for name in sorted(patients)
            if name in self._stays and name in self.cursors
        }
        for batch in batches(since, _PATIENTS_PER_PULL):
            complete = self._read(batch, since)
            for name in complete:
                self.cursors[name].reread_at = int(self.now + self.reread_every)
            self._save_cursors(complete)

    def mark_synced(self) -> list[MonitoredStay]:
        """Once they are scored, note which stays' data are complete up to now, and return them."""
        synced = [
            monitored for monitored in self.roster.live if monitored.stay.patient in self.synced
        ]
        stored_roster.mark_synced(self.connection, synced, hour_of(self.now), self.now)
        return synced

    def _advance(self, patients: set[str]) -> set[str]:
        for name in patients:
            self.cursors[name].pulled_at = self.server_now
        self._save_cursors(patients)
        return patients

    def _save_cursors(self, patients: set[str]) -> None:
        for name in self.look_again & patients:
            self.cursors[name].reread_at = self.now
        cursors = [self.cursors[name] for name in patients]
        stored_roster.save_cursors(self.connection, self.roster.source, cursors)

    def _read(
        self, patients: list[str], whole_since: dict[str, int], everyone_at_once: bool = False
    ) -> set[str]:
        """Changes or, with `whole_since`, everything. Returns the patients read completely."""
        fetcher = self.fetcher
        self._reader, self._pending, self._lacks_references = Reader(self.site), 0, False
        complete = set(patients)
        listed_since = whole_since or {
            name: self.cursors[name].pulled_at - LATE_RESULTS for name in patients
        }
        unread: list[str] = []
        for kind, time_parameter in TIME_PARAMETERS.items():
            by_change = not whole_since and kind in fetcher.profile.last_updated

            def window(
                chunk: list[str], by_change: bool = by_change, name: str = time_parameter
            ) -> Parameters:
                if by_change:
                    return fetcher.since(min(self.cursors[each].pulled_at for each in chunk))
                return {name: "ge" + to_iso(min(listed_since[each] for each in chunk))}

            if everyone_at_once and fetcher.sees_all_changes(kind):
                whole = fetcher.search(
                    lambda page: self._take(page, patients), kind, window(patients)
                )
                found = set(patients) if whole else set()
            else:
                found = fetcher.by_patient(self._reader, kind, patients, window)
            if kind == "Observation":
                self.synced |= found
            if by_change or kind in fetcher.unavailable:
                unread += [
                    name for name in SIGNALS if (name in INFUSIONS) != (kind == "Observation")
                ]
            complete &= found
        self._fetch_referenced()
        if self._lacks_references:
            complete = set()
        authoritative = complete if len(unread) < len(SIGNALS) else set()
        self._merge(patients, {name: listed_since[name] for name in authoritative}, unread)
        return complete

    def _take(self, page: bytes, patients: list[str]) -> None:
        """After a long outage the changes may not fit in memory at once."""
        self._pending += self._reader.add_json(page)
        if self._pending >= _RESOURCES_PER_MERGE:
            self._fetch_referenced()
            self._merge(patients, {}, [])
            self._reader, self._pending = Reader(self.site), 0

    def _fetch_referenced(self) -> None:
        """Medications and Specimens, without which some values cannot be read."""
        problems = len(self.fetcher.problems)
        for kind, names in self._reader.wanted().items():
            self.fetcher.by_id(self._reader, kind, names)
        self._lacks_references |= len(self.fetcher.problems) > problems

    def _merge(
        self, patients: list[str], complete_since: dict[str, int], unread: list[str]
    ) -> None:
        batch, directory = self._reader.batch(), self.roster.directory
        readings = replace(
            batch,
            measurements=directory.resolve(batch.measurements),
            versions=replace(
                batch.versions, patient=directory.patient_keys(batch.versions.patient)
            ),
        )
        self.rejected += readings.rejected
        pulled = Pulled(
            readings.measurements,
            readings.versions,
            {key_of(name): since for name, since in complete_since.items()},
            [SIGNALS[name].id for name in unread],
            _perhaps_misread(readings) if self._lacks_references else None,
        )
        since = times_to_load(pulled, list(map(key_of, patients)), self.now)
        for some in batches(since.items(), _PATIENTS_PER_MERGE):
            with self.connection.transaction():
                self._note(ingest(self.connection, self.roster.source, pulled, dict(some)))

    def _note(self, change: Change) -> None:
        """Mark the stays and hours to be scored again, in the transaction that changed them."""
        self.look_again.update(self._names[key] for key in change.doubted)
        self.taken += len(change.added)
        times = change.added.time
        self.newest_data = int(times.max(initial=self.newest_data, where=times <= self.now + HOUR))
        changed = Measurements.join([change.added, change.removed])
        names = [self._names[key] for key in np.unique(changed.patient).tolist()]
        monitored_stays = list({w.pk: w for name in names for w in self._stays[name]}.values())
        owner = assign([monitored.stay for monitored in monitored_stays], changed)
        first = np.full(len(monitored_stays) + 1, np.iinfo(np.int64).max)
        np.minimum.at(first, owner, hour_of(changed.time))
        corrected = set(owner[len(change.added) :].tolist())
        touched = []
        for index in np.unique(owner[owner >= 0]).tolist():
            monitored_stays[index].touch(int(first[index]), index in corrected)
            touched.append(monitored_stays[index])
        stored_roster.save_touches(self.connection, touched)


def _perhaps_misread(readings: Batch) -> Ints:
    """The records that a missing Medication or Specimen may have left unread or misread."""
    values, versions = readings.measurements, readings.versions
    gases = [signal.id for signal in SIGNALS.values() if signal.if_arterial]
    understood = np.isin(versions.record, values.record[~np.isin(values.signal, gases)])
    records: Ints = versions.record[~understood & (versions.state != WITHDRAWN)]
    return records
