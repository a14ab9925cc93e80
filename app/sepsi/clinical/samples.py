"""One signal's values across a batch of stays, at their own times."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sepsi.clinical.arrays import Bools, Floats, Ints, run_starts, selection
from sepsi.clinical.record.measurements import DECIMALS, HOUR, Flag, hour_of
from sepsi.clinical.signals import Signal
from sepsi.clinical.stays.stay import position_of


@dataclass(frozen=True)
class Samples:
    """Sorted by stay, then time, once `ordered` has been applied."""

    stay: Ints
    time: Ints
    value: Floats
    flags: Ints
    span: Ints

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: Ints | Bools | slice) -> "Samples":
        rows = selection(rows)
        return Samples(*(column[rows] for column in self._columns()))

    def __add__(self, other: "Samples") -> "Samples":
        if not (len(self) and len(other)):
            return self if len(self) else other
        return Samples(*map(np.concatenate, zip(self._columns(), other._columns(), strict=True)))

    def _columns(self) -> tuple[Any, ...]:
        return self.stay, self.time, self.value, self.flags, self.span

    @cached_property
    def position(self) -> Ints:
        return position_of(self.stay, self.time)

    @cached_property
    def hour_position(self) -> Ints:
        """The position of the end of each sample's hour."""
        position: Ints = self.position + (hour_of(self.time) * HOUR - self.time)
        return position

    def ordered(self, signal: Signal) -> "Samples":
        """In time order, with the worse of two simultaneous values last.

        Nothing about the order may depend on which arrived first.
        """
        if len(self) < 2 or (self.position[1:] > self.position[:-1]).all():
            return self
        order = np.argsort(self.position, kind="stable")
        position = self.position[order]
        tied = np.zeros(len(self), dtype=bool)
        tied[1:] = position[1:] == position[:-1]
        tied[:-1] |= tied[1:]
        ties = order[tied]
        badness = self.value[ties] if signal.worse == "high" else -self.value[ties]
        order[tied] = ties[np.lexsort((self.span[ties], self.flags[ties], badness, position[tied]))]
        return self[order]

    def latest(self, positions: Ints, within: int | Ints) -> Floats:
        """The last value at or before each position and at most `within` seconds older."""
        if not (len(self) and len(positions)):
            return np.full(len(positions), np.nan)
        at = np.searchsorted(self.position, positions, side="right") - 1
        return np.where(
            (at >= 0) & (positions - self.position[at] <= within), self.value[at], np.nan
        )

    def derived(self, value: Floats) -> "Samples":
        """New values at these samples' times; those that came out missing are left out."""
        if not len(self):
            return self
        flags = self.flags & np.uint8(Flag.CARRIED) | np.uint8(Flag.DERIVED)
        return replace(self, value=np.round(value, DECIMALS), flags=flags)[~np.isnan(value)]

    def hourly_totals(self) -> "Samples":
        """One sample an hour, whose span reaches back to the earliest stated start."""
        if not len(self):
            return self
        starts = run_starts(self.hour_position)
        last = self[np.append(starts[1:], len(self)) - 1]
        return replace(
            last,
            value=np.add.reduceat(self.value, starts).round(DECIMALS),
            span=np.where(self.span[starts] > 0, last.time - (self.time - self.span)[starts], 0),
        )
