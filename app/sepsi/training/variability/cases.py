"""The paper's design: stays before their sepsis, and as many others before a random hour."""

from dataclasses import dataclass

import numpy as np

from sepsi.clinical.arrays import Bools, Floats, Ints
from sepsi.clinical.hours import Hours
from sepsi.errors import InputError
from sepsi.risk.features.variability import SPACINGS, WINDOW, dense_enough, windows_of
from sepsi.training.cohorts.dataset import Dataset
from sepsi.training.cohorts.partition import SEED

HORIZON = 4  # hours from the window's end to sepsis
FEWEST_CASES, MOST_CASES = 20, 1000  # a kernel's time grows with the square of the cases
STATISTICS = (np.mean, np.median, np.min, np.max, np.std)


@dataclass(frozen=True)
class Cases:
    data: Dataset
    minutes: int  # between samples
    rows: Ints  # of `data.hours`: the onset, or the hour that stands in for it
    septic: Bools

    @classmethod
    def of(cls, data: Dataset) -> "Cases":
        random, minutes, lead_in = np.random.default_rng(SEED), _spacing(data), WINDOW + HORIZON
        drawn = random.integers(lead_in, np.maximum(data.row_count, lead_in + 1))
        offset = np.where(data.septic, data.to_onset[data.first_row], drawn).astype(int)
        rows = (data.first_row + offset)[(offset >= lead_in) & (offset < data.row_count)]
        rows = rows[dense_enough(windows_of(data.hours[rows - HORIZON], minutes), minutes)]
        septic = data.septic[data.hours.stay]
        groups = rows[septic[rows]], rows[~septic[rows]]
        if (size := min(*map(len, groups), MOST_CASES)) < FEWEST_CASES:
            raise InputError(
                f"Too few stays for the variability study: {len(groups[0]):,} with sepsis and "
                f"{len(groups[1]):,} without have vital signs every {minutes} minutes from "
                f"{lead_in} to {HORIZON} hours before. It needs {FEWEST_CASES} of each."
            )
        rows = np.sort(np.hstack([random.choice(each, size, replace=False) for each in groups]))
        return cls(data, minutes, rows, septic[rows])

    def before(self, horizon: int) -> Hours:
        return self.data.hours[self.rows - horizon]

    def variability(self, length: int = WINDOW, horizon: int = HORIZON) -> Floats:
        """The served features' table, for any window."""
        windows = windows_of(self.before(horizon), self.minutes, length).values()
        return np.vstack([each.swings(np.arange(len(self.rows))) for each in windows]).T

    def descriptive(self) -> Floats:
        """The earlier features that the paper compares its own with."""
        return np.hstack(
            [
                [
                    [statistic(each.values[first : first + count]) for statistic in STATISTICS]
                    for first, count in zip(each.first, each.count, strict=True)
                ]
                for each in windows_of(self.before(HORIZON), self.minutes).values()
            ]
        )


def _spacing(data: Dataset) -> int:
    """The data's own rate: the offered spacing nearest to the usual gap between pulses."""
    pulses = data.hours.timeline.samples("heart_rate")
    gaps = np.diff(pulses.time)[(np.diff(pulses.stay) == 0) & (np.diff(pulses.time) > 0)]
    usual = np.median(gaps) / 60 if len(gaps) else SPACINGS[-1]
    return min(SPACINGS, key=lambda minutes: abs(np.log(minutes / usual)))
