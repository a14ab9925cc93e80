"""Stay-hours with what the policy did in each, and when sepsis began.

Every alert measure reads this, whether the alerts were raised live or replayed.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sepsi.alerts.priority import Severity
from sepsi.clinical.arrays import Bools, Floats, Ints

WARNING_HOURS = 12  # an alert this long before onset, or less, is a timely warning
HOURS_BEFORE = 6  # a model's risk is that of an onset this soon, or up to HOURS_AFTER ago
HOURS_AFTER = 3  # past onset, after which an alert is neither a warning nor a false alarm


@dataclass(frozen=True)
class AlertHours:
    """Each stay has at least one row, and its rows are consecutive hours."""

    onset: Floats  # per stay, like `hours_in_stay`; infinite without sepsis, NaN if unknown
    stay: Ints  # this and the rest are per row
    hours_in_stay: Ints
    setting: NDArray[np.str_]
    monitored: Bools
    state: Ints  # the Severity of the episode in force
    page: Bools
    triggers: dict[str, Ints]  # the Severity that each gives
    length: Ints | None = None  # if a row stands for several like hours, none of them near an onset

    def count(self, rows: Bools) -> Floats:
        """Per stay."""
        at = np.flatnonzero(rows)
        hours = None if self.length is None else self.length[at]
        return np.bincount(self.stay[at], hours, len(self.onset)).astype(np.float64, copy=False)

    def ever(self, rows: Bools) -> Bools:
        """Per stay."""
        found = np.zeros(len(self.onset), bool)
        found[self.stay[np.flatnonzero(rows)]] = True
        return found

    @cached_property
    def to_onset(self) -> Floats:
        return self.onset[self.stay] - self.hours_in_stay

    @cached_property
    def in_time(self) -> Bools:
        return (self.to_onset >= 0) & (self.to_onset <= WARNING_HOURS)

    @cached_property
    def without_sepsis(self) -> Bools:
        return np.isinf(self.to_onset)

    @cached_property
    def at_onset(self) -> Bools:
        """One row of each septic stay: that of its onset, or the nearest."""
        first, last = self._is_first, np.roll(self._is_first, -1)
        lead = np.floor(self.to_onset)
        at: Bools = (lead == 0) | (first & (lead < 0)) | (last & (lead > 0) & np.isfinite(lead))
        return at

    @cached_property
    def high(self) -> Bools:
        return self.state >= Severity.HIGH

    @cached_property
    def judged_page(self) -> Bools:
        """A page that can be called right or wrong: the outcome is known, and not long past."""
        return self.page & (self.to_onset >= -HOURS_AFTER)

    @cached_property
    def false_alarm(self) -> Bools:
        """A page whose alert was not in force near an onset."""
        near = (self.to_onset >= -HOURS_AFTER) & (self.to_onset <= WARNING_HOURS)
        return self.judged_page & ~self.high_alerts_during(near)

    def high_alerts_during(self, rows: Bools) -> Bools:
        """All the hours of those `high` alerts that were in force in any of the rows."""
        alert = np.cumsum(self.high & (self._is_first | ~np.roll(self.high, 1)))
        return self.high & np.isin(alert, alert[self.high & rows], kind="table")

    @cached_property
    def _is_first(self) -> Bools:
        return np.diff(self.stay, prepend=-1) > 0
