"""The stay-hours to be scored, and what was known in each. Scores and features are written on this.

Every method gives one value per stay-hour, NaN where nothing was measured, and never looks past
the end of that hour.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from math import ceil

import numpy as np
from numpy.typing import NDArray

from sepsi.clinical.arrays import Bools, Floats, Ints, ranges, run_starts
from sepsi.clinical.record.measurements import (
    DAY,
    HOUR,
    STILL_RUNNING,
    Measurements,
    hour_of,
)
from sepsi.clinical.signals import SIGNALS
from sepsi.clinical.stays.flags import FLAGS
from sepsi.clinical.stays.stay import YEAR, Stay, assign, position_of
from sepsi.clinical.timeline import Series, Timeline
from sepsi.clinical.window import Window
from sepsi.runtime.parallel import THREADS

# Features may look back 72 hours. The rest lets a rise be measured over the hours just before.
LOOK_BACK = 76
LONGEST_STAY = 400 * DAY // HOUR  # of a longer stay, only the end is scored
ADULT_AGE = 18


class Hours:
    """Rows of a timeline, ordered by stay and then by hour."""

    def __init__(self, timeline: Timeline, stay: Ints, hour: Ints) -> None:
        self.timeline = timeline
        self.stay = stay  # index into `timeline.stays`
        self.hour = hour  # counted from the epoch
        self._row = timeline.row_of(stay, hour)
        self._earlier_row = timeline.earlier_row[stay]
        self._entries: dict[tuple[str, int], Ints] = {}
        self._windows: dict[tuple[str, int], Window] = {}

    @classmethod
    def since(cls, timeline: Timeline, first_hour: Ints) -> "Hours":
        """Each stay's hours from its `first_hour` to the timeline's last."""
        counts = np.maximum(timeline.last_hour - first_hour + 1, 0)
        return cls(timeline, np.repeat(np.arange(len(counts)), counts), ranges(first_hour, counts))

    @classmethod
    def of(cls, stays: Sequence[Stay], measurements: Measurements) -> "Hours":
        """Every hour of whole stays; an open one runs to its last measurement."""
        owner = assign(stays, measurements)
        first, last = _extent(stays, measurements, owner)
        return cls.since(Timeline(stays, measurements, owner, first, last), first)

    @classmethod
    def none(cls) -> "Hours":
        """No rows, for asking a score or a set of features what it is made of."""
        return cls.of([], Measurements.join([]))

    @classmethod
    def batches(
        cls, stays: Sequence[Stay], measurements: Measurements, size: int = 16_000
    ) -> Iterator["Hours"]:
        """As `of`, in runs of up to about `size` hours, which stay in cache.

        Neighbouring stays of one patient are kept together, since an episode can span them.
        """
        owner = assign(stays, measurements)
        first, last = _extent(stays, measurements, owner)
        patients = run_starts(np.array([stay.patient for stay in stays], object))
        total = int((lengths := last - first + 1).sum())
        if total > size / 2:  # as many for each thread, and all of one size
            size = total // (THREADS * ceil(total / (THREADS * size))) + 1
        runs = run_starts(np.cumsum(lengths)[patients] // size)
        cuts = np.append(patients[runs], len(stays))
        of_stay = np.append(np.repeat(np.arange(len(runs)), np.diff(cuts)), len(runs))
        batch = of_stay.astype(np.min_scalar_type(len(runs))).take(owner)  # small, to sort quickly
        order = np.argsort(batch, kind="stable")
        bounds = np.searchsorted(batch.take(order), np.arange(len(cuts), dtype=batch.dtype))
        for index in range(len(cuts) - 1):
            some, at = slice(cuts[index], cuts[index + 1]), order[bounds[index] : bounds[index + 1]]
            timeline = Timeline(
                stays[some], measurements[at], owner[at] - some.start, first[some], last[some]
            )
            yield cls.since(timeline, first[some])

    def __len__(self) -> int:
        return len(self.hour)

    def __getitem__(self, rows: Ints | Bools) -> "Hours":
        return Hours(self.timeline, self.stay[rows], self.hour[rows])

    def with_lead_in(self, hours: int) -> tuple["Hours", Ints]:
        """These rows with the `hours` before each, and where in the result these rows are."""
        first_row = self._earlier_row + 1
        previous = np.append(-1, self._row[:-1])
        counts = self._row - np.maximum(np.maximum(self._row - hours, first_row), previous + 1) + 1
        if (counts == 1).all():
            return self, np.arange(len(self))
        longer = Hours(
            self.timeline, np.repeat(self.stay, counts), ranges(self.hour - counts + 1, counts)
        )
        return longer, np.cumsum(counts) - 1

    # The patient

    def per_stay(self, attribute: Callable[[Stay], float | None]) -> Floats:
        """A number of each stay, repeated over its hours; None becomes NaN."""
        values = np.array([attribute(stay) for stay in self.timeline.stays], dtype=np.float64)
        return values[self.stay]

    @cached_property
    def age_at_admission(self) -> Floats:
        return self.per_stay(lambda stay: stay.age)

    @cached_property
    def age_in_months(self) -> Floats:
        """Age in that very hour, since an infant's normal values move within a stay."""
        return 12 * (self.age_at_admission + self.hours_in_stay * HOUR / YEAR)

    @cached_property
    def child(self) -> Bools:
        """An unknown age counts as adult, so that the patient is still watched."""
        return self.age_at_admission < ADULT_AGE

    @cached_property
    def hours_in_stay(self) -> Ints:
        return self.hour - self.timeline.admission_hour[self.stay]

    @cached_property
    def setting(self) -> NDArray[np.str_]:
        """Emergency, ward or intensive_care, as the hour ends. An unknown one counts as a ward."""
        return self.setting_at(self.stay, self.hour * HOUR)

    def setting_at(self, stay: Ints, time: Ints) -> NDArray[np.str_]:
        periods = self.timeline.periods
        return periods.settings[periods.of_moves.at(stay, time)]

    def flag(self, name: str) -> Bools:
        """Whether a flag of data/flags.toml holds as the hour ends."""
        if name not in FLAGS:
            raise KeyError(name)
        return self.timeline.periods.of_flag(name).at(self.stay, self.hour * HOUR) >= 0

    # The signals

    def last(self, name: str, lag: int = 0, within: float | None = None) -> Floats:
        """The value as it stood `lag` hours ago, if it is now no more than `within` hours old.

        Levels are carried forward. Volumes and infusions belong to their own hour only.
        """
        series, at = self.timeline.series(name), self._entry(name, lag)
        value = series.value[at]
        if within is not None:
            value[self.hour - series.time[at] / HOUR > within] = np.nan
        elif SIGNALS[name].kind != "level":
            value[series.row[at] != self._row - lag] = np.nan
        return value

    def previous(self, name: str, within: float) -> Floats:
        """The hourly value before the last, if it is no more than `within` hours old."""
        series = self.timeline.series(name)
        at = np.maximum(self._entry(name, 0) - 1, 0)
        fresh = self.hour - series.time[at] / HOUR <= within
        return np.where(fresh & (series.row[at] >= self._earlier_row), series.value[at], np.nan)

    def age(self, name: str) -> Floats:
        """Hours from the last measurement to the end of the hour."""
        return (self.hour * HOUR - self.timeline.series(name).time[self._entry(name, 0)]) / HOUR

    def flags(self, name: str) -> Ints:
        return self.timeline.series(name).flags[self._entry(name, 0)]

    def window(self, name: str, hours: int) -> Window:
        if (name, hours) not in self._windows:
            self._windows[name, hours] = self._window(self.timeline.series(name), hours)
        return self._windows[name, hours]

    def _window(self, series: Series, hours: int) -> Window:
        after = series.upto.take(np.maximum(self._row - hours, self._earlier_row))
        return Window(series, after, series.upto.take(self._row))

    def infused(self, name: str) -> Bools:
        """Whether a drug ran at any time in the hour, however briefly."""
        infusions = self.timeline.recorded(name)
        end = position_of(self.stay, self.hour * HOUR)
        until = np.append(-1, np.maximum.accumulate(infusions.position + infusions.span))
        ran: Bools = until[np.searchsorted(infusions.position, end, side="right")] > end - HOUR
        return ran

    def worst(self, name: str, hours: int = 24) -> Floats:
        """The worst value that stood at any time in the last `hours` hours, carried or new."""
        signal, window = SIGNALS[name], self._window(self.timeline.worst_series(name), hours)
        measured = window.max if signal.worse == "high" else window.min
        if signal.kind != "level":
            return measured
        oldest = np.maximum(self._row - (hours - 1), self._earlier_row + 1)
        series = self.timeline.series(name)
        carried_in = series.value[self._entry_at(series, oldest)]
        return (np.fmax if signal.worse == "high" else np.fmin)(measured, carried_in)

    def _entry(self, name: str, lag: int) -> Ints:
        if not len(self.timeline.samples(name)):
            return self._missing
        if (name, lag) not in self._entries:
            row = np.maximum(self._row - lag, 0) if lag else self._row
            at = self._entry_at(self.timeline.series(name), row)
            if lag:
                at[self._row - lag <= self._earlier_row] = 0
            self._entries[name, lag] = at
        return self._entries[name, lag]

    @cached_property
    def _missing(self) -> Ints:
        return np.zeros(len(self), np.intp)

    def _entry_at(self, series: Series, row: Ints) -> Ints:
        at = series.upto.take(row).astype(np.intp)
        at[series.row.take(at) < self._earlier_row] = 0  # that entry is another stay's
        return at


def _extent(stays: Sequence[Stay], measurements: Measurements, owner: Ints) -> tuple[Ints, Ints]:
    start = np.array([stay.start for stay in stays], np.int64)
    end = np.array([stay.start if stay.end is None else stay.end for stay in stays], np.int64)
    is_open = np.array([stay.end is None for stay in stays] + [False])
    if (at := np.flatnonzero(is_open[owner])).size:
        running = measurements.span[at] == STILL_RUNNING
        np.maximum.at(
            end, owner[at], np.where(running, measurements.time[at], measurements.end[at])
        )
    last = hour_of(end)
    return np.maximum(hour_of(start), last - LONGEST_STAY + 1), last
