"""Probabilities and thresholds from a model's raw output."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from sepsi.clinical.arrays import Bools, Floats
from sepsi.errors import InputError
from sepsi.risk.model import Calibration
from sepsi.risk.scorer import DECIMALS

PAPER_SPECIFICITY = 0.987
STEP = 10.0**-DECIMALS  # the service rounds scores before it compares them


def fit_calibration(margin: Floats, label: Bools) -> Calibration:
    """Platt scaling: a logistic regression of the label on the raw output."""
    centre, spread = margin.mean(), margin.std() or 1.0
    line = LogisticRegression(tol=1e-8).fit((margin[:, None] - centre) / spread, label)
    slope = line.coef_[0, 0] / spread
    if slope <= 0:
        raise InputError(
            "The model does not rank septic hours above the others in these data, so its "
            "probabilities cannot be calibrated. Check the labels, or use more stays."
        )
    return Calibration(round(float(slope), 6), round(float(line.intercept_[0] - slope * centre), 6))


def as_threshold(value: float) -> float:
    return round(float(np.clip(value, STEP, 1 - STEP)), DECIMALS)


def for_specificity(negatives: Floats, specificity: float) -> float:
    """The lowest threshold that leaves at least this share of the scores below it."""
    highest_quiet = np.quantile(negatives.round(DECIMALS), specificity, method="inverted_cdf")
    return as_threshold(float(highest_quiet) + STEP)


def for_sensitivity(positives: Floats, sensitivity: float) -> float:
    """The highest threshold that at least this share of the scores reach."""
    negated = np.quantile(-positives.round(DECIMALS), sensitivity, method="inverted_cdf")
    return as_threshold(-float(negated))
