"""The SEPSI paper's predictors: 15 signals over 3 hours, age, sex, month and comorbidities."""

from collections.abc import Iterator
from functools import cache, lru_cache, partial

import numpy as np

from sepsi.clinical.arrays import Floats
from sepsi.clinical.hours import Hours
from sepsi.clinical.record.measurements import HOUR
from sepsi.clinical.signals import VITAL_SIGNS
from sepsi.clinical.stays.stay import COMORBIDITIES, Stay
from sepsi.risk.features.feature import Feature
from sepsi.runtime.clock import to_datetime

PREDICTORS = (
    *VITAL_SIGNS,
    *("creatinine", "lactate", "wbc", "platelets", "bilirubin", "urine_output", "pao2", "fio2"),
    "gcs",
)
STATISTICS = ("mean", "std", "median", "min", "max", "last")


def paper_features(hours: Hours) -> Iterator[Feature]:
    @lru_cache(maxsize=1)
    def statistics(signal: str) -> dict[str, Floats]:
        return _statistics(np.array([hours.last(signal, lag) for lag in (2, 1, 0)]))

    def statistic(signal: str, name: str) -> Floats:
        return statistics(signal)[name]

    @cache
    def has_records() -> Floats:
        return hours.per_stay(lambda stay: 1 if stay.dated else None)

    @cache
    def diagnosed() -> dict[str, Floats]:
        stays = hours.timeline.stays
        since = {group: np.full(len(stays), np.inf) for group in COMORBIDITIES}
        for index, stay in enumerate(stays):
            for group, time in stay.comorbidities:
                if group in since:
                    since[group][index] = time
        return since

    def history(group: str) -> Floats:
        known: Floats = has_records() * (diagnosed()[group][hours.stay] <= hours.hour * HOUR)
        return known

    for signal in PREDICTORS:
        for name in STATISTICS:
            yield Feature(f"{signal}_{name}", signal, partial(statistic, signal, name))
    yield from demographics(hours)
    yield Feature("admission_month", "admission_month", lambda: hours.per_stay(_month))
    for group in COMORBIDITIES:
        yield Feature(f"history_{group}", "history", partial(history, group))


def demographics(hours: Hours) -> Iterator[Feature]:
    yield Feature("age", "age", lambda: hours.age_at_admission)
    yield Feature("male", "sex", lambda: hours.per_stay(lambda s: s.sex and s.sex == "male"))


def _month(stay: Stay) -> int | None:
    return to_datetime(stay.start).month if stay.dated else None


def _statistics(window: Floats) -> dict[str, Floats]:
    """Over the hours of the window that have a value; a single value has no deviation."""
    known = ~np.isnan(window)
    count = known.sum(axis=0)
    low, high = np.fmin.reduce(window), np.fmax.reduce(window)
    with np.errstate(invalid="ignore", divide="ignore"):
        total = np.where(known, window, 0).sum(axis=0)
        mean = total / count
        squares = np.where(known, (window - mean) ** 2, 0).sum(axis=0)
        deviation = np.where(count > 1, np.sqrt(squares / (count - 1)), np.nan)
    return {
        "mean": mean,
        "std": np.round(deviation, 6),
        "median": np.where(count == 3, total - low - high, mean),
        "min": low,
        "max": high,
        "last": np.where(known[2], window[2], np.where(known[1], window[1], window[0])),
    }
