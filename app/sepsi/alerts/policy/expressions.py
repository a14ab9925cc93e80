"""The parts that conditions are made of, and their evaluation over a batch of moments."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from sepsi.clinical.moments import Moments
from sepsi.risk.scorer import Scores

T = TypeVar("T")
Values = NDArray[Any]  # one for each moment: a number, NaN if unknown, or whether something holds


class Evidence(NamedTuple):
    """A value that made a condition hold."""

    name: str  # of a signal or another term
    value: float
    compared: tuple[float, float] | None = None  # the two sides of the comparison that it is in
    earlier: bool = False  # it is not the latest of its kind


@dataclass(frozen=True, eq=False)
class Expression:
    compute: Callable[["Evaluation"], Values]
    explain: Callable[["Evaluation", int], Iterable[Evidence]] = lambda *_: ()  # at one moment
    is_condition: bool = False


@dataclass
class Evaluation:
    """Works out each expression once, however many conditions share it."""

    scores: Scores
    moments: Moments
    _known: dict[Any, Any] = field(default_factory=dict)

    def __getitem__(self, expression: Expression) -> Values:
        return self.once(expression.compute)

    def once(self, compute: Callable[["Evaluation"], T]) -> T:
        if compute not in self._known:
            self._known[compute] = compute(self)
        known: T = self._known[compute]
        return known


def number(value: float) -> Expression:
    return Expression(lambda on: np.broadcast_to(float(value), len(on.moments)))


def named(
    name: str, compute: Callable[[Evaluation], Values], is_condition: bool = False
) -> Expression:
    """A term that is its own evidence."""
    return Expression(
        compute, lambda on, at: [Evidence(name, float(on.once(compute)[at]))], is_condition
    )


def arithmetic(operation: np.ufunc, left: Expression, right: Expression) -> Expression:
    def compute(on: Evaluation) -> Values:
        with np.errstate(all="ignore"):
            result = np.round(operation(on[left], on[right]), 6)  # so that 38.3 - 37 is 1.3
        return np.where(np.isfinite(result), result, np.nan)

    return Expression(compute, lambda on, at: [*left.explain(on, at), *right.explain(on, at)])


def comparison(operation: np.ufunc, left: Expression, right: Expression) -> Expression:
    """It does not hold where either side is unknown."""

    def explain(on: Evaluation, at: int) -> Iterator[Evidence]:
        for side, other in ((left, right), (right, left)):
            for evidence in side.explain(on, at):
                yield evidence._replace(compared=(float(on[side][at]), float(on[other][at])))

    return Expression(lambda on: operation(on[left], on[right]), explain, True)


def at_least(count: int, parts: list[Expression]) -> Expression:
    """`or` is at least one of the parts, and `and` is all of them."""

    def compute(on: Evaluation) -> Values:
        if count not in (1, len(parts)):
            enough: Values = np.sum([on[part] for part in parts], axis=0) >= count
            return enough
        if count == 1:
            return reduce(np.logical_or, (on[part] for part in parts))
        holds = on[parts[0]]
        for part in parts[1:]:
            if not holds.any():  # so a ward of adults pays nothing for children's conditions
                break
            holds = holds & on[part]
        return holds

    def explain(on: Evaluation, at: int) -> list[Evidence]:
        return [each for part in parts if on[part][at] for each in part.explain(on, at)]

    return Expression(compute, explain, True)


def negation(part: Expression) -> Expression:
    return Expression(lambda on: ~on[part], is_condition=True)


def known(part: Expression) -> Expression:
    return Expression(lambda on: ~np.isnan(on[part]), part.explain, True)
