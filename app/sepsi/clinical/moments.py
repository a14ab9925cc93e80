"""What was known at given times within stay-hours, at the data's own sampling rate.

`Hours` keeps each hour's last value. A low pressure at ten past is only seen here.
"""

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sepsi.clinical.arrays import Bools, Floats, Ints, ranges
from sepsi.clinical.hours import Hours
from sepsi.clinical.record.measurements import DAY, HOUR
from sepsi.clinical.samples import Samples
from sepsi.clinical.signals import SIGNALS
from sepsi.clinical.stays.stay import TIME_BITS, position_of

LASTS = 24.0  # hours, for a signal that has no limit of its own
INFUSION_LASTS = 2 * HOUR  # past its recorded end, so that an entry written late still counts
SAME_READING = 60  # seconds; values this close are not a reading and its repeat
REPEAT_WITHIN = 2 * HOUR
_TIME = 2**TIME_BITS - 1


class Moments:
    """Every method gives one value per moment, and uses nothing measured after it."""

    def __init__(self, hours: Hours, row: Ints, time: Ints, lasts: Mapping[str, float]) -> None:
        self.hours = hours
        self.row = row  # index into `hours`
        self.time = time
        self.lasts = lasts  # hours for which each signal's value counts
        self.stay = hours.stay[row]
        self.position = position_of(self.stay, time)
        self._upto: dict[str, Ints] = {}

    @classmethod
    def of(cls, hours: Hours, signals: Iterable[str], lasts: Mapping[str, float]) -> "Moments":
        """Each hour's end, and each time before it at which one of the signals was charted.

        Also the last second before a move into intensive care: what was an emergency until then
        held in that hour, even if nothing was charted in it before the move.
        """
        ends = position_of(hours.stay, hours.hour * HOUR)
        found = [hours.timeline.periods.into_intensive_care - 1]
        for name in signals:
            position = _samples(hours, name).position
            if len(position) <= len(ends):
                found.append(position)
            else:  # the service scores one hour of a long window
                first = np.searchsorted(position, ends - HOUR, side="right")
                found.append(position[ranges(first, np.searchsorted(position, ends) - first)])
        charted = np.concatenate([ends[:0], *found])
        charted = charted[(charted & _TIME) % HOUR != 0]
        position = np.sort(np.append(ends, charted))
        position = position[np.diff(position, prepend=-1) != 0]
        row = np.searchsorted(ends, position)
        inside = np.append(ends, 2**62)[row] - position < HOUR
        return cls(hours, row[inside], position[inside] & _TIME, lasts)

    def __len__(self) -> int:
        return len(self.row)

    def at(self, some: Ints, time: Ints) -> "Moments":
        """Other times in the stay-hours of some of these moments."""
        return Moments(self.hours, self.row[some], time, self.lasts)

    def one(self, index: int) -> "Moments":
        return self.at(np.array([index]), self.time[index : index + 1])

    @cached_property
    def setting(self) -> NDArray[np.str_]:
        """A patient who leaves intensive care counts as there until vital signs are taken again.

        Otherwise values that were routine a minute ago would be an emergency in the corridor.
        What was charted before a stay began counts where it began.
        """
        stays = self.hours.timeline.stays
        began = np.array([stay.start for stay in stays], np.int64)[self.stay]
        setting = self.hours.setting_at(self.stay, np.maximum(self.time, began))
        was = np.array([any(m.setting == "intensive_care" for m in s.moves) for s in stays], bool)
        if (left := np.flatnonzero(was[self.stay] & (setting != "intensive_care"))).size:
            some = self.at(left, self.time[left])
            age = np.fmin.reduce([some.age(n) for n in ("heart_rate", "systolic_bp", "mean_bp")])
            taken = some.time - np.rint(np.where(age <= LASTS, age, 0) * HOUR).astype(np.int64)
            there = self.hours.setting_at(some.stay, taken) == "intensive_care"
            setting[left[there]] = "intensive_care"
        return setting

    def flag(self, name: str) -> Bools:
        return self.hours.flag(name)[self.row]

    def last(self, name: str, within: float | None = None) -> Floats:
        """The latest value, if it is at most `within` hours old or else as old as it may be."""
        samples = _samples(self.hours, name)
        if not len(samples):
            return np.full(len(self), np.nan)
        at = self._count(name) - 1
        oldest = self.position - round((within or self.lasts.get(name, LASTS)) * HOUR)
        return np.where((at >= 0) & (samples.position[at] >= oldest), samples.value[at], np.nan)

    def age(self, name: str) -> Floats:
        """Hours since the latest value."""
        samples = _samples(self.hours, name)
        if not len(samples):
            return np.full(len(self), np.nan)
        at = self._count(name) - 1
        own = (at >= 0) & (samples.stay[at] == self.stay)
        return np.where(own, (self.time - samples.time[at]) / HOUR, np.nan)

    def extreme(self, name: str, pick: np.ufunc, hours: float) -> Floats:
        """The lowest or highest value of the last hours."""
        samples = _samples(self.hours, name)
        first = np.searchsorted(samples.position, self.position - round(hours * HOUR))
        return _reduce(pick, samples.value, first, self._count(name))

    def earlier(self, name: str, pick: np.ufunc) -> Floats:
        """The lowest or highest of the readings that the latest one repeats.

        Those are the reading before it, if that is from the last day, and any others from the two
        hours before it.
        """
        position = (samples := _samples(self.hours, name)).position
        if not len(samples):
            return np.full(len(self), np.nan)
        latest = np.minimum(position[self._count(name) - 1], self.position)
        latest[self._count(name) == 0] = -1
        after = np.searchsorted(position, latest - SAME_READING, side="right")
        first = np.minimum(np.searchsorted(position, latest - REPEAT_WITHIN), after - 1)
        first = np.maximum(first, np.searchsorted(position, self.position - DAY))
        return _reduce(pick, samples.value, first, after)

    def running(self, name: str) -> Bools:
        """Whether an infusion runs, from its first minute."""
        infusions = _samples(self.hours, name)
        if not len(infusions):
            return np.zeros(len(self), bool)
        end = infusions.time + infusions.span
        planned = self.hours.setting_at(infusions.stay, end) == "intensive_care"
        until = infusions.position + infusions.span + np.where(planned, 0, INFUSION_LASTS)
        return np.append(-1, np.maximum.accumulate(until))[self._count(name)] >= self.position

    def _count(self, name: str) -> Ints:
        """How many of the batch's samples come at or before each moment."""
        if name not in self._upto:
            position = _samples(self.hours, name).position
            self._upto[name] = np.searchsorted(position, self.position, side="right")
        return self._upto[name]


def _samples(hours: Hours, name: str) -> Samples:
    timeline = hours.timeline
    return timeline.recorded(name) if SIGNALS[name].kind == "infusion" else timeline.samples(name)


def _reduce(pick: np.ufunc, values: Floats, first: Ints, after: Ints) -> Floats:
    result = np.full(len(first), np.nan)
    if (some := np.flatnonzero(first < after)).size:
        bounds = np.column_stack([first[some], after[some]]).ravel()
        result[some] = pick.reduceat(np.append(values, np.nan), bounds)[::2]
    return result
