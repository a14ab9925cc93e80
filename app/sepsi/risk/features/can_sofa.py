"""The CAN-SOFA paper's predictors, on scales that mean the same at any age.

Age itself is left out: trees fitted to adults would take every child for an 18-year-old.
"""

from collections.abc import Iterator
from functools import cache, partial

from sepsi.clinical.arrays import Floats
from sepsi.clinical.hours import Hours
from sepsi.clinical.scores import can_sofa, sirs
from sepsi.clinical.scores.ages import by_age
from sepsi.risk.features.feature import Feature

NORMAL_CRP = 8  # mg/L
AS_MEASURED = ("spo2", "temperature", "wbc", "pao2", "paco2")


def can_sofa_features(hours: Hours) -> Iterator[Feature]:
    @cache
    def limits() -> dict[str, Floats | float]:
        _, fast_pulse, _, fast_breathing, _, _ = by_age(hours, sirs.LIMITS)
        return {"heart_rate": fast_pulse, "respiratory_rate": fast_breathing, "crp": NORMAL_CRP}

    def over_limit(signal: str) -> Floats:
        return hours.last(signal) / limits()[signal]

    for signal in ("heart_rate", "respiratory_rate", "crp"):
        yield Feature(f"{signal}_over_limit", signal, partial(over_limit, signal))
    yield Feature("mean_bp_score", "mean_bp", lambda: can_sofa.pressure(hours))
    yield Feature("creatinine_score", "creatinine", lambda: can_sofa.kidneys(hours))
    yield Feature("bilirubin_score", "bilirubin", lambda: can_sofa.liver(hours))
    yield Feature(
        "indirect_bilirubin",
        "direct_bilirubin",
        lambda: hours.last("bilirubin") - hours.last("direct_bilirubin"),
    )
    for signal in AS_MEASURED:
        yield Feature(signal, signal, partial(hours.last, signal))
