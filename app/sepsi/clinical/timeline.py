"""A batch of stays on one hourly axis.

Each stay has a run of rows, one an hour, after one extra row that stands for everything earlier.
A signal keeps only the rows in which it was measured, so the cost follows the amount of data and
not the number of signals times the number of hours.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sepsi.clinical.arrays import Floats, Ints, run_starts
from sepsi.clinical.derived import DERIVATIONS
from sepsi.clinical.infusions import hourly_doses, is_stop, running
from sepsi.clinical.record.measurements import DECIMALS, HOUR, Flag, Measurements, hour_of, key_of
from sepsi.clinical.samples import Samples
from sepsi.clinical.signals import SIGNALS
from sepsi.clinical.stays.periods import StayPeriods
from sepsi.clinical.stays.stay import Stay

_NEVER = np.iinfo(np.int64).min  # the last time usable for what belongs to no stay
_CARRIED = np.uint8(Flag.CARRIED)


@dataclass(frozen=True)
class Series:
    """A signal's last value in each row that has one. Entry 0 means "missing"."""

    row: Ints
    time: Floats
    value: Floats  # ends with one more missing entry, for reductions up to the last
    flags: Ints
    upto: Ints  # for every row of the timeline, the latest entry at or before it

    @cached_property
    def running_total(self) -> Ints:
        """In units of the last decimal, so that a difference is exact whatever came before."""
        return np.append(0, np.rint(self.value[1:-1] * 10**DECIMALS).astype(np.int64)).cumsum()


class Timeline:
    def __init__(
        self,
        stays: Sequence[Stay],
        measurements: Measurements,
        owner: Ints,
        first_hour: Ints,
        last_hour: Ints,
    ) -> None:
        """`owner` is each measurement's stay, from `assign`; the hours bound each stay's rows."""
        self.stays = stays
        self.first_hour, self.last_hour = first_hour, last_hour
        sizes = last_hour - first_hour + 2
        self.earlier_row: Ints = np.cumsum(sizes) - sizes
        self._row_of_hour_zero = self.earlier_row + 1 - first_hour
        self._size = int(sizes.sum())
        self.periods = StayPeriods(stays)
        usable = measurements.time <= np.append(last_hour * HOUR, _NEVER).take(owner)
        signal = measurements.signal * usable
        self._bounds = np.cumsum(np.bincount(signal, minlength=256))
        order = np.argsort(signal, kind="stable")[self._bounds[0] :]
        self._bounds -= self._bounds[0]
        # A column at a time, which then stays in the cache for all signals.
        given = (
            owner,
            measurements.time,
            measurements.value,
            measurements.flags,
            measurements.span,
        )
        columns: list[Any] = [column.take(order) for column in given]
        self._by_signal = Samples(*columns)
        self._samples: dict[str, Samples] = {}
        self._series: dict[str, Series] = {}

    @cached_property
    def admission_hour(self) -> Ints:
        return np.array([hour_of(stay.start) for stay in self.stays], np.int64)

    def row_of(self, stay: Ints, hour: Ints) -> Ints:
        row: Ints = self._row_of_hour_zero.take(stay) + hour
        return np.maximum(row, self.earlier_row.take(stay), out=row)

    def samples(self, name: str) -> Samples:
        """A signal at the data's own sampling rate, derived values included."""
        if name not in self._samples:
            self._samples[name] = self._gather(name)
        return self._samples[name]

    def series(self, name: str) -> Series:
        if name not in self._series:
            samples = self.samples(name)
            self._series[name] = self._binned(samples) if len(samples) else self._empty
        return self._series[name]

    def worst_series(self, name: str) -> Series:
        """As `series`, with each row's worst value in place of its last."""
        series, samples = self.series(name), self.samples(name)
        if len(series.row) - 1 == len(samples):
            return series
        pick = np.maximum if SIGNALS[name].worse == "high" else np.minimum
        starts = run_starts(self.row_of(samples.stay, hour_of(samples.time)))
        return replace(series, value=_padded(pick.reduceat(samples.value, starts)))

    def carried(self, hour: Ints) -> tuple[Ints, Measurements]:
        """The values that each stay carries past an hour, with their stays' indexes.

        With these, the measurements up to that hour are no longer needed.
        """
        rows = self.row_of(np.arange(len(self.stays)), np.minimum(hour, self.last_hour))
        patient = np.array([key_of(stay.patient) for stay in self.stays], np.int64)
        encounter = np.array([key_of(stay.id) for stay in self.stays], np.int64)
        owners, parts = [], []
        for name, signal in SIGNALS.items():
            if signal.kind == "volume":
                continue
            # Of an infusion only the last stop matters: it ends an entry that is still in progress.
            series = self.series(name) if signal.kind == "level" else self._stops(name)
            owner = np.flatnonzero(series.row[series.upto[rows]] >= self.earlier_row)
            at = series.upto[rows[owner]]
            owners.append(owner)
            parts.append(
                Measurements.of(
                    patient=patient[owner],
                    encounter=encounter[owner],
                    time=series.time[at],
                    signal=signal.id,
                    flags=series.flags[at] | _CARRIED,
                    value=series.value[at],
                )
            )
        return np.concatenate(owners), Measurements.join(parts)

    def recorded(self, name: str) -> Samples:
        """A signal as it was charted: nothing derived or summed, and infusions whole."""
        entries = self._entries(name)
        return running(entries) if SIGNALS[name].kind == "infusion" and len(entries) else entries

    def _entries(self, name: str) -> Samples:
        signal = SIGNALS[name]
        first, after = self._bounds[signal.id - 1 : signal.id + 1].tolist()
        return self._by_signal[first:after].ordered(signal) if after > first else self._no_samples

    @cached_property
    def _no_samples(self) -> Samples:
        return self._by_signal[:0]

    def _stops(self, name: str) -> Series:
        entries = self._entries(name)
        return self._binned(entries[is_stop(entries)])

    def _gather(self, name: str) -> Samples:
        signal, samples = SIGNALS[name], self.recorded(name)
        if name in DERIVATIONS:
            derived = DERIVATIONS[name](self.samples)
            if len(derived):
                measured = ~np.isnan(samples.latest(derived.hour_position, HOUR - 1))
                new = ~measured & (derived.flags & _CARRIED == 0)
                samples = (samples + derived[new]).ordered(signal)
        if name == "urine_output":
            return samples.hourly_totals()
        if signal.kind == "infusion" and len(samples):
            weights = self.samples("weight")
            return hourly_doses(signal, samples, weights, self.first_hour, self.last_hour)
        return samples

    def _binned(self, samples: Samples) -> Series:
        row = self.row_of(samples.stay, hour_of(samples.time))
        is_last = np.concatenate((row[1:] != row[:-1], [True]))[: len(row)]
        last = slice(None) if is_last.all() else np.flatnonzero(is_last)
        edges = np.concatenate(([0], row[last], [self._size]))
        upto = np.repeat(np.arange(len(edges) - 1, dtype=np.int32), edges[1:] - edges[:-1])
        edges[0] = -1
        return Series(
            row=edges[:-1],
            time=np.concatenate(([np.nan], samples.time[last])),
            value=_padded(samples.value[last]),
            flags=np.concatenate((np.zeros(1, np.uint8), samples.flags[last] & ~_CARRIED)),
            upto=upto,
        )

    @cached_property
    def _empty(self) -> Series:
        nothing = np.empty(0, np.int64)
        return self._binned(Samples(nothing, nothing, np.empty(0), nothing, nothing))


def _padded(values: Floats) -> Floats:
    return np.concatenate(([np.nan], values, [np.nan]))
