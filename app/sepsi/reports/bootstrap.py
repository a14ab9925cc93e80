"""Confidence intervals that resample whole stays, since one stay's hours are not independent."""

from collections.abc import Callable
from typing import TypedDict

import numpy as np

from sepsi.clinical.arrays import Bools, Floats

RESAMPLES = 200


class Estimate(TypedDict):
    value: float
    low: float  # the 95% percentile interval; NaN when most resamples leave it undefined
    high: float


def bootstrap(
    measure: Callable[[Floats], dict[str, float]], included: Bools, resamples: int = RESAMPLES
) -> dict[str, Estimate]:
    """`measure` is given how many times each unit counts. Only the included units are drawn."""
    random, units = np.random.default_rng(0), np.flatnonzero(included)
    draws = [
        measure(np.bincount(random.choice(units, len(units)), None, len(included)).astype(float))
        for _ in range(resamples)
    ]
    estimates = {}
    for name, value in measure(included.astype(float)).items():
        defined = [draw[name] for draw in draws if not np.isnan(draw[name])]
        enough = 2 * len(defined) > resamples
        low, high = np.percentile(defined, [2.5, 97.5]).tolist() if enough else (np.nan, np.nan)
        estimates[name] = Estimate(value=value, low=low, high=high)
    return estimates
