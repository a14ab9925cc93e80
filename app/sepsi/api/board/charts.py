"""The geometry of the charts. Positions are percentages, so that a chart fits any width."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sepsi.api.board.wording import Times
from sepsi.clinical.arrays import Floats
from sepsi.clinical.record.measurements import HOUR
from sepsi.clinical.samples import Samples
from sepsi.clinical.signals import SIGNALS
from sepsi.clinical.status import STALE_AFTER_HOURS

_MOST_DOTS = 200
_MOST_TICKS = 8
_LABEL_ROOM, _NARROW_LABEL_ROOM = 5, 13  # percent of the width
# The least that each axis spans, so that noise does not look like a trend. Not normal ranges.
_VITAL_AXES = {
    "heart_rate": (60, 120),
    "respiratory_rate": (10, 25),
    "systolic_bp": (90, 150),
    "diastolic_bp": (50, 90),
    "mean_bp": (60, 100),
    "spo2": (88, 100),
    "temperature": (36, 39),
}


class Dot(NamedTuple):
    x: float
    y: float
    time: float
    value: float
    labelled: bool = False
    when_narrow: bool = False  # its label has room on a phone too


@dataclass(frozen=True)
class Plot:
    path: str
    dots: list[Dot]
    low: float
    high: float

    def y(self, value: float) -> float:
        return round(100 * (self.high - value) / (self.high - self.low), 1)


@dataclass(frozen=True)
class Axis:
    start: float
    end: float

    def x(self, time: float) -> float:
        return round(100 * (time - self.start) / (self.end - self.start), 2)

    def ticks(self, times: Times) -> list[tuple[float, str]]:
        """At round local hours; midnight shows its date."""
        hours = (self.end - self.start) / HOUR / _MOST_TICKS
        step = next((each for each in (1, 2, 3, 6, 12) if each >= hours), 24 * -(-hours // 24))
        local, ticks = times.local(self.start).replace(hour=0, minute=0, second=0), []
        while (x := self.x(local.timestamp())) < 98:
            if x > 2:
                ticks.append((x, f"{local:%H:%M}" if local.hour else f"{local.day} {local:%b}"))
            local += timedelta(hours=step)
        return ticks

    def plot(self, time: Floats, value: Floats, low: float, high: float, gap: float) -> Plot:
        """The line breaks where nothing is known for over `gap` seconds."""
        shown = (time >= self.start) & ~np.isnan(value)
        time, value = time[shown], value[shown]
        run = np.cumsum(np.diff(time, prepend=-np.inf) > gap)
        kept = _extremes(value)
        plot = Plot("", [], float(value.min(initial=low)), float(value.max(initial=high)))
        path, dots = [], []
        for at, before in zip(kept, [-1, *kept], strict=False):
            x, y = self.x(min(float(time[at]), self.end)), plot.y(float(value[at]))
            path.append(f"{'L' if before >= 0 and run[at] == run[before] else 'M'}{x} {y}")
            dots.append(Dot(x, y, float(time[at]), float(value[at])))
        return Plot("".join(path), _with_labels(dots), plot.low, plot.high)

    def trend(self, time: list[int], risk: list[float], threshold: float | None) -> Plot:
        """A small `risk` for a row of the list: a line and its last dot, with no labels."""
        points = [each for each in zip(time, risk, strict=True) if each[0] >= self.start]
        plot = Plot("", [], 0, max([_risk_room(threshold), *(value for _, value in points)]))
        path = "".join(
            f"{'M' if at - before > HOUR else 'L'}{self.x(at):.0f} {plot.y(value):.0f}"
            for (before, _), (at, value) in pairwise([(0, 0.0), *points])
        )
        last = [Dot(self.x(at), plot.y(value), at, value) for at, value in points[-1:]]
        return Plot(path, last, plot.low, plot.high)

    def risk(self, time: Floats, value: Floats, threshold: float | None) -> Plot:
        return self.plot(time, value, 0, _risk_room(threshold), HOUR)

    def strips(self, samples: Mapping[str, Samples]) -> tuple[dict[str, Plot], dict[str, Plot]]:
        """The vital signs, and everything else that was measured within the axis."""
        vital: dict[str, Plot] = {}
        other: dict[str, Plot] = {}
        for name, each in samples.items():
            each = each[each.time >= self.start]
            if not len(each):
                continue
            middle = float(np.median(each.value))
            room = 0.1 if name == "ph" else abs(middle) / 4 or 1
            low, high = _VITAL_AXES.get(name, (middle - room, middle + room))
            joined = STALE_AFTER_HOURS * HOUR if name in _VITAL_AXES else self.end - self.start
            gap = joined if SIGNALS[name].kind != "infusion" else HOUR
            plot = self.plot(each.time.astype(float), each.value, low, high, gap)
            (vital if name in _VITAL_AXES else other)[name] = plot
        return vital, other


def _risk_room(threshold: float | None) -> float:
    """The threshold is always in view, so that heights compare between patients."""
    return 1.5 * (threshold or 0.1)


def _with_labels(dots: list[Dot]) -> list[Dot]:
    """As many as have room: first the latest, the highest and the lowest."""
    newest_first = dots[::-1]
    by_value = sorted(newest_first, key=lambda dot: dot.value)
    wide = _spaced([*dots[-1:], *by_value[-1:], *by_value[:1], *newest_first], _LABEL_ROOM)
    narrow = _spaced(wide, _NARROW_LABEL_ROOM)
    labelled = {dot: dot._replace(labelled=True, when_narrow=dot in narrow) for dot in wide}
    return [labelled.get(dot, dot) for dot in dots]


def _spaced(dots: list[Dot], room: float) -> list[Dot]:
    chosen: list[Dot] = []
    for dot in dots:
        if all(abs(dot.x - other.x) >= room for other in reversed(chosen)):
            chosen.append(dot)
    return chosen


def _extremes(value: Floats) -> list[int]:
    """The positions to draw: of dense data, each stretch's lowest and highest, and the last."""
    if len(value) <= _MOST_DOTS:
        return list(range(len(value)))
    bounds = np.linspace(0, len(value), _MOST_DOTS // 2 + 1).astype(int).tolist()
    kept = {
        start + int(pick(value[start:end]))
        for start, end in pairwise(bounds)
        for pick in (np.argmin, np.argmax)
    }
    return sorted(kept | {len(value) - 1})
