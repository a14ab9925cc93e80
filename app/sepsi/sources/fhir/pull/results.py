"""Reads the Observations and doses of monitored patients, and hands them over in batches."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from sepsi.clinical.arrays import Ints
from sepsi.clinical.record.facts import Records
from sepsi.clinical.record.measurements import DAY, HOUR
from sepsi.clinical.signals import INFUSIONS, SIGNALS
from sepsi.runtime.clock import to_iso
from sepsi.runtime.parallel import batches
from sepsi.sources.batch import WITHDRAWN, Batch
from sepsi.sources.fhir.pull.fetcher import Fetcher
from sepsi.sources.fhir.pull.reader import PullReader, resource_of, result_id
from sepsi.sources.fhir.pull.searches import TIME_PARAMETERS, Parameters
from sepsi.sources.fhir.pull.strays import Strays, late_reports
from sepsi.sources.source import Apply, Pulled

LATE_RESULTS = DAY  # how far back a server without _lastUpdated is searched on every cycle
_FAR_BEHIND = 2 * HOUR
_DEEPEST_MIXTURE = 3  # a syringe, its ampoule, and what that holds
_PATIENTS_PER_BATCH = 200
_RESOURCES_PER_BATCH = 250_000


Searches = Callable[[list[str]], Iterable[Parameters]]  # for a group of patients
NewReader = Callable[[], PullReader]


def pull_changes(
    fetcher: Fetcher, new_reader: NewReader, pulled_at: Mapping[str, int], apply: Apply
) -> None:
    since = {name: time - LATE_RESULTS for name, time in pulled_at.items()}
    search = partial(_Search, fetcher, new_reader, since, pulled_at, apply)
    # Those who have waited longest go first, so that running out of time starves nobody.
    waiting = sorted(pulled_at, key=lambda name: (pulled_at[name], name))
    if waiting and fetcher.sees_all_changes("Observation"):
        # A few who are behind must not widen the search for everyone.
        usual = pulled_at[waiting[len(waiting) // 2]] - _FAR_BEHIND
        complete = search([name for name in waiting if pulled_at[name] >= usual]).run(at_once=True)
        # One patient's record can break a search for all, so the others get their own.
        waiting = [name for name in waiting if name not in complete]
    by_stamp = "Observation" in fetcher.profile.last_updated
    for patients in batches(waiting, _PATIENTS_PER_BATCH):
        search(patients).run(also=None if by_stamp else partial(late_reports, fetcher, pulled_at))


def pull_history(
    fetcher: Fetcher, new_reader: NewReader, since: Mapping[str, int], known: Records, apply: Apply
) -> None:
    strays = Strays(fetcher, known, since).searches if since else None
    for patients in batches(since, _PATIENTS_PER_BATCH):
        _Search(fetcher, new_reader, since, {}, apply, patients).run(also=strays)


def verify_results(
    fetcher: Fetcher, new_reader: NewReader, ids: Mapping[str, Collection[str]], apply: Apply
) -> None:
    for patients in batches(ids, _PATIENTS_PER_BATCH):
        results = sorted({each for name in patients for each in ids[name]})
        _Search(fetcher, new_reader, {}, {}, apply, patients).read(results)


class _Search:
    """For what changed after `pulled_at` where the server can tell, or else for all `since`."""

    def __init__(
        self,
        fetcher: Fetcher,
        new_reader: NewReader,
        since: Mapping[str, int],
        pulled_at: Mapping[str, int],
        apply: Apply,
        patients: list[str],
    ) -> None:
        self._fetcher, self._patients, self._apply = fetcher, patients, apply
        self._since, self._pulled_at = since, pulled_at
        self._new_reader, self._reader, self._pending = new_reader, new_reader(), 0
        self._lacks_references = False

    def run(self, at_once: bool = False, also: Searches | None = None) -> set[str]:
        """Returns the patients who were read completely."""
        found = {kind: self._find(kind, at_once) for kind in TIME_PARAMETERS}
        complete = set.intersection(*found.values())
        if also:
            complete = self._fetcher.for_patients(
                self._reader, "Observation", sorted(complete), also, may_be_refused=True
            )
        batch = self._batch()
        if self._lacks_references:
            complete = set()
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

    def read(self, results: list[str]) -> None:
        """Each as it now stands, and as deleted only if the server says so of that very id."""
        fetcher, deleted = self._fetcher, list[str]()
        for kind in TIME_PARAMETERS.keys() - fetcher.unavailable.keys():
            names = [name for each, name in map(resource_of, results) if each == kind]
            if fetcher.sees_all_changes(kind) and kind in fetcher.offered:
                names = fetcher.uncounted(kind, names)  # any edit has come as a change
            deleted += (result_id(kind, name) for name in fetcher.by_id(self._reader, kind, names))
        batch = replace(self._batch(), deleted=deleted, rejected=Counter())
        self._apply(Pulled(batch, self._patients, set(), set()))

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
            self._reader, self._pending = self._new_reader(), 0

    def _batch(self) -> Batch:
        """With the Medications and Specimens without which some values cannot be read."""
        problems = len(self._fetcher.problems)
        asked: dict[str, set[str]] = defaultdict(set)
        for _ in range(_DEEPEST_MIXTURE):
            for kind, names in self._reader.wanted().items():
                self._fetcher.by_id(self._reader, kind, names - asked[kind])
                asked[kind] |= names
        self._lacks_references |= len(self._fetcher.problems) > problems
        batch = replace(self._reader.batch(), result_ids=self._reader.result_ids())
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
