"""The Phoenix Sepsis Score (Schlapbach 2024), on each signal's latest recent value."""

import numpy as np

from sepsi.clinical.arrays import Bools, Floats
from sepsi.clinical.derived import FIO2_LASTS, HIGHEST_TELLING_SPO2, NO_CUT_OFF
from sepsi.clinical.hours import Hours
from sepsi.clinical.record.measurements import DAY, DECIMALS, HOUR
from sepsi.clinical.scores.ages import AgeTable, by_age
from sepsi.clinical.scores.oxygen import on_oxygen
from sepsi.clinical.scores.rule import Components, Rule, added, highest, points
from sepsi.clinical.stays.stay import YEAR

# Hours for which a value counts, from the authors' notes on implementing it in an EHR
LASTS, GCS_LASTS, COAGULATION_LASTS = 6, 12, 24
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


def _ratio(hours: Hours, ratio: str, signal: str, oxygen: Floats) -> Floats:
    """It lapses with its FiO2, and once a later hour has a new FiO2."""
    own_age, fio2_age = hours.age(ratio), hours.age("fio2")
    outdated = (np.floor(fio2_age) < np.floor(own_age)) | (
        (fio2_age > LASTS) & (fio2_age - own_age <= FIO2_LASTS / HOUR)
    )
    derived = np.where(outdated, np.nan, hours.last(ratio, within=LASTS))
    # The authors carry an FiO2 for longer than the signal's own derivation does.
    age = hours.age(signal)
    later = np.minimum(oxygen / hours.last("fio2", within=LASTS), NO_CUT_OFF).round(DECIMALS)
    return np.where(~(own_age <= age) & (fio2_age >= age), later, derived)


def respiration(hours: Hours) -> Floats:
    spo2 = hours.last("spo2", within=LASTS)
    gas = _ratio(hours, "pf_ratio", "pao2", hours.last("pao2", within=LASTS))
    oximetry = _ratio(
        hours, "sf_ratio", "spo2", np.where(spo2 > HIGHEST_TELLING_SPO2, np.inf, spo2)
    )
    ventilated = hours.last("ventilated", within=LASTS) == 1
    supported = ventilated | (on_oxygen(hours) == 1)
    return points(
        highest(gas, oximetry),
        (1, supported & ((gas < 400) | (oximetry < 292))),
        (2, ventilated & ((gas < 200) | (oximetry < 220))),
        (3, ventilated & ((gas < 100) | (oximetry < 148))),
    )


def circulation(hours: Hours) -> Floats:
    drugs = added(*(np.where(hours.infused(name), 1, np.nan) for name in VASOACTIVES))
    lactate, pressure = hours.last("lactate", within=LASTS), hours.last("mean_bp", within=LASTS)
    low, very_low = by_age(hours, PRESSURES)
    return added(
        points(drugs, (1, drugs >= 1), (2, drugs >= 2)),
        points(lactate, (1, lactate >= 5), (2, lactate >= 11)),
        points(pressure, (1, pressure < low), (2, pressure < very_low)),
    )


def coagulation(hours: Hours) -> Floats:
    platelets, inr, d_dimer, fibrinogen = (
        hours.last(name, within=COAGULATION_LASTS)
        for name in ("platelets", "inr", "d_dimer", "fibrinogen")
    )
    findings = added(
        points(platelets, (1, platelets < 100)),
        points(inr, (1, inr > 1.3)),
        points(d_dimer, (1, d_dimer > 2)),
        points(fibrinogen, (1, fibrinogen < 100)),
    )
    return np.minimum(findings, 2)


def nervous_system(hours: Hours) -> Floats:
    parts = ("gcs_eye", "gcs_verbal", "gcs_motor")
    summed = np.sum([hours.last(name, within=GCS_LASTS) for name in parts], axis=0)
    parts_age = np.fmin.reduce([hours.age(name) for name in parts])
    newer = ~np.isnan(summed) & ~(np.floor(hours.age("gcs")) <= np.floor(parts_age))
    gcs = np.where(newer, summed, hours.last("gcs", within=GCS_LASTS))
    fixed = hours.last("fixed_pupils", within=LASTS)
    return highest(points(gcs, (1, gcs <= 10)), points(fixed, (2, fixed == 1)))


def components(hours: Hours) -> Components:
    return {
        "respiration": respiration(hours),
        "circulation": circulation(hours),
        "coagulation": coagulation(hours),
        "nervous_system": nervous_system(hours),
    }


def birth_stay(hours: Hours) -> Bools:
    """Its authors left these out: a preterm baby's normal pressure would score."""
    by_emergency = hours.per_stay(
        lambda stay: any(m.setting == "emergency" for m in stay.moves[:1])
    )
    born_here: Bools = (hours.age_at_admission * YEAR < DAY) & (by_emergency == 0)
    return born_here


PHOENIX = Rule(
    "phoenix", "Phoenix", components, threshold=2, population="children", excludes=birth_stay
)
