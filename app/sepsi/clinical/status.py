"""How far an hour's scores can be trusted, judged by its vital signs."""

import numpy as np

from sepsi.clinical.arrays import Floats, Ints
from sepsi.clinical.hours import Hours
from sepsi.clinical.signals import VITAL_SIGNS

STATUSES = ("ok", "limited", "stale", "withheld")
OK, LIMITED, STALE, WITHHELD = range(len(STATUSES))
STALE_AFTER_HOURS = 12
DORMANT_AFTER = 7 * 24  # hours without any data, after which an open stay gets no more rows
ENOUGH_VITAL_SIGNS = 5
KINDS_IN_A_SET = 3  # of pulse, breathing, pressure, saturation and temperature


def vital_signs_age(hours: Hours) -> Floats:
    """Hours since a set of vital signs was taken: the age of the third newest kind.

    So one fresh temperature does not make the rest look fresh. Where fewer than three kinds were
    ever charted, it is the age of the oldest.
    """
    pressure = np.fmin.reduce([hours.age(f"{of}_bp") for of in ("systolic", "diastolic", "mean")])
    others = map(hours.age, ("heart_rate", "respiratory_rate", "spo2", "temperature"))
    newest = np.sort(np.column_stack([pressure, *others]))[:, :KINDS_IN_A_SET]  # NaN sorts last
    age: Floats = np.fmax.reduce(newest, axis=1)
    return age


def status_of(hours: Hours) -> Ints:
    """An index into STATUSES for each hour."""
    known = np.sum([~np.isnan(hours.age(name)) for name in VITAL_SIGNS], axis=0)
    return np.select(
        [known == 0, vital_signs_age(hours) >= STALE_AFTER_HOURS, known < ENOUGH_VITAL_SIGNS],
        [WITHHELD, STALE, LIMITED],
        OK,
    )
