"""Which of a stay's moves or flags held at given times."""

from collections.abc import Sequence

import numpy as np

from sepsi.clinical.arrays import Ints
from sepsi.clinical.stays.stay import TIME_BITS

_OPEN = 2 ** (TIME_BITS - 2)


def period_at(periods: Sequence[tuple[int, int, int | None]], stay: Ints, time: Ints) -> Ints:
    """For each stay and time, the index of the period that covers it, or -1.

    A period is a stay's index, a start and an inclusive end. They are in order and do not overlap.
    """
    rows = [(owner, start, _OPEN if end is None else end) for owner, start, end in periods]
    owner, start, end = np.array([*rows, (-1, 0, 0)], np.int64).T
    begun = (owner[:-1] << TIME_BITS) + start[:-1]
    at = np.searchsorted(begun, (stay.astype(np.int64) << TIME_BITS) + time, side="right") - 1
    return np.where((owner[at] == stay) & (time <= end[at]), at, -1)
