"""Array types and the few array idioms that the vectorised code shares."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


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


def look_up(table: dict[int, int], keys: Ints, default: Ints | int) -> Ints:
    """`table.get(key, default)` for every key."""
    if not table:
        return np.broadcast_to(default, len(keys)).copy()
    known = np.fromiter(table, np.int64, len(table))
    order = np.argsort(known)
    at = order[np.minimum(np.searchsorted(known[order], keys), len(known) - 1)]
    values = np.fromiter(table.values(), np.int64, len(table))
    return np.where(known[at] == keys, values[at], default)
