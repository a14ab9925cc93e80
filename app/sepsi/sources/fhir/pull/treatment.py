"""Reads orders, specimens, procedures and reports. Doses come with the results.

No score needs these, and many clients are not granted them. So each type has a fetcher of its own,
and a type that fails in any way is only noted as unread.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice

from sepsi.clinical.record.facts import Event
from sepsi.runtime.clock import to_iso
from sepsi.runtime.parallel import batches
from sepsi.sources.batch import Batch
from sepsi.sources.fhir.pull.fetcher import Fetcher
from sepsi.sources.fhir.pull.reader import PullReader
from sepsi.sources.fhir.pull.searches import TIME_PARAMETERS, Parameters
from sepsi.sources.fhir.reading.reader import Reader
from sepsi.sources.source import TreatmentQuery

# With the parameter that searches each by its clinical time.
TREATMENT = {
    "ServiceRequest": "authored",
    "MedicationRequest": "authoredon",
    "DiagnosticReport": "date",
    "Specimen": "collected",
    "Procedure": "date",
}
CULTURES = {"ServiceRequest", "DiagnosticReport", "Specimen"}  # any may be the first to show one

# A feed beside the server may add events, of which the server knows nothing.
_EVENTS = {*TREATMENT, *TIME_PARAMETERS}
_QUIETENING = "ServiceRequest"  # holds comfort-care orders
_SECONDS_BEFORE_ALERTS, _SECONDS = 15, 5 * 60  # for one type
_PATIENTS_TRIED = 2  # before everyone is asked for, in case the type is not offered
_PATIENTS_PER_BATCH = 200


@dataclass
class TreatmentPull:
    """One session's. Asked again, it reads only what it has not yet read."""

    new_fetcher: Callable[[float], Fetcher]  # with its seconds
    new_reader: Callable[[Fetcher], PullReader]
    position: Callable[[], int]
    undated: set[str]  # types that this server does not search by time; outlasts the session
    _asked: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    _failed: set[str] = field(default_factory=set)

    def read(self, query: TreatmentQuery, apply: Callable[[Batch], None]) -> None:
        for kind in [_QUIETENING] if query.before_alerts else TREATMENT:
            known = kind in query.read_to
            # A type that is not offered is tried once a cycle.
            if kind in self._failed or not query.since or not (known or query.full):
                continue
            fetcher = self.new_fetcher(_SECONDS_BEFORE_ALERTS if query.before_alerts else _SECONDS)
            if query.before_alerts and not known and len(query.since) > _PATIENTS_PER_BATCH:
                continue
            if self._read_type(fetcher, kind, query, apply):
                query.unread.discard(kind)
            elif not query.before_alerts:  # there, it may only have run out of time
                query.unread.add(kind)
                self._failed.add(kind)

    def _read_type(
        self, fetcher: Fetcher, kind: str, query: TreatmentQuery, apply: Callable[[Batch], None]
    ) -> bool:
        position, first_time = self.position(), kind not in self._asked
        wanted = set(query.since) if kind not in query.read_to else set(query.whole)
        if not fetcher.sees_all_changes(kind):
            wanted |= query.watched
        elif kind in query.read_to and first_time:
            reader, changes = self.new_reader(fetcher), fetcher.since(query.read_to[kind])
            if not fetcher.search(reader.add_json, kind, changes) or kind not in fetcher.offered:
                if not query.before_alerts:  # whoever comes meanwhile is missed
                    del query.read_to[kind]
                return False
            apply(_batch(fetcher, reader))
        asked = self._asked[kind]
        # Those who are watched go first, in case time runs out.
        patients = sorted(wanted - asked, key=lambda name: (name not in query.watched, name))
        since = {name: query.since[name] for name in patients}
        is_proven = kind in query.read_to and kind not in query.unread
        if not is_proven and since and not is_offered(fetcher, kind, since, self.undated):
            query.read_to.pop(kind, None)
            return False
        for some in batches(patients, _PATIENTS_PER_BATCH):
            reader = self.new_reader(fetcher)
            asked |= _search(
                fetcher, reader, kind, {name: since[name] for name in some}, self.undated
            )
            apply(_batch(fetcher, reader))
        missed = set(patients) - asked
        if missed and query.before_alerts and kind not in query.read_to:
            return False  # the rest of everyone follows after the alerts
        if first_time or kind not in query.read_to:
            query.read_to[kind] = position
        # One record that cannot be read is left to its next re-read, unless it is watched.
        return not (
            fetcher.unavailable[kind] or missed & query.watched or 2 * len(missed) > len(since) > 1
        )

    def verify(self, events: Iterable[str], unread: Collection[str]) -> Batch:
        """Each as it now stands, and as deleted only if the server says so of that very id."""
        by_kind = defaultdict(list)
        for kind, _, name in (each.partition("/") for each in events):
            by_kind[kind].append(name)
        deleted, found = [], Batch()
        for kind in (by_kind.keys() & _EVENTS) - {*unread}:
            fetcher = self.new_fetcher(_SECONDS)
            fetcher.offered.add(kind)  # so that a refusal is not taken for a deletion
            names, reader = by_kind[kind], self.new_reader(fetcher)
            if fetcher.sees_all_changes(kind):
                names = fetcher.uncounted(kind, names)  # any edit has come as a change
            deleted += [f"{kind}/{name}" for name in fetcher.by_id(reader, kind, names)]
            found.records.add(_batch(fetcher, reader).records.all())
        return Batch(found.records, deleted=deleted)


def is_offered(fetcher: Fetcher, kind: str, since: Mapping[str, int], undated: set[str]) -> bool:
    """A type that can be searched by patient, but not by time, is added to `undated`."""
    some, reader = dict(islice(since.items(), _PATIENTS_TRIED)), Reader(fetcher.site, fetcher.zone)
    _search(fetcher, reader, kind, some, undated)
    if fetcher.unavailable[kind] and kind not in {*fetcher.offered, *undated}:
        fetcher.by_patient(reader, kind, list(some)[:1])
        if kind in fetcher.offered:
            undated.add(kind)
            del fetcher.unavailable[kind]
    return kind in fetcher.offered


def _search(
    fetcher: Fetcher, reader: Reader, kind: str, since: Mapping[str, int], undated: set[str]
) -> set[str]:
    def window(patients: list[str]) -> Parameters:
        earliest = min(map(since.__getitem__, patients))
        return {} if kind in undated else {TREATMENT[kind]: "ge" + to_iso(earliest)}

    return fetcher.by_patient(reader, kind, since, window)


def _batch(fetcher: Fetcher, reader: PullReader) -> Batch:
    """With the Medications and Specimens that say what was ordered and sampled."""
    medications = reader.wanted()["Medication"]
    if fetcher.profile.per_patient:  # a request each, which a name in the reference saves
        medications -= reader.named_medications
    fetcher.by_id(reader, "Medication", medications)
    fetcher.by_id(reader, "Specimen", _specimens_of(reader.records.events.values()))
    return Batch(reader.batch().records)


def _specimens_of(events: Iterable[Event]) -> set[str]:
    return {e.based_on.partition("/")[2] for e in events if e.kind == "culture" and e.based_on}
