"""CAN-SOFA (Marassi 2023): pSOFA's steps turned into slopes, for any age.

The paper prints only the formulas for creatinine. The other organs are a reconstruction.
"""

from collections.abc import Sequence

import numpy as np

from sepsi.clinical.arrays import Floats
from sepsi.clinical.hours import Hours
from sepsi.clinical.scores.ages import ADULT, by_age, row_by_age
from sepsi.clinical.scores.psofa import LIMITS
from sepsi.clinical.scores.rule import Components, Rule, highest, points, total

RATIO_LASTS = 24  # hours; a ratio is not renewed once oxygen is no longer charted
MOST_UNVENTILATED = 3  # the top of the band for 2 points


def slope(value: Floats, starts: Sequence[float], step: float, end: float) -> Floats:
    """Climbs one point across each of the four printed bands, and reaches 5 at `end`.

    `starts` are the bands' mildest values. A band's other end is one `step`, the table's last
    digit, short of the next. The step is negative where lower is worse.
    """
    one, two, three, four = starts
    knots = [one - step, one, two - step, two, three - step, three, four - step, four, end]
    order = 1 if step > 0 else -1
    return np.interp(value, knots[::order], [0, 1, 2, 2, 3, 3, 4, 4, 5][::order])


def respiration(hours: Hours) -> Floats:
    scores = []
    for name, starts in (("pf_ratio", (399, 299, 199, 99)), ("sf_ratio", (291, 263, 220, 147))):
        ratio = slope(hours.last(name, within=RATIO_LASTS), starts, -1, 0)
        ventilated = slope(hours.last(f"{name}_ventilated", within=RATIO_LASTS), starts, -1, 0)
        scores += [np.minimum(ratio, MOST_UNVENTILATED), ventilated]
    return highest(*scores)


def liver(hours: Hours) -> Floats:
    return slope(hours.last("bilirubin"), (1.2, 2, 6, 12), 0.1, 13)


def pressure(hours: Hours) -> Floats:
    low = by_age(hours, LIMITS)[0]
    shortfall = low - hours.last("mean_bp")
    score: Floats = np.clip(shortfall, 0, 1) + np.maximum(shortfall, 0) / low
    return score


def circulation(hours: Hours) -> Floats:
    """Doses in µg/kg/min."""
    dopamine, dobutamine = hours.last("dopamine"), hours.last("dobutamine")
    strongest = highest(hours.last("norepinephrine"), hours.last("epinephrine"))
    return highest(
        pressure(hours),
        points(dobutamine, (2, dobutamine > 0)),
        np.interp(dopamine, (0, 5, 15, 25), (2, 3, 4, 5)) * (dopamine > 0),
        np.interp(strongest, (0, 0.1, 0.5), (3, 4, 5)) * (strongest > 0),
    )


def kidneys(hours: Hours) -> Floats:
    score, row = hours.last("creatinine"), row_by_age(hours, LIMITS)
    for number, (months, (_, *starts)) in enumerate(LIMITS.items()):
        if (own := row == number).any():
            score[own] = slope(score[own], starts, 0.1, starts[-1] + (10 if months == ADULT else 1))
    return score


def components(hours: Hours) -> Components:
    return {
        "respiration": respiration(hours),
        "coagulation": slope(hours.last("platelets"), (149, 99, 49, 19), -1, 0),
        "liver": liver(hours),
        "circulation": circulation(hours),
        "nervous_system": slope(hours.last("gcs"), (14, 12, 9, 5), -1, 3),
        "kidneys": kidneys(hours),
    }


def rounded_total(organs: Components) -> Floats:
    """To two decimals, as in the paper. A stored row could not hold six."""
    return total(organs).round(2)


CAN_SOFA = Rule(
    "can_sofa", "CAN-SOFA", components, threshold=None, population="everyone", total=rounded_total
)
