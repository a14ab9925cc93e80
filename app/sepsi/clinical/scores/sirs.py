"""SIRS: Bone 1992 for adults, and Goldstein 2005 by age for children."""

import numpy as np

from sepsi.clinical.arrays import Floats
from sepsi.clinical.hours import Hours
from sepsi.clinical.scores.ages import ADULT, AgeTable, by_age
from sepsi.clinical.scores.oxygen import on_ventilator
from sepsi.clinical.scores.rule import Components, Rule, highest, points

ONE_WEEK = 12 * 7 / 365.25
LIMITS: AgeTable = {
    # months: fever, fast pulse, slow pulse, fast breathing, many leukocytes, few (0: no limit)
    0: (38.5, 180, 100, 50, 34, 0),
    ONE_WEEK: (38.5, 180, 100, 40, 19.5, 5),
    1: (38.5, 180, 90, 34, 17.5, 5),
    12: (38.5, 180, 0, 34, 17.5, 5),
    24: (38.5, 140, 0, 22, 15.5, 6),
    72: (38.5, 130, 0, 18, 13.5, 4.5),
    156: (38.5, 110, 0, 14, 11, 4.5),
    ADULT: (38, 90, 0, 20, 12, 4),
}


def components(hours: Hours) -> Components:
    fever, fast_pulse, slow_pulse, fast_breathing, many, few = by_age(hours, LIMITS)
    celsius, pulse = hours.last("temperature"), hours.last("heart_rate")
    breathing, paco2 = hours.last("respiratory_rate"), hours.last("paco2")
    wbc, bands = hours.last("wbc"), hours.last("bands")
    other_breathing = points(paco2, (1, paco2 < 32))
    if hours.child.any():
        other_breathing = np.where(hours.child, on_ventilator(hours), other_breathing)
    return {
        "temperature": points(celsius, (1, celsius > fever), (1, celsius < 36)),
        "heart_rate": points(pulse, (1, pulse > fast_pulse), (1, pulse < slow_pulse)),
        "breathing": highest(points(breathing, (1, breathing > fast_breathing)), other_breathing),
        "leukocytes": highest(
            points(wbc, (1, wbc > many), (1, wbc < few)), points(bands, (1, bands > 10))
        ),
    }


def ceiling(hours: Hours, met: Components) -> Floats:
    """In a child, pulse and breathing count as one unless temperature or leukocytes join them."""
    inflamed = (met["temperature"] == 1) | (met["leukocytes"] == 1)
    return np.where(hours.child & ~inflamed, 1.0, len(met))


SIRS = Rule("sirs", "SIRS", components, threshold=2, population="everyone", ceiling=ceiling)
