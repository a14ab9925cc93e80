"""The CAN-SOFA paper's predictors, on scales that mean the same at any age.

Age itself is left out: trees fitted to adults would take every child for an 18-year-old.
"""

from collections.abc import Iterator

from sepsi.clinical.hours import Hours
from sepsi.clinical.scores import can_sofa, sirs
from sepsi.clinical.scores.ages import by_age
from sepsi.risk.features.feature import Feature

NORMAL_CRP = 8  # mg/L
AS_MEASURED = ("spo2", "temperature", "wbc", "pao2", "paco2")


def can_sofa_features(hours: Hours) -> Iterator[Feature]:
    _, fast_pulse, _, fast_breathing, _, _ = by_age(hours, sirs.LIMITS)
    for signal, limit in (
        ("heart_rate", fast_pulse),
        ("respiratory_rate", fast_breathing),
        ("crp", NORMAL_CRP),
    ):
        yield Feature(f"{signal}_over_limit", signal, hours.last(signal) / limit)
    yield Feature("mean_bp_score", "mean_bp", can_sofa.pressure(hours))
    yield Feature("creatinine_score", "creatinine", can_sofa.kidneys(hours))
    yield Feature("bilirubin_score", "bilirubin", can_sofa.liver(hours))
    indirect = hours.last("bilirubin") - hours.last("direct_bilirubin")
    yield Feature("indirect_bilirubin", "direct_bilirubin", indirect)
    for signal in AS_MEASURED:
        yield Feature(signal, signal, hours.last(signal))
