"""Vital-sign variability: the swings between a signal's turning points.

The number of swings grows with the sampling rate, so there is a feature set for each rate, and a
model thins denser data to the rate that it was trained on.
"""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from sepsi.clinical.arrays import Bools, Floats, Ints, ranges, run_starts
from sepsi.clinical.hours import Hours
from sepsi.clinical.record.measurements import DECIMALS, HOUR
from sepsi.clinical.stays.stay import position_of
from sepsi.risk.features.feature import Feature, FeatureSet

MONITORED = ("mean_bp", "heart_rate", "respiratory_rate")
SIGNS = (*MONITORED, "temperature")
MEASURES = ("changes", "mean_change", "median_change", "min_change", "max_change")
WINDOW = 8  # hours
SPACINGS = (1, 2, 5, 10, 15, 20, 30, 60)  # minutes between samples; each divides an hour
FILLED = 0.6  # of a window's slots; charting just before or after the mark empties a quarter
FEWEST_TEMPERATURES = 2
_VALUES_AT_ONCE = 500_000


class Windows:
    """A signal's last value in each slot of `minutes`, over the `length` hours up to each row."""

    def __init__(self, hours: Hours, signal: str, minutes: int, length: int = WINDOW) -> None:
        samples, slot = hours.timeline.samples(signal), 60 * minutes
        slot_end = samples.position + -samples.time % slot
        last = np.flatnonzero(np.diff(slot_end, append=-1))
        slot_end, self.values = slot_end[last], samples.value[last]
        end = position_of(hours.stay, hours.hour * HOUR)
        self.first = np.searchsorted(slot_end, end - length * HOUR, side="right")
        self.count = np.searchsorted(slot_end, end, side="right") - self.first

    def swings(self, rows: Ints) -> Floats:
        """One array for each of MEASURES. A flat window has no change, of size 0."""
        parts = np.array_split(rows, self.count[rows].sum() // _VALUES_AT_ONCE + 1)
        return np.hstack([self._swings(self.first[part], self.count[part]) for part in parts])

    def _swings(self, first: Ints, count: Ints) -> Floats:
        measures, count = np.zeros((len(MEASURES), len(first))), np.maximum(count - 1, 0)
        # Whole numbers, so that a row's sums do not depend on the rest of the batch.
        at = ranges(first, count)
        step = np.rint((self.values[at + 1] - self.values[at]) * 10**DECIMALS).astype(np.int64)
        window, step = np.repeat(np.arange(len(first)), count)[step != 0], step[step != 0]
        if not len(step):
            return measures
        turns = run_starts(window, step > 0)
        size, window = np.abs(np.add.reduceat(step, turns)), window[turns]
        size = np.sort(window << 32 | size) & 0xFFFFFFFF  # ascending within each window
        start = run_starts(window)
        changes = np.diff(start, append=len(size))
        measures[0, window[start]] = changes
        measures[1:, window[start]] = [
            np.add.reduceat(size, start) / changes,
            (size[start + (changes - 1) // 2] + size[start + changes // 2]) / 2,
            size[start],
            size[start + changes - 1],
        ]
        measures[1:] /= 10**DECIMALS
        return measures


def windows_of(hours: Hours, minutes: int, length: int = WINDOW) -> dict[str, Windows]:
    return {signal: Windows(hours, signal, minutes, length) for signal in SIGNS}


def dense_enough(windows: dict[str, Windows], minutes: int) -> Bools:
    fewest = np.min([windows[signal].count for signal in MONITORED], axis=0)
    dense: Bools = fewest >= FILLED * WINDOW * 60 / minutes
    return dense & (windows["temperature"].count >= FEWEST_TEMPERATURES)


def variability_features(minutes: int, hours: Hours) -> Iterator[Feature]:
    """All are missing in an hour whose monitoring is too sparse."""

    @cache
    def dense() -> tuple[dict[str, Windows], Ints]:
        windows = windows_of(hours, minutes)
        return windows, np.flatnonzero(dense_enough(windows, minutes))

    @cache
    def swings(signal: str) -> dict[str, Floats]:
        windows, rows = dense()
        table = np.full((len(MEASURES), len(hours)), np.nan)
        table[:, rows] = windows[signal].swings(rows)
        return dict(zip(MEASURES, table, strict=True))

    def measure(signal: str, name: str) -> Floats:
        return swings(signal)[name]

    for signal in SIGNS:
        for name in MEASURES:
            yield Feature(f"{signal}_{name}", signal, partial(measure, signal, name))


def feature_set_name(minutes: int) -> str:
    return f"variability_{minutes}_minutes"


VARIABILITY_SETS: dict[str, FeatureSet] = {
    feature_set_name(minutes): partial(variability_features, minutes) for minutes in SPACINGS
}
