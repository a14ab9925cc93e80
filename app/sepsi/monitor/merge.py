"""Merges pulled measurements into the stored ones, and says what really changed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sepsi.clinical.arrays import Bools, Ints, look_up, run_starts
from sepsi.clinical.hours import LOOK_BACK
from sepsi.clinical.record.measurements import HOUR, Flag, Measurements
from sepsi.sources.batch import MAYBE_SEEN, REVISED, Versions
from sepsi.store.database import Connection
from sepsi.store.measurements import EVERY_DAY, day_of, load_days, row_keys, save_days

_NEVER = 2**62
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Change:
    added: Measurements
    removed: Measurements
    doubted: set[int]  # patients with values that the server no longer lists


@dataclass(frozen=True)
class Pulled:
    measurements: Measurements
    versions: Versions
    # For some patients, the clinical time from which this pull holds all that the server has.
    complete_since: Mapping[int, int]
    unread_signals: list[int]  # those that the pull cannot speak for
    unsure: Ints | None = None  # records that must not replace what is stored of them

    @cached_property
    def records(self) -> "_KeySet":
        return _KeySet(self.versions.record)


def days_to_load(pulled: Pulled, patients: list[int], now: float) -> dict[int, int]:
    """For each patient, the first day in which an earlier version of something pulled may lie."""
    incoming, versions = pulled.measurements, pulled.versions
    recent = day_of(int(now) - LOOK_BACK * HOUR)
    index = {key: at for at, key in enumerate(patients)}
    first = np.full(len(patients) + 1, _NEVER)  # the last entry collects other people's
    if (versions.state >= REVISED).any():
        first[:] = recent  # a revised record may have been moved from anyone
    np.minimum.at(first, look_up(index, incoming.patient, -1), day_of(incoming.end))
    owner = look_up(index, versions.patient, -1)
    np.minimum.at(first, owner[versions.state == MAYBE_SEEN], recent)
    first[owner[versions.state >= REVISED]] = EVERY_DAY
    for key, since in pulled.complete_since.items():
        first[index[key]] = min(first[index[key]], day_of(since))
    return {key: day for key, day in zip(patients, first.tolist(), strict=False) if day != _NEVER}


def ingest(connection: Connection, source: str, pulled: Pulled, since: Mapping[int, int]) -> Change:
    """Apply a pull to the patients in `since`, from `days_to_load`. It can be repeated."""
    stored = load_days(connection, source, since)
    incoming = pulled.measurements[
        _KeySet(np.array(list(since))).holds(pulled.measurements.patient)
    ]
    replaced = pulled.records.holds(stored.record)
    if pulled.unsure is not None:
        spared = np.isin(stored.record, pulled.unsure)
        incoming = incoming[~np.isin(incoming.record, stored.record[spared])]
        replaced &= ~spared
    unlisted = np.zeros(len(stored), dtype=bool)
    if pulled.complete_since:
        unlisted = (
            ~replaced
            & (stored.end > look_up(dict(pulled.complete_since), stored.patient, _NEVER))
            & (stored.flags & Flag.APPROXIMATE_TIME == 0)  # a search by date cannot find these
            & ~np.isin(stored.signal, pulled.unread_signals)
        )
    # Paging and index lag lose records now and then, so a value goes only when missed twice.
    was_doubted = stored.flags & Flag.UNCONFIRMED != 0
    outgoing = replaced | (unlisted & was_doubted)
    old = stored[outgoing]
    old_prints, new_prints = _fingerprints(old), _fingerprints(incoming)
    added = incoming[~_KeySet(old_prints).holds(new_prints)]
    removed = old[~_KeySet(new_prints).holds(old_prints)]

    reflagged = stored[unlisted | (replaced & was_doubted)]
    touched = Measurements.join([added, removed, reflagged])
    if len(touched):
        dirty = _KeySet(row_keys(touched))
        flags = stored.flags | unlisted * np.uint8(Flag.UNCONFIRMED)
        staying = replace(stored, flags=flags)[~outgoing & dirty.holds(row_keys(stored))]
        content = Measurements.join([staying, incoming[dirty.holds(row_keys(incoming))]])
        save_days(connection, source, touched, content)
    return Change(added, removed, set(stored.patient[unlisted & ~was_doubted].tolist()))


class _KeySet:
    """`np.isin` for random keys of which few match: a sieve spares most of the searching."""

    def __init__(self, keys: Ints) -> None:
        self._keys = np.sort(keys)
        self._mask = (1 << (32 * len(keys)).bit_length()) - 1
        self._sieve = np.zeros(self._mask + 1, dtype=bool)
        self._sieve[keys & self._mask] = True

    def holds(self, keys: Ints) -> Bools:
        runs = run_starts(keys)
        distinct = keys[runs]
        found: Bools = self._sieve[distinct & self._mask]
        candidates = distinct[found]
        at = np.minimum(np.searchsorted(self._keys, candidates), len(self._keys) - 1)
        found[found] = self._keys[at] == candidates
        return np.repeat(found, np.diff(runs, append=len(keys)))


def _fingerprints(measurements: Measurements) -> Ints:
    flags = measurements.flags & ~np.uint8(Flag.UNCONFIRMED)
    prints = np.zeros(len(measurements), np.uint64)
    for column in replace(measurements, flags=flags).columns():
        bits = column.view(np.uint64) if column.dtype.kind == "f" else column.astype(np.uint64)
        prints = (prints ^ bits) * _MIXER
        prints ^= prints >> np.uint64(29)
    return prints
