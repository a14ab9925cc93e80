"""NEWS2 (Royal College of Physicians 2017), on oxygen saturation scale 1."""

from sepsi.clinical.hours import Hours
from sepsi.clinical.scores.consciousness import altered_mentation
from sepsi.clinical.scores.oxygen import on_oxygen
from sepsi.clinical.scores.rule import Components, Rule, points


def components(hours: Hours) -> Components:
    """A value between two printed bands takes the one nearer to normal."""
    breathing, spo2 = hours.last("respiratory_rate"), hours.last("spo2")
    systolic, pulse = hours.last("systolic_bp"), hours.last("heart_rate")
    celsius = hours.last("temperature")
    return {
        "respiratory_rate": points(
            breathing,
            *((3, breathing <= 8), (1, breathing <= 11)),
            *((2, breathing >= 21), (3, breathing >= 25)),
        ),
        "spo2": points(spo2, (3, spo2 <= 91), (2, spo2 <= 93), (1, spo2 <= 95)),
        "oxygen": 2 * on_oxygen(hours),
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
