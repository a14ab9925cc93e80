"""Merges pulled measurements into the stored ones, and says what really changed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from sepsi.clinical.arrays import Bools, Ints, look_up, run_starts
from sepsi.clinical.hours import LOOK_BACK
from sepsi.clinical.measurements import HOUR, Flag, Measurements
from sepsi.fhir.deliveries import MAYBE_SEEN, REVISED, Delivered
from sepsi.store.database import Connection
from sepsi.store.measurements import EVERY_DAY, day_of, load_days, row_keys, save_days

_NEVER = 2**62
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_SIEVE_BITS = 22


@dataclass(frozen=True)
class Change:
    added: Measurements
    removed: Measurements
    doubted: set[int]  # patients with values that the server no longer lists


@dataclass(frozen=True)
class Pulled:
    measurements: Measurements
    delivered: Delivered
    # For some patients, the clinical time from which this pull holds all that the server has.
    complete_since: Mapping[int, int]
    unread_signals: list[int]  # those that the pull cannot speak for
    unsure: Ints | None = None  # records that must not replace what is stored of them


def days_to_load(pulled: Pulled, patients: list[int], now: float) -> dict[int, int]:
    """For each patient, the first day in which an earlier version of something pulled may lie."""
    incoming, delivered = pulled.measurements, pulled.delivered
    recent = day_of(int(now) - LOOK_BACK * HOUR)
    keys = np.array(patients, np.int64)
    index = {key: at for at, key in enumerate(patients)}
    first = np.full(len(keys) + 1, _NEVER)  # the last entry collects other people's
    if (delivered.state >= REVISED).any():
        first[:] = recent  # a revised record may have been moved from anyone
    np.minimum.at(first, look_up(index, incoming.patient, -1), day_of(incoming.end))
    owner = look_up(index, delivered.patient, -1)
    np.minimum.at(first, owner[delivered.state == MAYBE_SEEN], recent)
    first[owner[delivered.state >= REVISED]] = EVERY_DAY
    for key, since in pulled.complete_since.items():
        first[index[key]] = min(first[index[key]], day_of(since))
    return {key: day for key, day in zip(patients, first.tolist(), strict=False) if day != _NEVER}


def ingest(connection: Connection, source: str, pulled: Pulled, since: Mapping[int, int]) -> Change:
    """Apply a pull to the patients in `since`, from `days_to_load`. It can be repeated."""
    stored = load_days(connection, source, since)
    incoming = pulled.measurements[_among(pulled.measurements.patient, np.array(list(since)))]
    replaced = _among(stored.record, pulled.delivered.record)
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
    added = incoming[~_among(new_prints, old_prints)]
    removed = old[~_among(old_prints, new_prints)]

    reflagged = stored[unlisted | (replaced & was_doubted)]
    touched = Measurements.join([added, removed, reflagged])
    if len(touched):
        dirty = row_keys(touched)
        flags = stored.flags | unlisted * np.uint8(Flag.UNCONFIRMED)
        staying = replace(stored, flags=flags)[~outgoing & _among(row_keys(stored), dirty)]
        content = Measurements.join([staying, incoming[_among(row_keys(incoming), dirty)]])
        save_days(connection, source, touched, content)
    return Change(added, removed, set(stored.patient[unlisted & ~was_doubted].tolist()))


def _among(keys: Ints, wanted: Ints) -> Bools:
    """`np.isin` for random keys of which few match: a sieve spares most of the sorting."""
    runs = run_starts(keys)
    distinct, mask = keys[runs], (1 << _SIEVE_BITS) - 1
    sieve = np.zeros(mask + 1, dtype=bool)
    sieve[wanted & mask] = True
    found: Bools = sieve[distinct & mask]
    if found.any():
        wanted, candidates = np.sort(wanted), distinct[found]
        at = np.minimum(np.searchsorted(wanted, candidates), len(wanted) - 1)
        found[found] = wanted[at] == candidates
    return np.repeat(found, np.diff(runs, append=len(keys)))


def _fingerprints(measurements: Measurements) -> Ints:
    flags = measurements.flags & ~np.uint8(Flag.UNCONFIRMED)
    prints = np.zeros(len(measurements), np.uint64)
    for column in replace(measurements, flags=flags).columns():
        bits = column.view(np.uint64) if column.dtype.kind == "f" else column.astype(np.uint64)
        prints = (prints ^ bits) * _MIXER
        prints ^= prints >> np.uint64(29)
    return prints
