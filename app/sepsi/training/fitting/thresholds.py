"""Probabilities and thresholds from a model's raw output."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from sepsi.alerts.episodes import QUIET_HOURS
from sepsi.clinical.arrays import Bools, Floats, Ints
from sepsi.errors import InputError
from sepsi.risk.card import Calibration
from sepsi.risk.scorer import DECIMALS
from sepsi.training.measures.utility import gain_from_alerting

PAPER_SPECIFICITY = 0.987
STEP = 10.0**-DECIMALS  # the service rounds scores before it compares them
WORTH_A_BEND = 20  # gain in log-likelihood; far above chance, since a stay's hours are alike


def fit_calibration(margin: Floats, label: Bools) -> Calibration:
    """A logistic regression of the label on the raw output, bent if the data call for it."""
    if label.all() or not label.any():
        raise InputError(
            "Calibration needs scored hours both with and without sepsis. An alert budget "
            "(--alerts-per-100-days) needs no labels."
        )
    centre, spread = margin.mean(), margin.std() or 1.0
    line = LogisticRegression(tol=1e-8).fit((margin[:, None] - centre) / spread, label)
    slope = line.coef_[0, 0] / spread
    if slope <= 0:
        raise InputError(
            "The model does not rank septic hours above the others in these data, so its "
            "probabilities cannot be calibrated. Check the labels, or use more stays."
        )
    straight = Calibration(*np.round([slope, line.intercept_[0] - slope * centre], 6).tolist())
    terms = np.stack([margin, np.logaddexp(0, margin)], axis=1)
    curve = LogisticRegression(tol=1e-8, max_iter=1000).fit(terms, label)
    slope, bend, intercept = np.round([*curve.coef_[0], *curve.intercept_], 6).tolist()
    bent = Calibration(slope, intercept, bend)
    loss = [log_loss(label, each.probability(margin), normalize=False) for each in (straight, bent)]
    rises = min(slope, slope + bend) > 0
    return bent if rises and loss[0] - loss[1] > WORTH_A_BEND else straight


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


def for_utility(to_onset: Floats, risk: Floats) -> float:
    """The threshold with the highest PhysioNet utility."""
    negated, rank = np.unique(-risk.round(DECIMALS), return_inverse=True)
    gained = np.bincount(rank, gain_from_alerting(to_onset)[0]).cumsum()
    return as_threshold(-negated[gained.argmax()])


def for_alerts(stay: Ints, risk: Floats, allowed: float) -> float:
    """Lowers the threshold for as long as the number of alerts stays within the allowance.

    It stops at the first excess. Far lower thresholds give few alerts again, but only because
    those alerts never end.
    """
    risk, recent = risk.round(DECIMALS), np.zeros(len(risk))
    for lag in range(1, QUIET_HOURS + 1):
        np.maximum(recent[lag:], risk[:-lag] * (stay[lag:] == stay[:-lag]), out=recent[lag:])
    # An hour opens an alert at every threshold above the recent scores and up to its own.
    opens = risk > recent
    upper, lower = np.sort(risk[opens]), np.sort(recent[opens])
    alerts = np.searchsorted(lower, upper) - np.searchsorted(upper, upper)
    if not (excess := upper[alerts > allowed]).size:
        raise InputError(
            "No threshold uses up this budget, not even one that flags every patient. "
            "Choose a smaller one."
        )
    return as_threshold(float(excess[-1]) + STEP)
