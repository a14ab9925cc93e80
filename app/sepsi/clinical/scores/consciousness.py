"""Level of consciousness, from whichever of GCS and ACVPU was charted last."""

import numpy as np

from sepsi.clinical.arrays import Floats
from sepsi.clinical.hours import Hours
from sepsi.clinical.scores.rule import highest, points

CONFUSED, VOICE, PAIN, UNRESPONSIVE = 1, 2, 3, 4


def altered_mentation(hours: Hours) -> Floats:
    """1 for a GCS below 15 or anything but alert."""
    gcs, acvpu = hours.last("gcs"), hours.last("acvpu")
    return _latest(hours, points(gcs, (1, gcs < 15)), points(acvpu, (1, acvpu >= CONFUSED)))


def avpu(hours: Hours) -> Floats:
    """0 alert, 1 responds to voice, 2 responds to pain, 3 unresponsive."""
    gcs, acvpu = hours.last("gcs"), hours.last("acvpu")
    return _latest(
        hours,
        points(gcs, (1, gcs < 14), (2, gcs < 10), (3, gcs < 4)),
        points(acvpu, (1, acvpu >= VOICE), (2, acvpu >= PAIN), (3, acvpu >= UNRESPONSIVE)),
    )


def _latest(hours: Hours, from_gcs: Floats, from_acvpu: Floats) -> Floats:
    """Charted in the same hour, the worse counts."""
    gcs_age, acvpu_age = np.floor(hours.age("gcs")), np.floor(hours.age("acvpu"))
    return highest(
        np.where(acvpu_age < gcs_age, np.nan, from_gcs),
        np.where(gcs_age < acvpu_age, np.nan, from_acvpu),
    )
