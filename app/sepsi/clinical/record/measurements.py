"""Checked values in canonical units, as columns. Every source of data produces these."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntFlag
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from sepsi.clinical.arrays import Bools, Floats, Ints, selection
from sepsi.clinical.signals import INFUSIONS, SIGNALS

HOUR = 3600
DAY = 24 * HOUR
ANY_AGE = 3650 * DAY  # of a value that does not go stale, such as a weight
STILL_RUNNING = 2**31 - 1  # the span of an infusion that has no end yet
DECIMALS = 4  # values are rounded, so that a converted 1.2 is not 1.19999 at a cut-off

COLUMN_TYPES: dict[str, Any] = {
    "record": np.int64,
    "patient": np.int64,
    "encounter": np.int64,
    "time": np.int64,
    "span": np.int32,
    "signal": np.uint8,
    "flags": np.uint8,
    "value": np.float64,
}

_IS_INFUSION = np.isin(np.arange(256), [SIGNALS[name].id for name in INFUSIONS])


class Flag(IntFlag):
    """What a reader of a value should know about it. The numbers are stored."""

    BOUND = 1  # reported as "< x" or "> x"
    APPROXIMATE_TIME = 2  # no clinical time of day was given
    DERIVED = 4
    UNKNOWN_DOSE = 8  # the drug runs, and counts in its lowest band
    PER_PATIENT = 16  # an infusion rate not yet divided by weight
    UNCONFIRMED = 32  # only in values stored by 0.1.0, and ignored
    CARRIED = 64  # stands in for dropped history; what follows from it was carried too


def key_of(name: str) -> int:
    """A stable 63-bit stand-in for an id, so that ids of any length fit in a column."""
    return xxh3_64_intdigest(name.encode()) >> 1 if name else 0


def keys_of(names: Sequence[str]) -> Ints:
    """`key_of` for many ids, none of them empty."""
    hashes = np.fromiter(map(xxh3_64_intdigest, map(str.encode, names)), np.uint64, len(names))
    return (hashes >> np.uint64(1)).astype(np.int64)


def hour_of(time: Any) -> Any:
    """The first round hour at or after a time, counted from the epoch."""
    return (time + (HOUR - 1)) // HOUR


@dataclass(frozen=True)
class Measurements:
    record: Ints  # key of the resource that the value came from
    patient: Ints
    encounter: Ints  # 0 when there is none
    time: Ints  # clinical time in seconds: an infusion's start, a collection's end
    span: Ints  # seconds that an infusion ran or a volume was collected for; 0 when not stated
    signal: Ints
    flags: Ints
    value: Floats

    @classmethod
    def of(cls, **columns: Any) -> "Measurements":
        """Build from sequences or scalars; columns left out are zero."""
        size = len(columns["time"])
        given = (np.asarray(columns.get(name, 0), dtype) for name, dtype in COLUMN_TYPES.items())
        return cls(*(e if e.shape == (size,) else np.broadcast_to(e, size) for e in given))

    @classmethod
    def of_rows(cls, rows: Sequence[tuple[Any, ...]]) -> "Measurements":
        """Each has a cell for every column, in their order."""
        return cls.of(**{name: [row[at] for row in rows] for at, name in enumerate(COLUMN_TYPES)})

    @classmethod
    def join(cls, parts: Sequence["Measurements"]) -> "Measurements":
        parts = [part for part in parts if len(part)] or [cls.of(time=[])]
        if len(parts) == 1:
            return parts[0]
        return cls(*map(np.concatenate, zip(*(part.columns() for part in parts), strict=True)))

    def columns(self) -> list[NDArray[Any]]:
        return [getattr(self, field.name) for field in fields(self)]

    @property
    def lasts(self) -> Ints:
        """Seconds past its time that each measurement speaks of: only an infusion has any."""
        return self.span * _IS_INFUSION.take(self.signal)

    @cached_property
    def end(self) -> Ints:
        return self.time + self.lasts if self.span.any() else self.time

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: Ints | Bools | slice) -> "Measurements":
        rows = selection(rows)
        return Measurements(*(column[rows] for column in self.columns()))
