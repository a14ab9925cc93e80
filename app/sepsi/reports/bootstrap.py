"""Confidence intervals that resample whole stays, since one stay's hours are not independent."""

from collections.abc import Callable, Iterator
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
    drawn = [measure(weight) for weight in draws(included, resamples)]
    return {
        name: estimate(value, np.array([each[name] for each in drawn]))
        for name, value in measure(included.astype(float)).items()
    }


def draws(included: Bools, resamples: int = RESAMPLES) -> Iterator[Floats]:
    """How many times each unit counts, in each resample."""
    random, units = np.random.default_rng(0), np.flatnonzero(included)
    for _ in range(resamples):
        yield np.bincount(random.choice(units, len(units)), None, len(included)).astype(float)


def estimate(value: float, resampled: Floats) -> Estimate:
    defined = resampled[~np.isnan(resampled)]
    enough = 2 * len(defined) > len(resampled)
    low, high = np.percentile(defined, [2.5, 97.5]).tolist() if enough else (np.nan, np.nan)
    return Estimate(value=value, low=low, high=high)
