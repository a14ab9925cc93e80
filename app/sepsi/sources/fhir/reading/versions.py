"""Which resources arrived, usable or not, and which version of each counts."""

from collections.abc import Sequence
from datetime import UTC

import numpy as np

from sepsi.clinical.arrays import Bools, Ints, run_starts
from sepsi.sources.batch import MAYBE_SEEN, NEW, REVISED, WITHDRAWN
from sepsi.sources.fhir.reading.times import moment
from sepsi.sources.fhir.reading.wire import Meta

_STATES = {
    **dict.fromkeys(("amended", "corrected"), REVISED),
    **dict.fromkeys(("entered-in-error", "cancelled", "not-done"), WITHDRAWN),
    "registered": WITHDRAWN,
}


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
    versions = [meta and meta.version_id for meta in metas]
    of = {each: (MAYBE_SEEN, NEW, REVISED)[min(_version_number(each), 2)] for each in {*versions}}
    by_status, by_version = bytes(statuses), bytes(map(of.__getitem__, versions))
    return np.maximum(np.frombuffer(by_status, np.int8), np.frombuffer(by_version, np.int8))


def current_versions(
    records: Ints, patients: Ints, statuses: Sequence[int], metas: Sequence[Meta | None]
) -> Bools:
    """Marks the latest copy of each resource: by recency, then by arrival.

    Files may each number their resources from 1. So where nothing shows the latest copy to be a
    revision, one for another patient is another resource.
    """
    current = np.ones(len(records), dtype=bool)
    starts = run_starts(np.sort(records))
    if len(starts) == len(records):
        return current
    order = np.argsort(records)
    counts = np.diff(starts, append=len(records))
    copies = order[np.repeat(counts > 1, counts)]
    ranked = sorted(copies.tolist(), key=lambda index: (recency(metas[index]), index))
    current[copies] = False
    latest = dict(zip(records[ranked].tolist(), ranked, strict=True))
    own = dict(
        zip(
            zip(records[ranked].tolist(), patients[ranked].tolist(), strict=True),
            ranked,
            strict=True,
        )
    )
    for (record, patient), index in own.items():
        last = latest[record]
        current[index] = index == last or (
            bool(patient and patients[last])
            and statuses[last] == NEW
            and recency(metas[index]) == recency(metas[last])
        )
    return current
