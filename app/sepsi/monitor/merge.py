"""Merges pulled measurements into the stored ones, and says what really changed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sepsi.clinical.arrays import Ints, look_up
from sepsi.clinical.hours import LOOK_BACK
from sepsi.clinical.key_set import KeySet
from sepsi.clinical.record.measurements import HOUR, Flag, Measurements
from sepsi.sources.batch import MAYBE_SEEN, REVISED, Versions
from sepsi.store.database import Connection
from sepsi.store.measurements import ALL_TIME, load_measurements, update_measurements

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
    def records(self) -> KeySet:
        return KeySet(self.versions.record)


def times_to_load(pulled: Pulled, patients: list[int], now: float) -> dict[int, int]:
    """For each patient, the first time at which an earlier version of something pulled may lie."""
    incoming, versions = pulled.measurements, pulled.versions
    recent = int(now) - LOOK_BACK * HOUR
    index = {key: at for at, key in enumerate(patients)}
    first = np.full(len(patients) + 1, _NEVER)  # the last entry collects other people's
    if (versions.state >= REVISED).any():
        first[:] = recent  # a revised record may have been moved from anyone
    np.minimum.at(first, look_up(index, incoming.patient, -1), incoming.end)
    owner = look_up(index, versions.patient, -1)
    np.minimum.at(first, owner[versions.state == MAYBE_SEEN], recent)
    first[owner[versions.state >= REVISED]] = ALL_TIME
    for key, since in pulled.complete_since.items():
        first[index[key]] = min(first[index[key]], since)
    return {key: at for key, at in zip(patients, first.tolist(), strict=False) if at != _NEVER}


def ingest(connection: Connection, source: str, pulled: Pulled, since: Mapping[int, int]) -> Change:
    """Apply a pull to the patients in `since`, from `times_to_load`. It can be repeated."""
    stored = load_measurements(connection, source, since)
    incoming = pulled.measurements[KeySet(np.array(list(since))).holds(pulled.measurements.patient)]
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
    added = incoming[~KeySet(old_prints).holds(new_prints)]
    removed = old[~KeySet(new_prints).holds(old_prints)]

    reflagged = stored[unlisted | (replaced & was_doubted)]
    touched = Measurements.join([added, removed, reflagged])
    if len(touched):
        marked = replace(stored, flags=stored.flags | unlisted * np.uint8(Flag.UNCONFIRMED))
        update_measurements(connection, source, marked, ~outgoing, incoming, touched)
    return Change(added, removed, set(stored.patient[unlisted & ~was_doubted].tolist()))


def _fingerprints(measurements: Measurements) -> Ints:
    flags = measurements.flags & ~np.uint8(Flag.UNCONFIRMED)
    prints = np.zeros(len(measurements), np.uint64)
    for column in replace(measurements, flags=flags).columns():
        bits = column.view(np.uint64) if column.dtype.kind == "f" else column.astype(np.uint64)
        prints = (prints ^ bits) * _MIXER
        prints ^= prints >> np.uint64(29)
    return prints
