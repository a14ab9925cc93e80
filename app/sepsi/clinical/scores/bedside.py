"""The adult bedside scores, on each signal's value as carried to the hour."""

from sepsi.clinical.hours import Hours
from sepsi.clinical.scores.consciousness import altered_mentation, avpu
from sepsi.clinical.scores.rule import Components, Rule, points


def qsofa(hours: Hours) -> Components:
    """Singer 2016."""
    breathing, systolic = hours.last("respiratory_rate"), hours.last("systolic_bp")
    return {
        "respiratory_rate": points(breathing, (1, breathing >= 22)),
        "systolic_bp": points(systolic, (1, systolic <= 100)),
        "mentation": altered_mentation(hours),
    }


def mews(hours: Hours) -> Components:
    """Subbe 2001. A value between two printed bands takes the one nearer to normal."""
    systolic, pulse = hours.last("systolic_bp"), hours.last("heart_rate")
    breathing, celsius = hours.last("respiratory_rate"), hours.last("temperature")
    return {
        "systolic_bp": points(
            systolic,
            *((3, systolic <= 70), (2, systolic <= 80), (1, systolic <= 100)),
            (2, systolic >= 200),
        ),
        "heart_rate": points(
            pulse,
            *((2, pulse <= 40), (1, pulse <= 50)),
            *((1, pulse >= 101), (2, pulse >= 111), (3, pulse >= 130)),
        ),
        "respiratory_rate": points(
            breathing,
            (2, breathing < 9),
            *((1, breathing >= 15), (2, breathing >= 21), (3, breathing >= 30)),
        ),
        "temperature": points(celsius, (2, celsius < 35), (2, celsius >= 38.5)),
        "avpu": avpu(hours),
    }


QSOFA = Rule("qsofa", "qSOFA", qsofa, threshold=2)
MEWS = Rule("mews", "MEWS", mews, threshold=3, on_rise=True)
