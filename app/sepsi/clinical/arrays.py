"""Array types and the few array idioms that the vectorised code shares."""

from collections.abc import Iterable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def integers(numbers: Iterable[int]) -> Ints:
    return np.fromiter(numbers, np.int64)


def selection(rows: Ints | Bools | slice) -> Ints | slice:
    """For indexing several columns, each of which would search a mask anew."""
    if isinstance(rows, np.ndarray) and rows.dtype == bool:
        return slice(None) if rows.all() else np.flatnonzero(rows)
    return cast("Ints | slice", rows)


def run_starts(*columns: NDArray[Any]) -> Ints:
    """Positions at which any of the columns differs from the row before."""
    starts = np.zeros(len(columns[0]), dtype=bool)
    starts[:1] = True
    for column in columns:
        starts[1:] |= column[1:] != column[:-1]
    return np.flatnonzero(starts)


def ranges(starts: Ints, counts: Ints) -> Ints:
    """`range(start, start + count)` for each pair, end to end."""
    offsets = np.cumsum(counts) - counts
    numbers: Ints = np.repeat(starts - offsets, counts) + np.arange(counts.sum())
    return numbers


def positions_in(known: Ints, keys: Ints) -> Ints:
    """Where each key is among the known ones, which differ; anywhere, if it is not among them.

    A key's low bits find nearly all of them at once, and the rest are searched for.
    """
    mask = (1 << (8 * len(known)).bit_length()) - 1
    slots = np.zeros(mask + 1, np.int32)
    slots[known.astype(np.int64, copy=False) & mask] = np.arange(len(known))
    at = slots.take(keys.astype(np.int64, copy=False) & mask).astype(np.intp)
    if len(missed := np.flatnonzero(known.take(at) != keys)):
        order = np.argsort(known)
        at[missed] = order.take(np.searchsorted(known[order], keys[missed]), mode="clip")
    return at


def look_up(table: dict[int, int], keys: Ints, default: Ints | int) -> Ints:
    """`table.get(key, default)` for every key."""
    if not table:
        return np.broadcast_to(default, len(keys)).copy()
    known = integers(table)
    at = positions_in(known, keys)
    return np.where(known[at] == keys, integers(table.values())[at], default)
