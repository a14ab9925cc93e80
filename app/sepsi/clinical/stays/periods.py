"""Which of a stay's moves or flags held at given times."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from sepsi.clinical.arrays import Ints
from sepsi.clinical.record.facts import Move
from sepsi.clinical.stays.stay import TIME_BITS, Stay, position_of

_OPEN = 2 ** (TIME_BITS - 2)


class Periods:
    """Each is a stay's index, a start and an inclusive end. They are in order, and disjoint."""

    def __init__(
        self, periods: Sequence[tuple[int, int, int | None]], stays: Sequence[Stay]
    ) -> None:
        rows = [(owner, start, _OPEN if end is None else end) for owner, start, end in periods]
        self._owner, start, self._end = np.array([*rows, (-1, 0, 0)], np.int64).T
        self._begun = position_of(self._owner[:-1], start[:-1])
        self._discharge = np.array([stay.end for stay in stays if rows], np.float64)

    def at(self, stay: Ints, time: Ints) -> Ints:
        """For each stay and time, the index of the period that covers it, or -1.

        A stay's last hour is judged at the discharge.
        """
        if not len(self._begun):
            return np.full(len(stay), -1)
        time = np.fmin(time, self._discharge[stay]).astype(np.int64)
        at = np.searchsorted(self._begun, position_of(stay, time), side="right") - 1
        return np.where((self._owner[at] == stay) & (time <= self._end[at]), at, -1)


class StayPeriods:
    """Those of a batch of stays, gathered once however often they are asked for."""

    def __init__(self, stays: Sequence[Stay]) -> None:
        self._stays = stays
        self._flags: dict[str, Periods] = {}

    @cached_property
    def moves(self) -> list[tuple[int, Move]]:
        """Each with its stay's index."""
        return [(at, move) for at, stay in enumerate(self._stays) for move in stay.moves]

    @cached_property
    def of_moves(self) -> Periods:
        return Periods([(at, move.start or 0, move.end) for at, move in self.moves], self._stays)

    @cached_property
    def settings(self) -> NDArray[np.str_]:
        """Of each move, and lastly of none. An unknown one counts as a ward."""
        names = ("ward" if move.setting == "unknown" else move.setting for _, move in self.moves)
        return np.array([*names, "ward"])

    @cached_property
    def into_intensive_care(self) -> Ints:
        """The positions at which a patient moved there from another setting."""
        moved = [
            (at, move.start or 0)
            for (before, last), (at, move) in pairwise(self.moves)
            if before == at and last.setting != move.setting == "intensive_care"
        ]
        return position_of(*np.array(moved, np.int64).reshape(-1, 2).T)

    def of_flag(self, name: str) -> Periods:
        if name not in self._flags:
            periods = [
                (at, each.start, each.end and each.end - 1)
                for at, stay in enumerate(self._stays)
                for each in stay.flags
                if each.name == name
            ]
            self._flags[name] = Periods(periods, self._stays)
        return self._flags[name]
