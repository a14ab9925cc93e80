"""Scored hours as plain numbers that need no timeline. Fresh and stored hours are both of these."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple, cast

import msgspec
import numpy as np
from numpy.typing import NDArray

from sepsi.clinical.arrays import Bools, Ints
from sepsi.clinical.record.measurements import HOUR
from sepsi.clinical.scores import RULES
from sepsi.clinical.signals import INPUTS, SIGNALS
from sepsi.clinical.status import STALE, STATUSES
from sepsi.risk.hour_views import UNUSUAL, InputView, ScoreViewer, input_views, score_viewer
from sepsi.risk.scorer import DECIMALS, Definition, Scores
from sepsi.runtime.clock import to_iso
from sepsi.views.scores import HourScores, Score, Status

Numbers = NDArray[np.float32]


class Legend(msgspec.Struct, frozen=True, dict=True):
    """What an hour's numbers are, with the thresholds and model versions then in force.

    In order: each score's value, reference and components; each input's value; each input's age
    in seconds. Stored with the scores, so that they outlast a change of scores, signals or models.
    The reference is the baseline of a rise, or else any threshold of the hour's care setting.
    """

    scores: tuple[tuple[Definition, tuple[str, ...]], ...]  # each with its components' names
    inputs: tuple[tuple[str, str], ...]  # name and unit

    @classmethod
    def of(cls, definitions: Iterable[Definition]) -> "Legend":
        return cls(
            tuple(
                (each, tuple(RULES[each.name].component_names) if each.name in RULES else ())
                for each in definitions
            ),
            tuple((name, SIGNALS[name].unit) for name in INPUTS),
        )

    @cached_property
    def definitions(self) -> dict[str, Definition]:
        return {each.name: each for each, _ in self.scores}

    @cached_property
    def labels(self) -> dict[str, str]:
        return {each.name: each.label for each, _ in self.scores}

    @cached_property
    def leads(self) -> dict[str, str]:
        """The lead score of each population that has one."""
        return {each.population: each.name for each, _ in self.scores if each.leads}

    @cached_property
    def spans(self) -> dict[str, tuple[int, int]]:
        """Where each score's numbers start and stop."""
        bounds = accumulate((2 + len(components) for _, components in self.scores), initial=0)
        return dict(zip(self.definitions, pairwise(bounds), strict=True))

    @cached_property
    def width(self) -> int:
        return sum(stop - start for start, stop in self.spans.values()) + 2 * len(self.inputs)

    @cached_property
    def input_table(self) -> NDArray[np.object_]:
        """A row of the inputs' names, and one of their units."""
        return np.array(self.inputs, object).T

    @cached_property
    def viewers(self) -> list[tuple[str, slice, ScoreViewer]]:
        """Each with its part of the buffer of an hour's numbers."""
        size = np.float32().itemsize
        return [
            (name, slice(start * size, stop * size), score_viewer(*score))
            for score, (name, (start, stop)) in zip(self.scores, self.spans.items(), strict=True)
        ]


@dataclass(frozen=True)
class ScoredHours:
    """A row for each hour."""

    legend: Legend
    hour: Ints  # counted from the epoch
    numbers: Numbers  # NaN where withheld or not measured
    flags: NDArray[np.uint8]  # of each input
    status: Ints
    child: Bools
    suspected_infection: Bools

    @classmethod
    def of(cls, scores: Scores) -> "ScoredHours":
        hours, nothing = scores.hours, np.full(len(scores.hours), np.nan)
        numbers = []
        for result in scores.results.values():
            reference = result.baseline if result.definition.on_rise else result.high
            numbers += [
                result.value,
                nothing if reference is None else reference,
                *result.components.values(),
            ]
        numbers += [hours.last(name) for name in INPUTS]
        numbers += [np.round(hours.age(name) * HOUR) for name in INPUTS]
        flags = [hours.flags(name) | scores.unusual.get(name, 0) * UNUSUAL for name in INPUTS]
        return cls(
            Legend.of(result.definition for result in scores.results.values()),
            hours.hour,
            np.ascontiguousarray(np.array(numbers, np.float32).T),
            np.array(flags).astype(np.uint8).T,
            scores.status,
            hours.child,
            hours.flag("suspected_infection"),
        )

    def __len__(self) -> int:
        return len(self.hour)

    def __getitem__(self, rows: list[int]) -> "ScoredHours":
        columns = (getattr(self, each.name)[rows] for each in fields(self)[1:])
        return ScoredHours(self.legend, *columns)

    def __iter__(self) -> Iterator["ScoredHour"]:
        columns = (self.hour.tolist(), self.status.tolist(), self.child.tolist())
        return (ScoredHour(self, row, *each) for row, each in enumerate(zip(*columns, strict=True)))

    @property
    def scores(self) -> dict[str, Numbers]:
        return {name: self.numbers[:, start] for name, (start, _) in self.legend.spans.items()}

    @property
    def risks(self) -> list[float | None]:
        """The probabilities of the adults' lead model, as they are served."""
        if (lead := self.legend.leads.get("adults")) is None:
            return [None] * len(self)
        values = self.scores[lead].astype(float).round(DECIMALS).tolist()
        return [None if value != value else value for value in values]

    @property
    def inputs(self) -> dict[str, Numbers]:
        return self._by_input(self.numbers.T[-2 * len(self.legend.inputs) :])

    @property
    def ages(self) -> dict[str, Numbers]:
        """Of the inputs, in hours."""
        return self._by_input(self.numbers.T[-len(self.legend.inputs) :] / np.float32(HOUR))

    def _by_input(self, columns: Numbers) -> dict[str, Numbers]:
        return dict(zip((name for name, _ in self.legend.inputs), columns, strict=False))


class ScoredHour(NamedTuple):
    table: ScoredHours
    row: int
    hour: int
    status: int  # an index into STATUSES
    child: bool

    @property
    def legend(self) -> Legend:
        return self.table.legend

    @property
    def lead(self) -> str | None:
        return self.table.legend.leads.get("children" if self.child else "adults")

    def value(self, score: str) -> float:
        """Unrounded, for sorting and charts. NaN if the score was withheld or not in force."""
        span = self.table.legend.spans.get(score)
        return self.table.numbers.item(self.row, span[0]) if span else np.nan

    def view(
        self, admission_hour: int = 0, inputs: bool = False, stale: bool = False
    ) -> HourScores:
        """`stale` says that the vital signs have grown too old since the hour was scored."""
        status = STALE if stale else self.status
        view: HourScores = {
            "time": to_iso(self.hour * HOUR),
            "hour": self.hour - admission_hour,
            "status": cast(Status, STATUSES[status]),
            "lead": self.lead,
            "scores": self._scores(status),
            "suspected_infection": self.table.suspected_infection.item(self.row) or None,
        }
        if inputs:
            view["inputs"] = msgspec.to_builtins(next(inputs_of([self])))
        return view

    def _scores(self, status: int) -> dict[str, Score]:
        numbers, child = self.table.numbers[self.row].tobytes(), self.child
        return {name: view(numbers[at], status, child) for name, at, view in self.legend.viewers}


def inputs_of(hours: Iterable[ScoredHour]) -> Iterator[dict[str, InputView]]:
    """Each hour's inputs, for encoding. Neighbours from one table are worked out together."""
    for _, group in groupby(hours, lambda each: id(each.table)):
        tables, rows, *_ = zip(*group, strict=True)
        table, at = tables[0], np.array(rows)
        numbers = table.numbers[at, -2 * len(table.legend.inputs) :]
        times = table.hour[at] * HOUR
        yield from input_views(table.legend.input_table, numbers, table.flags[at], times)
