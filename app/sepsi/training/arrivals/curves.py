"""Fits what each sign adds to the trees' output on arrival in an emergency department.

It is a logistic regression on ramps between fixed points, with the trees' output as its offset. No
ramp may fall as a sign worsens, and neighbouring ramps are kept alike.
"""

from itertools import pairwise

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from sepsi.clinical.arrays import Bools, Floats
from sepsi.risk.arrivals import Arrivals, Curve
from sepsi.risk.card import Calibration
from sepsi.risk.features.feature import FeatureTable

# A feature's points, from its best value to its worst.
POINTS: dict[str, tuple[float, ...]] = {
    "age": (18, 35, 50, 65, 80, 95),
    "male": (0, 1),
    "latest_temperature": (36.8, 37.2, 37.7, 38.3, 39, 40),
    "latest_temperature_when_low": (36.5, 36, 35, 33),
    "latest_heart_rate": (70, 85, 100, 115, 130, 160),
    "latest_respiratory_rate": (16, 18, 20, 24, 30, 40),
    "latest_systolic_bp": (160, 130, 110, 100, 90, 70),
    "latest_diastolic_bp": (95, 75, 60, 50, 35),
    "latest_spo2": (98, 95, 92, 88, 80),
    "latest_shock_index": (0.5, 0.7, 0.85, 1, 1.3, 1.8),
}
SHRINKAGE, SMOOTHING = 5, 10
# There are no ward data. A quarter ranks both arrivals and thinned stays nearly as well as the
# best share for either.
SHARES = {"emergency": 1.0, "ward": 0.25}


def fit_curves(
    table: FeatureTable, margin: Floats, septic: Bools, calibration: Calibration
) -> Arrivals:
    """`margin` is the trees' output for each row of the table."""
    ramps, typical = {}, {}
    for name, points in POINTS.items():
        values = table.matrix[:, table.names.index(name)].astype(np.float64)
        known = values[~np.isnan(values)]
        typical[name] = float(np.median(known)) if len(known) else points[0]
        values = np.nan_to_num(values, nan=typical[name])
        ramps[name] = np.array([np.clip((values - a) / (b - a), 0, 1) for a, b in pairwise(points)])
    design = np.vstack([*ramps.values()])
    design -= design.mean(axis=1, keepdims=True)
    owner = np.repeat(list(ramps), [len(each) for each in ramps.values()])
    intercept, rises = _regression(design, owner, margin, septic, calibration)

    curves = {}
    for name, points in POINTS.items():
        own = rises[owner == name]
        adds = np.append(0, own.cumsum()) - own @ ramps[name].mean(axis=1)
        at, adds = np.sort(points).astype(float), adds[np.argsort(points)].round(3)
        if_missing = round(float(np.interp(typical[name], at, adds)), 3)
        curves[name] = Curve(at.tolist(), adds.tolist(), if_missing)
    return Arrivals(curves, round(intercept, 3), SHARES)


def _regression(
    design: Floats, owner: np.ndarray, offset: Floats, septic: Bools, calibration: Calibration
) -> tuple[float, Floats]:
    steps = np.diff(np.eye(len(owner)), axis=0)[owner[1:] == owner[:-1]]
    penalty = SHRINKAGE * np.eye(len(owner)) + SMOOTHING * steps.T @ steps

    def loss(weights: Floats) -> tuple[float, Floats]:
        rises = weights[1:]
        margin = offset + weights[0] + rises @ design
        log_odds = calibration.log_odds(margin)
        error = (expit(log_odds) - septic) * calibration.slope_between(margin, margin)
        total = (np.logaddexp(0, log_odds) - septic * log_odds).sum() + rises @ penalty @ rises / 2
        return total, np.append(error.sum(), design @ error + penalty @ rises)

    bounds = [(None, None), *[(0, None)] * len(owner)]
    best = minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds, tol=1e-12).x
    return float(best[0]), best[1:]
