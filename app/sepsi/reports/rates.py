"""Counts over other counts, kept per stay so that they can be given intervals."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sepsi.clinical.arrays import Bools, Floats
from sepsi.reports.bootstrap import RESAMPLES, Estimate, draws, estimate

_Z = 1.959964  # for a 95% interval


def ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else np.nan


class Rate(NamedTuple):
    """Per stay. Where both are booleans, it is a share of stays."""

    part: Floats | Bools
    whole: Floats | Bools
    per: float = 1
    outside: Floats | None = None  # how much of `part` happened in time that `whole` leaves out

    def times(self, weight: Floats | Bools) -> "Rate":
        outside = None if self.outside is None else self.outside * weight
        return Rate(self.part * weight, self.whole * weight, self.per, outside)

    def value(self, weight: Floats | None = None) -> float:
        """`weight` says how many times each stay counts."""

        def total(each: Floats | Bools) -> float:
            return float(each.sum() if weight is None else each @ weight)

        if self.outside is not None and 2 * total(self.outside) > total(self.part):
            return np.nan  # the two are mostly of different patients or times
        return self.per * ratio(total(self.part), total(self.whole))


class Counted(Estimate):
    count: int
    of: int


def estimates(rates: Mapping[str, Rate], included: Bools | None = None) -> dict[str, Counted]:
    """Over the included stays, by default all.

    A share of stays gets Wilson's interval, which holds for a handful of cases. The rest are
    resampled, since one stay's alerts are not independent.
    """
    if included is None:
        included = np.ones(len(next(iter(rates.values())).part), bool)
    others = {name: rate for name, rate in rates.items() if rate.whole.dtype != bool}
    resampled, weight, found = _resampled(others, included), included.astype(float), {}
    for name, rate in rates.items():
        count, of = int(rate.part @ weight), int(rate.whole @ weight)
        each = (
            estimate(rate.value(weight), resampled[name]) if name in others else _wilson(count, of)
        )
        # Resampling cannot vary what never happened.
        if each["low"] == each["high"] or math.isnan(each["value"]):
            each = Estimate(value=each["value"], low=np.nan, high=np.nan)
        found[name] = Counted(**each, count=count, of=of)
    return found


def _resampled(rates: Mapping[str, Rate], included: Bools) -> dict[str, Floats]:
    """One matrix product serves every rate and resample."""
    if not rates:
        return {}
    weights = np.fromiter(draws(included), (np.float32, (len(included),)), RESAMPLES)
    counts = np.array([each for rate in rates.values() for each in rate[:2]], np.float32)
    sums = (counts @ weights.T).astype(float)
    values = sums[::2] / np.where(sums[1::2], sums[1::2], np.nan)
    return {name: rate.per * each for (name, rate), each in zip(rates.items(), values, strict=True)}


def _wilson(count: int, of: int) -> Estimate:
    if not of:
        return Estimate(value=np.nan, low=np.nan, high=np.nan)
    centre, half = count + _Z**2 / 2, _Z * np.sqrt(count * (of - count) / of + _Z**2 / 4)
    low, high = np.clip(np.array([centre - half, centre + half]) / (of + _Z**2), 0, 1).tolist()
    return Estimate(value=count / of, low=low, high=high)


def share(count: int, of: int) -> Counted:
    return Counted(**_wilson(count, of), count=count, of=of)


class Median(Estimate):
    of: int


def median(values: Sequence[float] | Floats) -> Median:
    """The interval lies between two of the values, whose ranks the sign test gives."""
    ordered, size = np.sort(values).tolist(), len(values)
    rank = math.floor((size + 1 - _Z * math.sqrt(size)) / 2)
    low, high = (ordered[rank - 1], ordered[-rank]) if rank >= 1 else (np.nan, np.nan)
    return Median(value=float(np.median(values)) if size else np.nan, low=low, high=high, of=size)
