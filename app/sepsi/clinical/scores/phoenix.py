"""The Phoenix Sepsis Score (Schlapbach 2024), on each signal's latest value of the last day."""

import numpy as np

from sepsi.clinical.arrays import Floats
from sepsi.clinical.hours import Hours
from sepsi.clinical.scores.ages import AgeTable, by_age
from sepsi.clinical.scores.oxygen import on_oxygen, on_ventilator
from sepsi.clinical.scores.rule import Components, Rule, added, highest, points

LASTS = 24  # hours; the score was derived on one day's values
VASOACTIVES = (
    *("dobutamine", "dopamine", "epinephrine"),
    *("milrinone", "norepinephrine", "vasopressin"),
)
PRESSURES: AgeTable = {
    # months: the mean pressure below which 1 point is given, and 2
    0: (31, 17),
    1: (39, 25),
    12: (44, 31),
    24: (45, 32),
    60: (49, 36),
    144: (52, 38),
}


def respiration(hours: Hours) -> Floats:
    gas, oximetry = hours.last("pf_ratio", within=LASTS), hours.last("sf_ratio", within=LASTS)
    ventilated = on_ventilator(hours) == 1
    supported = ventilated | (on_oxygen(hours) == 1)
    return points(
        highest(gas, oximetry),
        (1, supported & ((gas < 400) | (oximetry < 292))),
        (2, ventilated & ((gas < 200) | (oximetry < 220))),
        (3, ventilated & ((gas < 100) | (oximetry < 148))),
    )


def circulation(hours: Hours) -> Floats:
    drugs = added(*(np.sign(hours.last(name)) for name in VASOACTIVES))
    lactate, pressure = hours.last("lactate", within=LASTS), hours.last("mean_bp", within=LASTS)
    low, very_low = by_age(hours, PRESSURES)
    return added(
        points(drugs, (1, drugs >= 1), (2, drugs >= 2)),
        points(lactate, (1, lactate >= 5), (2, lactate >= 11)),
        points(pressure, (1, pressure < low), (2, pressure < very_low)),
    )


def coagulation(hours: Hours) -> Floats:
    platelets, inr, d_dimer, fibrinogen = (
        hours.last(name, within=LASTS) for name in ("platelets", "inr", "d_dimer", "fibrinogen")
    )
    findings = added(
        points(platelets, (1, platelets < 100)),
        points(inr, (1, inr > 1.3)),
        points(d_dimer, (1, d_dimer > 2)),
        points(fibrinogen, (1, fibrinogen < 100)),
    )
    return np.minimum(findings, 2)


def nervous_system(hours: Hours) -> Floats:
    gcs, fixed = hours.last("gcs", within=LASTS), hours.last("fixed_pupils", within=LASTS)
    return highest(points(gcs, (1, gcs <= 10)), points(fixed, (2, fixed == 1)))


def components(hours: Hours) -> Components:
    return {
        "respiration": respiration(hours),
        "circulation": circulation(hours),
        "coagulation": coagulation(hours),
        "nervous_system": nervous_system(hours),
    }


PHOENIX = Rule("phoenix", "Phoenix", components, threshold=2, population="children")
