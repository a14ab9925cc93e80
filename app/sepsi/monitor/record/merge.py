"""Merges new measurements into the stored ones, and says what really changed."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from sepsi.clinical.arrays import Ints, integers, look_up
from sepsi.clinical.hours import LOOK_BACK
from sepsi.clinical.key_set import KeySet
from sepsi.clinical.record.directory import Directory
from sepsi.clinical.record.measurements import HOUR, Flag, Measurements, key_of, keys_of
from sepsi.clinical.signals import SIGNALS
from sepsi.sources.batch import MAYBE_SEEN, REVISED, Batch
from sepsi.store.record.measurements import ALL_TIME, Revision, revise

_NEVER = 2**62
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Change:
    added: Measurements
    removed: Measurements
    listed: Measurements  # all that arrived, changed or not
    unlisted: Measurements  # stored values that the source did not list, which proves nothing
    revision: Revision | None  # what is to be written, if anything


class Merge:
    """One batch's measurements, under the ids by which patients and contacts are stored."""

    def __init__(self, batch: Batch, directory: Directory) -> None:
        self._incoming = directory.resolve(batch.measurements)
        self._versions = replace(
            batch.versions, patient=directory.patient_keys(batch.versions.patient)
        )
        self._records = KeySet(np.append(batch.versions.record, keys_of(batch.deleted)))
        self._unsure = batch.unsure
        self._complete_since = {key_of(name): at for name, at in batch.complete_since.items()}
        self._unread = [SIGNALS[name].id for name in batch.unread_signals]

    def times_to_load(self, patients: list[int], now: float) -> dict[int, int]:
        """For each patient, the first time at which an earlier version of a value may lie."""
        incoming, versions = self._incoming, self._versions
        recent = int(now) - LOOK_BACK * HOUR
        index = {key: at for at, key in enumerate(patients)}
        first = np.full(len(patients) + 1, _NEVER)  # the last entry collects other people's
        if (versions.state >= REVISED).any():
            first[:] = recent  # a revised record may have been moved from anyone
        np.minimum.at(first, look_up(index, incoming.patient, -1), incoming.end)
        owner = look_up(index, versions.patient, -1)
        np.minimum.at(first, owner[versions.state == MAYBE_SEEN], recent)
        first[owner[versions.state >= REVISED]] = ALL_TIME
        for key, since in self._complete_since.items():
            first[index[key]] = min(first[index[key]], since)
        return {key: at for key, at in zip(patients, first.tolist(), strict=False) if at != _NEVER}

    def compare(self, patients: Iterable[int], stored: Measurements) -> Change:
        """With what is stored of some patients, loaded as `times_to_load` says."""
        incoming = self._incoming[KeySet(integers(patients)).holds(self._incoming.patient)]
        replaced = self._records.holds(stored.record)
        if self._unsure is not None:
            spared = np.isin(stored.record, self._unsure)
            incoming = incoming[~np.isin(incoming.record, stored.record[spared])]
            replaced &= ~spared
        unlisted = np.zeros(len(stored), dtype=bool)
        if self._complete_since:
            unlisted = (
                ~replaced
                & (stored.end > look_up(self._complete_since, stored.patient, _NEVER))
                & ~np.isin(stored.signal, self._unread)
            )
        old = stored[replaced]
        old_prints, new_prints = _fingerprints(old), _fingerprints(incoming)
        added = incoming[~KeySet(old_prints).holds(new_prints)]
        removed = old[~KeySet(new_prints).holds(old_prints)]
        touched = Measurements.join([added, removed])
        revision = revise(stored, ~replaced, incoming, touched) if len(touched) else None
        return Change(added, removed, incoming, stored[unlisted], revision)


def _fingerprints(measurements: Measurements) -> Ints:
    flags = measurements.flags & ~np.uint8(Flag.UNCONFIRMED)
    prints = np.zeros(len(measurements), np.uint64)
    for column in replace(measurements, flags=flags).columns():
        bits = column.view(np.uint64) if column.dtype.kind == "f" else column.astype(np.uint64)
        prints = (prints ^ bits) * _MIXER
        prints ^= prints >> np.uint64(29)
    return prints
