"""Stay-hours as they were last seen, so that a patient never looks better for lack of charting.

A signal's window ends at its own latest value, however long ago that was. The age of a test runs to
the latest pulse or result, and not to the present, so it stands still while nothing is charted.
"""

from functools import cached_property

import numpy as np

from sepsi.clinical.arrays import Bools, Floats, Ints
from sepsi.clinical.hours import Hours
from sepsi.clinical.record.measurements import HOUR
from sepsi.clinical.signals import VITAL_SIGNS
from sepsi.clinical.window import Window
from sepsi.risk.features.recent import MEMORY, Recent

MONITORED = (*VITAL_SIGNS, "mean_bp")
# An ordinary adult's results. Outside intensive care they stand in for those that are missing.
USUAL = {"lactate": 1.2, "ph": 7.4, "paco2": 40, "bicarbonate": 24, "sao2": 97, "glucose": 110}
USUAL |= {"wbc": 8, "platelets": 220, "hemoglobin": 12, "ptt": 30, "fibrinogen": 300, "inr": 1}
USUAL |= {"bun": 15, "creatinine": 0.9, "potassium": 4.1, "chloride": 104, "calcium": 8.8}
USUAL |= {"magnesium": 2, "phosphate": 3.4, "bilirubin": 0.6, "ast": 25, "crp": 5, "bands": 2}
USUAL |= {"alkaline_phosphatase": 75, "troponin_i": 0.02, "pao2": 90, "pf_ratio": 400}
EARLIER_RESULTS = 48  # hours for which a result counts after a newer one has come
DAY = 24
_NEVER = -(10**9)  # in place of a row


class LastSeen(Hours):
    def __init__(self, hours: Hours) -> None:
        super().__init__(hours.timeline, hours.stay, hours.hour)
        self.intensive: Bools = hours.setting == "intensive_care"
        self._outside_intensive_care = np.where(self.intensive, np.nan, 1)
        self._oldest = np.maximum(self._row - MEMORY, self._earlier_row)
        self._row_of_zero = self._row - self.hour
        self._rows: dict[str, Ints] = {}
        self._since: dict[str, Ints] = {}
        self._levels: dict[str, Floats] = {}
        self._spans: dict[tuple[str, int], Window] = {}

    def level(self, name: str) -> Floats:
        """A vital sign stands until the next. A result lapses after MEMORY hours of charting."""
        if name not in self._levels:
            value = self.last(name)
            self._levels[name] = value if name in MONITORED else self._result(name, value)
        return self._levels[name]

    def up_to_latest(self, name: str, span: int, statistic: str) -> Floats:
        """The mean, min or max of the `span` hours that end with the signal's latest value."""
        if (name, span) not in self._spans:
            series, latest = self.timeline.series(name), self._entry(name, 0)
            oldest = self._oldest if name in MONITORED else self._before_seen(EARLIER_RESULTS)
            after = series.upto.take(np.maximum(self._latest_row(name) - span, oldest))
            after = np.minimum(after, np.maximum(latest - 1, 0))
            self._spans[name, span] = Window(series, after, latest)
        values: Floats = getattr(self._spans[name, span], statistic)
        return values if name in MONITORED else self._result(name, values)

    def charted_since(self, name: str) -> Ints:
        """Hours of charting since it was measured; MEMORY at most, or if it never was."""
        if name not in self._since:
            since = self._seen - self._latest_row(name)
            self._since[name] = since.clip(0, MEMORY, out=since)
        return self._since[name]

    def times_measured(self, name: str, span: int) -> Ints:
        upto = self.timeline.series(name).upto
        count = upto.take(self._row) - upto.take(self._before_seen(span))
        with_the_latest: Ints = np.maximum(count, self.charted_since(name) < span)
        return with_the_latest

    @cached_property
    def since_ventilation(self) -> Floats:
        """As `charted_since`, and a DAY at most."""
        rows, so_far = self._ventilation
        latest = rows[so_far[self._row]]
        hours = np.maximum(self._seen - latest, 0)
        return np.where(latest > self._before_seen(DAY), hours, float(DAY))

    def ventilated_for(self, span: int, size: int) -> Floats:
        """In blocks of `size` hours, so that it is the same for hourly charting and for rounds."""
        _, so_far = self._ventilation
        edges = so_far[[self._row, *map(self._before_seen, range(size, span + 1, size))]]
        hours: Floats = size * (edges[:-1] > edges[1:]).sum(axis=0, dtype=np.float64)
        return hours

    @cached_property
    def _ventilation(self) -> tuple[Ints, Ints]:
        charted = Recent(self).ventilated()
        return np.append(-1, np.flatnonzero(charted)), np.cumsum(charted, dtype=np.int32)

    @cached_property
    def _seen(self) -> Ints:
        """The timeline's row of the latest pulse or result."""
        seen: Ints = np.full(len(self), _NEVER + MEMORY)
        for name in ("heart_rate", *USUAL):
            np.maximum(seen, self._latest_row(name), out=seen)
        return seen

    def _before_seen(self, hours: int) -> Ints:
        return np.maximum(self._seen - hours, self._oldest)

    def _latest_row(self, name: str) -> Ints:
        """From its time, since all that is older than the timeline shares one row."""
        if name not in self._rows:
            hour = np.ceil(self.timeline.series(name).time / HOUR)
            hour[0] = 2 * _NEVER
            self._rows[name] = hour.astype(np.int64).take(self._entry(name, 0)) + self._row_of_zero
        return self._rows[name]

    def _result(self, name: str, values: Floats) -> Floats:
        otherwise = self._outside_intensive_care * USUAL.get(name, np.nan)
        return np.where(self.charted_since(name) < MEMORY, values, otherwise)
