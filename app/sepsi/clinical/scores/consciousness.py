"""Level of consciousness, from whichever of GCS and ACVPU was charted last."""

from sepsi.clinical.arrays import Floats
from sepsi.clinical.hours import Hours
from sepsi.clinical.scores.rule import Readings, latest, points

CONFUSED, VOICE, PAIN, UNRESPONSIVE = 1, 2, 3, 4


def altered_mentation(hours: Readings) -> Floats:
    """1 for a GCS below 15 or anything but alert."""
    gcs, acvpu = hours.last("gcs"), hours.last("acvpu")
    ceiling = hours.last("gcs_ceiling")
    return latest(
        hours,
        gcs=points(gcs, (1, gcs < 15)),
        gcs_ceiling=points(ceiling, (1, ceiling < 15)),
        acvpu=points(acvpu, (1, acvpu >= CONFUSED)),
    )


def avpu(hours: Hours) -> Floats:
    """0 alert, 1 responds to voice, 2 responds to pain, 3 unresponsive."""
    gcs, acvpu = hours.last("gcs"), hours.last("acvpu")
    return latest(
        hours,
        gcs=points(gcs, (1, gcs < 14), (2, gcs < 10), (3, gcs < 4)),
        acvpu=points(acvpu, (1, acvpu >= VOICE), (2, acvpu >= PAIN), (3, acvpu >= UNRESPONSIVE)),
    )
