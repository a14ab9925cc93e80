"""Stay-hours as the feature set `plus` sees them: with a memory of 72 hours."""

import weakref
from functools import cached_property

import numpy as np

from sepsi.clinical.arrays import Bools, Floats, Ints
from sepsi.clinical.hours import Hours

MEMORY = 72  # hours
# Nasal oxygen of up to 4 L/min is charted as less than this.
VENTILATOR_FIO2 = 0.4


class Events:
    """The hours in which something was charted."""

    def __init__(self, hours: "Recent", happened: Bools) -> None:
        """`happened` has an entry for every row of the timeline."""
        self._hours = weakref.proxy(hours)  # a cycle would keep the whole timeline in memory
        self._rows = np.append(-MEMORY, np.flatnonzero(happened))
        self._so_far = np.cumsum(happened, dtype=np.int32)

    def blocks(self, span: int, size: int) -> Floats:
        """How many blocks of `size` hours hold one, counting back `span` hours from now.

        Unlike a count of hours, this is the same for hourly charting and for ward rounds.
        """
        edges = np.array([self._so_far[self._hours.ago(lag)] for lag in range(0, span + 1, size)])
        blocks: Floats = (edges[:-1] > edges[1:]).sum(axis=0, dtype=np.float64)
        return blocks

    @cached_property
    def hours_since(self) -> Floats:
        """MEMORY if there was none in that time."""
        now = self._hours.ago(0)
        latest = self._rows[self._so_far[now]]
        return np.where(latest > self._hours.ago(MEMORY), now - latest, float(MEMORY))


class Recent(Hours):
    """A value or its age is missing once it is more than MEMORY hours old."""

    def __init__(self, hours: Hours) -> None:
        super().__init__(hours.timeline, hours.stay, hours.hour)
        self._ages: dict[str, Floats] = {}
        self._latest: dict[str, Floats] = {}
        self._lagged: dict[int, Ints] = {}

    def last(self, name: str, lag: int = 0, within: float | None = None) -> Floats:
        if lag or within is not None:
            return super().last(name, lag, MEMORY if within is None else within)
        if name not in self._latest:
            self._latest[name] = super().last(name) + 0 * self.age(name)
        return self._latest[name]

    def age(self, name: str) -> Floats:
        if name not in self._ages:
            age = super().age(name)
            self._ages[name] = np.where(age <= MEMORY, age, np.nan)
        return self._ages[name]

    def ago(self, hours: int) -> Ints:
        """The timeline's row that many hours back, or the one for all that came before."""
        if hours not in self._lagged:
            self._lagged[hours] = np.maximum(self._row - hours, self._earlier_row)
        return self._lagged[hours]

    def charted(self, name: str, low: float = -np.inf, high: float = np.inf) -> Bools:
        """For every row of the timeline, whether it has a new value from `low` to `high`."""
        series = self.timeline.series(name)
        value, found = series.value[:-1], np.zeros(len(series.upto), bool)
        found[series.row[(value >= low) & (value <= high)]] = True
        return found

    @cached_property
    def ventilation(self) -> Events:
        return Events(self, self.ventilated())

    def ventilated(self) -> Bools:
        """Charted as such or, where the chart does not say, implied by capnography or FiO2.

        The public data have nothing but those two. An oxygen flow means a cannula or a mask.
        """
        implied = self.charted("fio2", low=VENTILATOR_FIO2) | self.charted("etco2")
        denied = self.charted("oxygen_flow") | self.charted("ventilated", high=0)
        return self.charted("ventilated", low=1) | (implied & ~denied)
