"""NEWS2 (Royal College of Physicians 2017)."""

import numpy as np

from sepsi.clinical.arrays import Floats
from sepsi.clinical.scores.consciousness import altered_mentation
from sepsi.clinical.scores.oxygen import on_oxygen
from sepsi.clinical.scores.rule import Components, Readings, Rule, points


def saturation(hours: Readings, oxygen: Floats) -> Floats:
    """Scale 2 is for hypercapnic respiratory failure, where the target is 88 to 92%."""
    spo2 = hours.last("spo2")
    scale_1 = points(spo2, (3, spo2 <= 91), (2, spo2 <= 93), (1, spo2 <= 95))
    if not (hypercapnia := hours.flag("hypercapnia")).any():
        return scale_1
    given = oxygen == 1
    scale_2 = points(
        spo2,
        *((3, spo2 <= 83), (2, spo2 <= 85), (1, spo2 <= 87)),
        *((1, given & (spo2 >= 93)), (2, given & (spo2 >= 95)), (3, given & (spo2 >= 97))),
    )
    return np.where(hypercapnia, scale_2, scale_1)


def components(hours: Readings) -> Components:
    """A value between two printed bands takes the one nearer to normal."""
    breathing, oxygen = hours.last("respiratory_rate"), on_oxygen(hours)
    systolic, pulse = hours.last("systolic_bp"), hours.last("heart_rate")
    celsius = hours.last("temperature")
    return {
        "respiratory_rate": points(
            breathing,
            *((3, breathing <= 8), (1, breathing <= 11)),
            *((2, breathing >= 21), (3, breathing >= 25)),
        ),
        "spo2": saturation(hours, oxygen),
        "oxygen": 2 * oxygen,
        "systolic_bp": points(
            systolic,
            *((3, systolic <= 90), (2, systolic <= 100), (1, systolic <= 110)),
            (3, systolic >= 220),
        ),
        "heart_rate": points(
            pulse,
            *((3, pulse <= 40), (1, pulse <= 50)),
            *((1, pulse >= 91), (2, pulse >= 111), (3, pulse >= 131)),
        ),
        "consciousness": 3 * altered_mentation(hours),
        "temperature": points(
            celsius,
            *((3, celsius <= 35), (1, celsius <= 36)),
            *((1, celsius >= 38.1), (2, celsius >= 39.1)),
        ),
    }


NEWS2 = Rule("news2", "NEWS2", components, threshold=5)
