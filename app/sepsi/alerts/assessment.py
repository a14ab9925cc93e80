"""What the policy makes of each stay-hour. Episodes are built from this and nothing else."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sepsi.alerts.episodes import Hour
from sepsi.clinical.arrays import Bools, Ints
from sepsi.clinical.moments import Moments


class Finding(NamedTuple):
    """Why a stay-hour asks for attention."""

    trigger: str  # the most severe of those that hold
    value: float  # what that trigger compared; both are finite
    threshold: float
    reason: str  # for a clinician, such as "BP 74/40, lactate 6.8, temperature 39.1"


class Signs(NamedTuple):
    """What the care bundle asks of the policy, at each of the moments that it judged."""

    moments: Moments
    interrupts: Bools  # a `high` or shock trigger holds
    infection: Bools
    hypotension: Bools


@dataclass(frozen=True)
class Assessment:
    """Each array has one entry per scored row.

    A row's entries must not depend on which other rows were scored with it: the service scores
    the present hour alone, and a file is scored whole.
    """

    triggers: dict[str, Ints]  # the Severity that each gives, NONE where it does not hold
    measured: Bools  # the hour brought enough new measurements to show a recovery
    cleared: Bools  # a normal repeat cleared a lone low reading from the end of the hour before
    comfort_care: Bools  # an order is in force; it leaves `triggers` as they are
    finding: Callable[[int], Finding]  # of a row in which a trigger holds
    signs: Callable[[], Signs] | None = None

    @cached_property
    def severity(self) -> Ints:
        highest = np.zeros(len(self.measured), np.int8)
        for each in self.triggers.values():
            highest = np.maximum(highest, each)
        return highest

    def hours(self, hour: Ints, rows: Ints | slice) -> Iterator[Hour]:
        """Some rows as episodes take them. `hour` is that of every row."""
        columns = (hour, self.severity, self.measured, self.cleared, self.comfort_care)
        return map(Hour, *(column[rows].tolist() for column in columns))

    def holding(self, row: int) -> list[str]:
        return [name for name, severity in self.triggers.items() if severity[row]]
