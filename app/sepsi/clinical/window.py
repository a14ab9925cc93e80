"""A signal's hourly values over a trailing window, for many stay-hours at once."""

from functools import cached_property

import numpy as np

from sepsi.clinical.arrays import Floats, Ints
from sepsi.clinical.record.measurements import DECIMALS
from sepsi.clinical.timeline import Series

_VALUES_PER_WINDOW = 8  # with more, a table over all values costs more than reading each window


class Window:
    """Statistics of the hourly values measured in a trailing window; nothing is carried."""

    def __init__(self, series: Series, after: Ints, upto: Ints) -> None:
        self.count: Ints = upto - after
        self._series, self._value, self._after, self._upto = series, series.value, after, upto

    @cached_property
    def _bounds(self) -> Ints:
        bounds = np.empty(2 * len(self.count), np.intp)
        bounds[::2], bounds[1::2] = self._after + 1, self._upto + 1
        return bounds

    def _reduce(self, operation: np.ufunc, values: Floats) -> Floats:
        if not self.count.any():
            return np.full(len(self.count), np.nan)
        return np.where(self.count, operation.reduceat(values, self._bounds)[::2], np.nan)

    def _extreme(self, pick: np.ufunc) -> Floats:
        """Two runs whose length is a power of two cover a window, one from each of its ends."""
        size, longest = len(self._value), int(self.count.max(initial=0))
        if not longest or size > _VALUES_PER_WINDOW * len(self.count):
            return self._reduce(pick, self._value)
        runs = np.empty((longest.bit_length() + 1, size))  # by level and first entry
        runs[0], runs[1] = np.nan, self._value
        for level in range(2, len(runs)):
            half, shorter = 2 ** (level - 2), runs[level - 1]
            starts = size - 2 * half + 1
            pick(shorter[:starts], shorter[half : half + starts], out=runs[level, :starts])
        levels = np.frexp(np.arange(longest + 1))[1].astype(np.intp)  # by count; 0 for none
        first = (levels * size + 1).take(self.count) + self._after
        last = (levels * size + 1 - 2**levels // 2).take(self.count) + self._upto
        extreme: Floats = pick(runs.take(first), runs.take(last))
        return extreme

    @cached_property
    def min(self) -> Floats:
        return self._extreme(np.minimum)

    @cached_property
    def max(self) -> Floats:
        return self._extreme(np.maximum)

    @cached_property
    def sum(self) -> Floats:
        running = self._series.running_total
        total = (running.take(self._upto) - running.take(self._after)) / 10**DECIMALS
        return np.where(self.count, total, np.nan)

    @cached_property
    def mean(self) -> Floats:
        return self.sum / self.count

    @cached_property
    def std(self) -> Floats:
        """The population standard deviation."""
        variance = self._reduce(np.add, self._value**2) / self.count - self.mean**2
        return np.sqrt(np.maximum(np.round(variance, 9), 0))
