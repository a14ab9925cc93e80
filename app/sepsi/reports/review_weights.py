"""Weights that undo a review sample's enrichment with alerted stays."""

import numpy as np

from sepsi.clinical.arrays import Bools, Floats
from sepsi.reports.rates import Rate


def review_weights(alerted: Bools, reviewed: Bools) -> Floats:
    """Per stay, how many stays of its kind, alerted or not, a reviewed one stands for; else 0."""
    kind = alerted.astype(np.intp)
    stays, drawn = np.bincount(kind, minlength=2), np.bincount(kind[reviewed], minlength=2)
    return np.where(reviewed, (stays / np.maximum(drawn, 1))[kind], 0.0)


def weighted(rates: dict[str, Rate], weight: Floats | None) -> dict[str, Rate]:
    """Their counts become estimates for all the stays, and their intervals are resampled."""
    if weight is None:
        return rates
    return {name: rate.times(weight) for name, rate in rates.items()}
