"""What every source yields: facts in our own words, and how far they can be relied on."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from time import time

import numpy as np

from sepsi.clinical.arrays import Ints
from sepsi.clinical.infection.care import NO_SOURCES, Sources
from sepsi.clinical.record.facts import Record, Records
from sepsi.clinical.record.measurements import Measurements
from sepsi.clinical.stays.cohort import Cohort, build_cohort
from sepsi.clinical.stays.updates import updated
from sepsi.site import Site

NEW, MAYBE_SEEN, REVISED, WITHDRAWN = range(4)  # how a result relates to what came before


def _no_keys() -> Ints:
    return np.empty(0, np.int64)


@dataclass(frozen=True)
class Versions:
    """One entry per result that arrived, usable or not: it outdates what is stored of it."""

    record: Ints = field(default_factory=_no_keys)
    patient: Ints = field(default_factory=_no_keys)
    state: Ints = field(default_factory=_no_keys)

    def __add__(self, other: "Versions") -> "Versions":
        return Versions(
            np.append(self.record, other.record),
            np.append(self.patient, other.patient),
            np.append(self.state, other.state),
        )


@dataclass(frozen=True)
class Batch:
    """Facts name patients and contacts as their source does, by an id or by an alias."""

    records: Records = field(default_factory=Records)
    measurements: Measurements = field(default_factory=partial(Measurements.join, []))
    versions: Versions = field(default_factory=Versions)
    rejected: Counter[str] = field(default_factory=Counter)  # what was not used, by reason
    withdrawn: Sequence[Record] = ()  # known facts that the source no longer has
    notes: Sequence[str] = ()  # for whoever gave the files: which parts of them were not read
    # Of a source that can be asked about a result later: the ids whose keys the measurements
    # bear, and those that it has said are deleted.
    result_ids: Sequence[str] = ()
    deleted: Sequence[str] = ()

    # For some patients, the clinical time from which these are all the source's measurements,
    # so that a stored one which is not among them is worth asking about.
    complete_since: Mapping[str, int] = field(default_factory=dict)
    unread_signals: tuple[str, ...] = ()  # those for which that does not hold
    unsure: Ints | None = None  # keys of results that must not replace what is stored of them
    sources: Sources = NO_SOURCES  # what the whole history holds, of which this may be a part

    @classmethod
    def join(cls, parts: Iterable["Batch"]) -> "Batch":
        """The whole of a history that came in parts."""
        records, values, rejected, notes = Records(), [], Counter[str](), list[str]()
        for part in parts:
            records.add(part.records.all())
            values.append(part.measurements)
            rejected += part.rejected
            notes += part.notes
        return cls(records, Measurements.join(values), rejected=rejected, notes=notes)

    def onto(self, known: Records, now: int) -> Records:
        """The record as it stands once this batch is added to what was known."""
        return updated(known, self.records, self.withdrawn, now)

    def cohort(self, site: Site, now: float | None = None, for_scoring: bool = True) -> Cohort:
        """The stays, if this batch is all that there is to know."""
        now = time() if now is None else now
        cohort = build_cohort(
            self.records, self.measurements, self.rejected, site, now, for_scoring
        )
        return replace(cohort, notes=tuple(self.notes), sources=self.sources)


def listed(names: Collection[str], most: int = 10) -> str:
    """Names from outside, safe to print in a note."""
    shown = ("".join(filter(str.isprintable, name))[:80] for name in islice(names, most))
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(name or "(no name)" for name in shown) + more
