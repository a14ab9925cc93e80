"""The SEPSI paper's predictors: 15 signals over 3 hours, age, sex, month and comorbidities."""

from collections.abc import Iterator

import numpy as np

from sepsi.clinical.arrays import Floats
from sepsi.clinical.hours import Hours
from sepsi.clinical.record.measurements import HOUR
from sepsi.clinical.signals import VITAL_SIGNS
from sepsi.clinical.stays.stay import COMORBIDITIES
from sepsi.risk.features.feature import Feature
from sepsi.runtime.clock import to_datetime

PREDICTORS = (
    *VITAL_SIGNS,
    *("creatinine", "lactate", "wbc", "platelets", "bilirubin", "urine_output", "pao2", "fio2"),
    "gcs",
)


def paper_features(hours: Hours) -> Iterator[Feature]:
    for signal in PREDICTORS:
        window = np.array([hours.last(signal, lag) for lag in (2, 1, 0)])
        for statistic, values in _statistics(window).items():
            yield Feature(f"{signal}_{statistic}", signal, values)
    yield from demographics(hours)
    month = hours.per_stay(lambda stay: to_datetime(stay.start).month if stay.dated else None)
    yield Feature("admission_month", "admission_month", month)
    histories = [dict(stay.comorbidities) for stay in hours.timeline.stays]
    has_records = hours.per_stay(lambda stay: 1 if stay.dated else None)
    for group in COMORBIDITIES:
        since = np.array([history.get(group, np.inf) for history in histories])[hours.stay]
        yield Feature(f"history_{group}", "history", has_records * (since <= hours.hour * HOUR))


def demographics(hours: Hours) -> Iterator[Feature]:
    yield Feature("age", "age", hours.age_at_admission)
    yield Feature("male", "sex", hours.per_stay(lambda stay: stay.sex and stay.sex == "male"))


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
