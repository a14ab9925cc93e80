"""How far an hour's scores can be trusted, judged by its vital signs."""

import numpy as np

from sepsi.clinical.arrays import Ints
from sepsi.clinical.hours import Hours
from sepsi.clinical.signals import VITAL_SIGNS

STATUSES = ("ok", "limited", "stale", "withheld")
OK, LIMITED, STALE, WITHHELD = range(len(STATUSES))
STALE_AFTER_HOURS = 12
DORMANT_AFTER = 7 * 24  # hours without any data, after which an open stay gets no more rows
ENOUGH_VITAL_SIGNS = 5


def status_of(hours: Hours) -> Ints:
    """An index into STATUSES for each hour."""
    ages = np.array([hours.age(name) for name in VITAL_SIGNS])
    known = (~np.isnan(ages)).sum(axis=0)
    return np.select(
        [known == 0, np.fmin.reduce(ages) >= STALE_AFTER_HOURS, known < ENOUGH_VITAL_SIGNS],
        [WITHHELD, STALE, LIMITED],
        OK,
    )
