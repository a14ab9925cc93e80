"""Which resources arrived, usable or not, and which version of each counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC

import numpy as np

from sepsi.clinical.arrays import Bools, Ints, run_starts
from sepsi.sources.fhir.reading.decoding import Memo
from sepsi.sources.fhir.reading.times import moment
from sepsi.sources.fhir.reading.wire import Meta

NEW, MAYBE_SEEN, REVISED, WITHDRAWN = range(4)  # how a resource relates to what came before

_STATES = {
    **dict.fromkeys(("amended", "corrected"), REVISED),
    **dict.fromkeys(("entered-in-error", "cancelled", "not-done"), WITHDRAWN),
    "registered": WITHDRAWN,
}


@dataclass(frozen=True)
class Versions:
    """One entry per resource. Whatever is stored under these keys is now out of date."""

    record: Ints
    patient: Ints
    state: Ints


def state_of_status(status: str | None) -> int:
    return _STATES.get((status or "").strip().lower(), NEW)


def _version_number(version: str | None) -> int:
    """0 when the server does not count versions."""
    return int(version) if version and version.isdecimal() and len(version) < 19 else 0


def recency(meta: Meta | None) -> tuple[int, int]:
    """The version number comes first, since a drifting clock can backdate an update."""
    meta = meta or Meta()
    return _version_number(meta.version_id), moment(meta.last_updated, UTC) or 0


def states(statuses: Sequence[int], metas: Sequence[Meta | None]) -> Ints:
    by_version = Memo[str | None, int](
        lambda version: (MAYBE_SEEN, NEW, REVISED)[min(_version_number(version), 2)]
    )
    versions = [by_version[meta and meta.version_id] for meta in metas]
    return np.maximum(np.array(statuses, np.int8), np.array(versions, np.int8))


def current_versions(records: Ints, metas: Sequence[Meta | None]) -> Bools:
    """Marks the latest copy of each resource: by recency, then by arrival."""
    current = np.ones(len(records), dtype=bool)
    order = np.argsort(records)
    starts = run_starts(records[order])
    if len(starts) == len(records):
        return current
    counts = np.diff(starts, append=len(records))
    copies = order[np.repeat(counts > 1, counts)]
    ranked = sorted(copies.tolist(), key=lambda index: (recency(metas[index]), index))
    current[copies] = False
    current[list(dict(zip(records[ranked].tolist(), ranked, strict=True)).values())] = True
    return current
