"""What a rule-based score is, and the notation for its printed table."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Protocol

import numpy as np

from sepsi.clinical.arrays import Bools, Floats
from sepsi.clinical.hours import Hours

Population = Literal["adults", "children", "everyone"]
Components = dict[str, Floats]  # points per component; NaN where its inputs are missing

RISE_WINDOW = 3  # hours, as in the SEPSI paper


class Readings(Protocol):
    """What was last charted, as each hour ends (`Hours`) or at any time (`Moments`)."""

    def last(self, name: str) -> Floats: ...
    def age(self, name: str) -> Floats: ...
    def flag(self, name: str) -> Bools: ...


def total(components: Components) -> Floats:
    """A missing component adds no points."""
    points: Floats = np.nansum(list(components.values()), axis=0)
    return points


@dataclass(frozen=True)
class Rule:
    name: str
    label: str
    components: Callable[[Hours], Components]
    threshold: float | None  # None: the score raises no alerts unless a site gives it one
    on_rise: bool = False  # the threshold applies to the rise within RISE_WINDOW
    population: Population = "adults"
    total: Callable[[Components], Floats] = total
    ceiling: Callable[[Hours, Components], Floats] | None = None  # the most that an hour can score
    excludes: Callable[[Hours], Bools] | None = None  # birth stays, for which it is withheld

    @cached_property
    def component_names(self) -> list[str]:
        return list(self.components(Hours.none()))


def covers(population: Population, hours: Hours) -> Bools:
    if population == "everyone":
        return np.ones(len(hours), dtype=bool)
    return hours.child if population == "children" else ~hours.child


def points(value: Floats, *bands: tuple[float, Bools]) -> Floats:
    """The highest points whose condition holds: 0 if none does, NaN if the value is missing.

    Conditions are one-sided, so no value can fall between two printed bands.
    """
    result = value * 0.0
    for awarded, condition in bands:
        np.maximum(result, condition * float(awarded), out=result)
    return result


def highest(*alternatives: Floats) -> Floats:
    """The most points from any input that was measured."""
    result: Floats = np.fmax.reduce(alternatives)
    return result


def added(*parts: Floats) -> Floats:
    """The sum of the points from the inputs that were measured."""
    return np.where(np.isnan(parts).all(axis=0), np.nan, np.nansum(parts, axis=0))


def latest(hours: Readings, **by_signal: Floats) -> Floats:
    """The points from the signal that was charted last; within one hour, the most."""
    ages = [
        np.where(np.isnan(awarded), np.nan, np.floor(hours.age(name)))
        for name, awarded in by_signal.items()
    ]
    newest = np.fmin.reduce(ages)
    return highest(*np.where(ages == newest, list(by_signal.values()), np.nan))


def baseline(hours: Hours, score: Floats) -> Floats:
    """The lowest score in the rise window, where a score is 0 before the stay's first hour.

    The rows must include each one's lead-in (see `Hours.with_lead_in`).
    """
    lowest = score.copy()
    for lag in range(1, RISE_WINDOW):
        same_stay = hours.stay[lag:] == hours.stay[:-lag]
        np.minimum(lowest[lag:], score[:-lag], out=lowest[lag:], where=same_stay)
    lowest[hours.hours_in_stay < RISE_WINDOW - 1] = 0
    return lowest
