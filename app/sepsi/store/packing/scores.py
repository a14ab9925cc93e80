"""A scored hour as bytes. All numbers are little-endian.

Format 1: the legend's numbers as float32s; then a byte for each input's flags, one for the status
and one that is 1 for a child.
"""

from collections.abc import Sequence

import numpy as np

from sepsi.risk.scored_hours import Legend, ScoredHours
from sepsi.store.packing import split


def pack(scored: ScoredHours) -> list[bytes]:
    small = np.column_stack([scored.flags, scored.status, scored.child]).astype(np.uint8)
    table = np.hstack([scored.numbers.astype("<f4", copy=False).view(np.uint8), small])
    return split(table.ravel(), np.arange(len(table)) * table.shape[1])


def unpack(legend: Legend, hours: Sequence[int], rows: Sequence[bytes]) -> ScoredHours:
    kind = np.dtype([("numbers", "<f4", legend.width), ("small", "u1", len(legend.inputs) + 2)])
    table = np.frombuffer(b"".join(rows), kind)
    numbers, small = table["numbers"].astype(np.float32), table["small"]
    return ScoredHours(
        legend, np.array(hours, np.int64), numbers, small[:, :-2], small[:, -2], small[:, -1] == 1
    )
