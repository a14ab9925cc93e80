"""pSOFA (Matics 2017): SOFA with limits by age, SpO2 in place of a blood gas, and no urine."""

from sepsi.clinical.hours import Hours
from sepsi.clinical.scores import sofa
from sepsi.clinical.scores.ages import ADULT, AgeTable, by_age
from sepsi.clinical.scores.rule import Components, Rule, highest, points

LIMITS: AgeTable = {
    # months: low mean pressure, then the creatinine for 1, 2, 3 and 4 points
    0: (46, 0.8, 1.0, 1.2, 1.6),
    1: (55, 0.3, 0.5, 0.8, 1.2),
    12: (60, 0.4, 0.6, 1.1, 1.5),
    24: (62, 0.6, 0.9, 1.6, 2.3),
    60: (65, 0.7, 1.1, 1.8, 2.6),
    144: (67, 1.0, 1.7, 2.9, 4.2),
    ADULT: (70, 1.2, 2.0, 3.5, 5.0),
}


def components(hours: Hours) -> Components:
    low, one, two, three, four = by_age(hours, LIMITS)
    ratio, ventilated = hours.worst("sf_ratio"), hours.worst("sf_ratio_ventilated")
    pressure, level = hours.worst("mean_bp"), hours.worst("creatinine")
    oximetry = points(
        ratio, (1, ratio < 292), (2, ratio < 264), (3, ventilated < 221), (4, ventilated < 148)
    )
    return {
        "respiration": highest(sofa.respiration(hours), oximetry),
        "coagulation": sofa.coagulation(hours),
        "liver": sofa.liver(hours),
        "circulation": highest(points(pressure, (1, pressure < low)), sofa.vasopressors(hours)),
        "nervous_system": sofa.nervous_system(hours),
        "kidneys": points(
            level, (1, level >= one), (2, level >= two), (3, level >= three), (4, level >= four)
        ),
    }


PSOFA = Rule("psofa", "pSOFA", components, threshold=2, on_rise=True, population="children")
