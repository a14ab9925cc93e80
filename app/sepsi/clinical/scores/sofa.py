"""SOFA (Vincent 1996): each organ's worst value in the last 24 hours."""

from sepsi.clinical.arrays import Floats
from sepsi.clinical.hours import Hours
from sepsi.clinical.scores.rule import Components, Rule, highest, points

URINE_TOTAL_LASTS = 12  # hours; when charting stops, the last total soon says nothing


def respiration(hours: Hours) -> Floats:
    ratio, ventilated = hours.worst("pf_ratio"), hours.worst("pf_ratio_ventilated")
    return points(
        ratio, (1, ratio < 400), (2, ratio < 300), (3, ventilated < 200), (4, ventilated < 100)
    )


def coagulation(hours: Hours) -> Floats:
    count = hours.worst("platelets")
    return points(count, (1, count < 150), (2, count < 100), (3, count < 50), (4, count < 20))


def liver(hours: Hours) -> Floats:
    level = hours.worst("bilirubin")
    return points(level, (1, level >= 1.2), (2, level >= 2), (3, level >= 6), (4, level >= 12))


def vasopressors(hours: Hours) -> Floats:
    """Doses in µg/kg/min."""
    dopamine, dobutamine = hours.worst("dopamine"), hours.worst("dobutamine")
    strongest = highest(hours.worst("norepinephrine"), hours.worst("epinephrine"))
    return highest(
        points(dobutamine, (2, dobutamine > 0)),
        points(dopamine, (2, dopamine > 0), (3, dopamine > 5), (4, dopamine > 15)),
        points(strongest, (3, strongest > 0), (4, strongest > 0.1)),
    )


def circulation(hours: Hours) -> Floats:
    pressure = hours.worst("mean_bp")
    return highest(points(pressure, (1, pressure < 70)), vasopressors(hours))


def nervous_system(hours: Hours) -> Floats:
    gcs = hours.worst("gcs")
    return points(gcs, (1, gcs < 15), (2, gcs < 13), (3, gcs < 10), (4, gcs < 6))


def kidneys(hours: Hours) -> Floats:
    level = hours.worst("creatinine")
    urine = hours.last("urine_24h", within=URINE_TOTAL_LASTS)
    return highest(
        points(level, (1, level >= 1.2), (2, level >= 2), (3, level >= 3.5), (4, level >= 5)),
        points(urine, (3, urine < 500), (4, urine < 200)),
    )


def components(hours: Hours) -> Components:
    return {
        "respiration": respiration(hours),
        "coagulation": coagulation(hours),
        "liver": liver(hours),
        "circulation": circulation(hours),
        "nervous_system": nervous_system(hours),
        "kidneys": kidneys(hours),
    }


SOFA = Rule("sofa", "SOFA", components, threshold=2, on_rise=True)
