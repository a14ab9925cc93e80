"""Values per kilogram, which give no amount until their stay has a weight."""

import numpy as np

from sepsi.clinical.arrays import Bools, Ints
from sepsi.clinical.record.measurements import Measurements, hour_of
from sepsi.clinical.signals import SIGNALS


def per_kilogram(values: Measurements) -> Bools:
    found: Bools = values.signal == SIGNALS["urine_per_kg"].id
    return found


def count_unweighed(values: Measurements, owner: Ints, known: Measurements, of_known: Ints) -> int:
    """How many have no weight among the `known` by the end of their hour. Owners index stays."""
    wanting = per_kilogram(values) & (owner >= 0)
    if not wanting.any():
        return 0
    weights = (known.signal == SIGNALS["weight"].id) & (of_known >= 0)
    first = np.full(max(owner.max(), of_known.max(initial=0)) + 1, np.iinfo(np.int64).max)
    np.minimum.at(first, of_known[weights], hour_of(known.time[weights]))
    return int(np.count_nonzero(first[owner[wanting]] > hour_of(values.time[wanting])))
