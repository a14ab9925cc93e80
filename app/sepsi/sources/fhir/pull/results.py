"""Reads the Observations and doses of monitored patients, and hands them over in batches."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from sepsi.clinical.arrays import Ints
from sepsi.clinical.record.measurements import DAY, HOUR
from sepsi.clinical.signals import INFUSIONS, SIGNALS
from sepsi.runtime.clock import to_iso
from sepsi.runtime.parallel import batches
from sepsi.sources.batch import WITHDRAWN, Batch
from sepsi.sources.fhir.pull.fetcher import Fetcher
from sepsi.sources.fhir.pull.searches import TIME_PARAMETERS, Parameters
from sepsi.sources.fhir.reading.reader import Reader
from sepsi.sources.source import Apply, Pulled

LATE_RESULTS = DAY  # how far back a server without _lastUpdated is searched on every cycle
_FAR_BEHIND = 2 * HOUR
_DEEPEST_MIXTURE = 3  # a syringe, its ampoule, and what that holds
_PATIENTS_PER_BATCH = 200
_RESOURCES_PER_BATCH = 250_000


def pull_changes(fetcher: Fetcher, pulled_at: Mapping[str, int], apply: Apply) -> None:
    since = {name: time - LATE_RESULTS for name, time in pulled_at.items()}
    # Those who have waited longest go first, so that running out of time starves nobody.
    waiting = sorted(pulled_at, key=lambda name: (pulled_at[name], name))
    if waiting and fetcher.sees_all_changes("Observation"):
        # A few who are behind must not widen the search for everyone.
        usual = pulled_at[waiting[len(waiting) // 2]] - _FAR_BEHIND
        together = [name for name in waiting if pulled_at[name] >= usual]
        complete = _Search(fetcher, together, since, pulled_at, apply).run(at_once=True)
        # One patient's record can break a search for all, so the others get their own.
        waiting = [name for name in waiting if name not in complete]
    for patients in batches(waiting, _PATIENTS_PER_BATCH):
        _Search(fetcher, patients, since, pulled_at, apply).run()


def pull_history(fetcher: Fetcher, since: Mapping[str, int], apply: Apply) -> None:
    for patients in batches(since, _PATIENTS_PER_BATCH):
        _Search(fetcher, patients, since, None, apply).run()


class _Search:
    """For what changed after `pulled_at` where the server can tell, or else for all `since`."""

    def __init__(
        self,
        fetcher: Fetcher,
        patients: list[str],
        since: Mapping[str, int],
        pulled_at: Mapping[str, int] | None,
        apply: Apply,
    ) -> None:
        self._fetcher, self._patients, self._apply = fetcher, patients, apply
        self._since, self._pulled_at = since, pulled_at or {}
        self._reader, self._pending = Reader(fetcher.site), 0
        self._lacks_references = False

    def run(self, at_once: bool = False) -> set[str]:
        """Returns the patients who were read completely."""
        found = {kind: self._find(kind, at_once) for kind in TIME_PARAMETERS}
        batch = self._batch()
        complete = set() if self._lacks_references else set.intersection(*found.values())
        unread = tuple(
            name
            for kind in found
            if self._by_change(kind) or kind in self._fetcher.unavailable
            for name in _signals_in(kind)
        )
        if len(unread) < len(SIGNALS):
            whole = {name: self._since[name] for name in complete}
            batch = replace(batch, complete_since=whole, unread_signals=unread)
        self._apply(Pulled(batch, self._patients, found["Observation"], complete))
        return complete

    def _by_change(self, kind: str) -> bool:
        return bool(self._pulled_at) and kind in self._fetcher.profile.last_updated

    def _window(self, kind: str, patients: Iterable[str]) -> Parameters:
        if self._by_change(kind):
            return self._fetcher.since(min(self._pulled_at[name] for name in patients))
        return {TIME_PARAMETERS[kind]: "ge" + to_iso(min(self._since[name] for name in patients))}

    def _find(self, kind: str, at_once: bool) -> set[str]:
        fetcher, patients = self._fetcher, self._patients
        if at_once and fetcher.sees_all_changes(kind):
            whole = fetcher.search(self._take, kind, self._window(kind, patients))
            return set(patients) if whole else set()
        return fetcher.by_patient(self._reader, kind, patients, partial(self._window, kind))

    def _take(self, page: bytes) -> None:
        """After a long outage the changes may not fit in memory at once."""
        self._pending += self._reader.add_json(page)
        if self._pending >= _RESOURCES_PER_BATCH:
            self._apply(Pulled(self._batch(), self._patients, set(), set()))
            self._reader, self._pending = Reader(self._fetcher.site), 0

    def _batch(self) -> Batch:
        """With the Medications and Specimens without which some values cannot be read."""
        problems = len(self._fetcher.problems)
        asked: dict[str, set[str]] = defaultdict(set)
        for _ in range(_DEEPEST_MIXTURE):
            for kind, names in self._reader.wanted().items():
                self._fetcher.by_id(self._reader, kind, names - asked[kind])
                asked[kind] |= names
        self._lacks_references |= len(self._fetcher.problems) > problems
        batch = self._reader.batch()
        return replace(batch, unsure=_perhaps_misread(batch)) if self._lacks_references else batch


def _signals_in(kind: str) -> list[str]:
    return [name for name in SIGNALS if (name in INFUSIONS) != (kind == "Observation")]


def _perhaps_misread(batch: Batch) -> Ints:
    """The records that a missing Medication or Specimen may have left unread or misread."""
    values, versions = batch.measurements, batch.versions
    gases = [signal.id for signal in SIGNALS.values() if signal.if_arterial]
    understood = np.isin(versions.record, values.record[~np.isin(values.signal, gases)])
    records: Ints = versions.record[~understood & (versions.state != WITHDRAWN)]
    return records
