"""The figures of the run charts, in steps of a day or longer."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, timedelta, tzinfo
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from sepsi.clinical.arrays import Bools, Ints
from sepsi.clinical.record.measurements import DAY
from sepsi.reports.programme import response
from sepsi.reports.programme.detection import Rates
from sepsi.reports.programme.history import History, midnight
from sepsi.reports.rates import Rate, ratio

T = TypeVar("T")
# The most days that each is used for.
_STEPS = {"day": 28, "week": 210, "month": 1100, "year": 9000}


def trends(
    history: History, ends: Ints, present: Bools, rates: Rates, zone: tzinfo
) -> dict[str, Any] | None:
    """A stay counts when it ended, an alert when it was raised, and a clock when it started."""
    alerts, bundles = history.alerts or (), [each.bundle for each in history.bundles]
    raised, started = [each.pages[0][0] for each in alerts], [each.clock.start for each in bundles]
    times = np.concatenate([ends[present], raised, started]).astype(np.int64)
    if not history.dated or not len(times):
        return None
    step = next((name for name, most in _STEPS.items() if np.ptp(times) <= most * DAY), "decade")
    first, last = (datetime.fromtimestamp(each, zone).date() for each in (times.min(), times.max()))
    days = list(_starts(first, last, step))
    edges = np.array([midnight(day, zone) for day in days])
    period = np.clip(edges.searchsorted(ends, side="right") - 1, 0, None)

    def of_stays(rate: Rate) -> list[dict[str, float]]:
        part, whole = (np.bincount(period, each * present, len(days)) for each in rate[:2])
        return [
            {"value": rate.per * ratio(a, b), "of": b} for a, b in zip(part, whole, strict=True)
        ]

    def of(items: Sequence[T], times: list[int], measure: Callable[[list[T]], Any]) -> list[Any]:
        order = np.argsort(times, kind="stable")
        cuts = [*np.sort(times).searchsorted(edges), len(times)]
        return [measure([items[at] for at in order[a:b].tolist()]) for a, b in pairwise(cuts)]

    return {
        "step": step,
        "periods": [day.isoformat() for day in days],
        "caught": of_stays(rates["caught"]),
        "pages_per_100_days": of_stays(rates["pages_per_100_days"]),
        "minutes_to_answer": of(alerts, raised, response.minutes_to_answer),
        "dismissed": of(alerts, raised, response.dismissed),
        "minutes_to_antibiotics": of(bundles, started, response.minutes_to_antibiotics),
        "bundles_completed": of(bundles, started, response.completed),
    }


def _starts(first: date, last: date, step: str) -> Iterator[date]:
    for day in (first + timedelta(days) for days in range((last - first).days + 1)):
        start = {
            "day": day,
            "week": day - timedelta(day.weekday()),
            "month": day.replace(day=1),
            "year": day.replace(month=1, day=1),
            "decade": date(day.year // 10 * 10, 1, 1),
        }[step]
        if day in (first, start):
            yield start
