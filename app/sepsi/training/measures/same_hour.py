"""AUROC among hours that are equally far into their stays.

Pooled AUROC rewards a score for telling the time wherever long stays are more often septic, as they
are in PhysioNet. Here the clock alone scores about 0.5.
"""

import numpy as np

from sepsi.clinical.arrays import Bools, Floats, Ints
from sepsi.training.measures.metrics import Ranking, ratio

BAND_EDGES = (2, 4, 6, 9, 12, 18, 24, 30, 36, 42, 48, 54, 60, 72, 96, 144)  # hours into the stay


def band_of(hours_in_stay: Ints) -> Ints:
    return np.digitize(hours_in_stay, BAND_EDGES)


class SameHour:
    def __init__(self, hours_in_stay: Ints, truth: Bools, score: Floats) -> None:
        band = band_of(hours_in_stay)
        bands = [np.flatnonzero(band == each) for each in np.unique(band[truth])]
        self._bands = [(rows, truth[rows], Ranking(truth[rows], score[rows])) for rows in bands]

    def auroc(self, weight: Floats | None = None) -> float:
        """The mean over the bands that have hours of both kinds, weighted by their septic hours."""
        total = septic = 0.0
        for rows, truth, ranking in self._bands:
            own = None if weight is None else weight[rows]
            if not np.isnan(area := ranking.areas(own)["auroc"]):
                cases = float(truth.sum() if own is None else own[truth].sum())
                total, septic = total + area * cases, septic + cases
        return ratio(total, septic)
