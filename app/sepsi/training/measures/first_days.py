"""Stays compared over the same stretch, since a longer one has more chances to be alerted."""

from typing import NamedTuple

import numpy as np

from sepsi.clinical.arrays import Floats
from sepsi.reports.alert_hours import WARNING_HOURS
from sepsi.reports.alert_measures import FIRST_HOURS
from sepsi.reports.rates import ratio
from sepsi.training.cohorts.dataset import Dataset


class Peaks(NamedTuple):
    """One value for each stay: the highest that it reached."""

    septic: Floats
    others: Floats

    def reaching(self, threshold: float) -> dict[str, float]:
        return {
            name: ratio(int((values >= threshold).sum()), len(values))
            for name, values in self._asdict().items()
        }


def peaks(data: Dataset, value: Floats) -> Peaks:
    """In the 12 hours up to an onset within the first 48; in other stays, in all of those 48."""
    hours, to_onset = data.hours, data.to_onset
    in_time = (to_onset >= 0) & (to_onset <= WARNING_HOURS)
    counts = np.where(np.isfinite(to_onset), in_time, hours.hours_in_stay <= FIRST_HOURS)
    highest = np.maximum.reduceat(np.where(counts, value, 0), data.first_row)
    early = data.onset - hours.timeline.admission_hour <= FIRST_HOURS
    return Peaks(highest[early], highest[~data.septic])
