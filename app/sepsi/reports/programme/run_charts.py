"""The geometry of a run chart. Positions are percentages, so that it fits any width."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np

_MOST_TICKS = 4
_DATES = {
    "day": "{0.day} {0:%b}",
    "week": "{0.day} {0:%b}",
    "month": "{:%b %Y}",
    "year": "{:%Y}",
    "decade": "{:%Y}s",
}


class Point(NamedTuple):
    x: float
    y: float
    period: str
    value: float
    of: int


class RunChart(NamedTuple):
    points: list[Point]
    path: str
    top: float
    median: float
    median_y: float
    ticks: list[tuple[float, str]]


def run_chart(
    periods: Sequence[str], step: str, series: Sequence[Mapping[str, float]], is_share: bool
) -> RunChart | None:
    """The axis starts at zero, and the line breaks at a period without a value."""
    values = np.array([each["value"] for each in series], float)
    if not len(known := np.flatnonzero(np.isfinite(values))):
        return None
    top = 1.0 if is_share else _round_up(values[known].max())
    names = [_DATES[step].format(date.fromisoformat(each)) for each in periods]
    x = ((np.arange(len(values)) + 0.5) * 100 / len(values)).round(2).tolist()
    y = (100 - 100 * values / top).round(1).tolist()
    points = [
        Point(x[at], y[at], names[at], values[at], int(series[at]["of"])) for at in known.tolist()
    ]
    joined = np.diff(known, prepend=-2) == 1
    path = "".join(
        f"{'ML'[join]}{p.x} {p.y}" for p, join in zip(points, joined.tolist(), strict=True)
    )
    middle, every = float(np.median(values[known])), -(-len(values) // _MOST_TICKS)
    ticks = list(zip(x, names, strict=True))[every // 2 :: every]
    return RunChart(points, path, top, middle, round(100 - 100 * middle / top, 1), ticks)


def _round_up(value: float) -> float:
    unit = 10.0 ** np.floor(np.log10(value or 1))
    return float(next(unit * each for each in (1, 2, 3, 4, 5, 6, 8, 10) if unit * each >= value))
