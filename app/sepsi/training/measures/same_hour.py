"""AUROC among hours that are equally far into their stays.

Pooled AUROC rewards a score for telling the time wherever long stays are more often septic, as they
are in PhysioNet. Here the clock alone scores about 0.5.
"""

import numpy as np

from sepsi.clinical.arrays import Bools, Floats, Ints
from sepsi.reports.rates import ratio
from sepsi.training.measures.metrics import Ranking

BAND_EDGES = (2, 4, 6, 9, 12, 18, 24, 30, 36, 42, 48, 54, 60, 72, 96, 144)  # hours into the stay


def band_of(hours_in_stay: Ints) -> Ints:
    return np.digitize(hours_in_stay, BAND_EDGES)


class SameHour:
    """Weights are per hour, or per stay if `stay` is given."""

    def __init__(
        self, hours_in_stay: Ints, truth: Bools, score: Floats, stay: Ints | None = None
    ) -> None:
        band, unit = band_of(hours_in_stay), np.arange(len(truth)) if stay is None else stay
        bands = (band == each for each in np.unique(band[truth]))
        self._bands = [Ranking(truth[rows], score[rows], unit[rows]) for rows in bands]

    def auroc(self, weight: Floats | None = None) -> float:
        """The mean over the bands that have hours of both kinds, weighted by their septic hours."""
        total = septic = 0.0
        for band in self._bands:
            others, cases = band.counts(weight)
            if count := others.sum():
                outranked = count - others.cumsum() + others / 2
                total, septic = total + float(cases @ outranked) / count, septic + cases.sum()
        return ratio(total, septic)
