"""Measures of any binary classifier. Weights let a bootstrap recount rows without resorting them.

A measure that the data do not define, such as precision without a positive call, is NaN.
"""

from collections.abc import Sequence

import numpy as np

from sepsi.clinical.arrays import Bools, Floats


def ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else np.nan


class Ranking:
    """How well a score orders cases above the rest."""

    def __init__(self, truth: Bools, score: Floats) -> None:
        distinct, rank = np.unique(-score, return_inverse=True)
        self._cell, self._size = 2 * rank + truth, 2 * len(distinct)

    def _called(self, weight: Floats | None) -> tuple[Floats, Floats]:
        """False and true positives, from no call to each lower cut-off."""
        counts = np.bincount(self._cell, weight, self._size).astype(np.float64)
        return np.append(0.0, counts[::2].cumsum()), np.append(0.0, counts[1::2].cumsum())

    def areas(self, weight: Floats | None = None) -> dict[str, float]:
        """AUROC, and the area under the precision-recall curve as average precision."""
        false, true = self._called(weight)
        precision = true[1:] / np.maximum(true[1:] + false[1:], 1e-12)
        return {
            "auroc": ratio(float(np.trapezoid(true, false)), true[-1] * false[-1]),
            "aupr": ratio(float((np.diff(true) * precision).sum()), true[-1]),
        }

    def curves(self) -> dict[str, Floats]:
        false, true = self._called(None)
        precision = true[1:] / (true[1:] + false[1:])
        return {
            "fall_out": false / max(false[-1], 1),
            "sensitivity": true / max(true[-1], 1),
            "precision": np.append(precision[:1], precision),
        }


def rates(truth: Bools, called: Bools, weight: Floats | None = None) -> dict[str, float]:
    tn, fp, fn, tp = np.bincount(2 * truth + called, weight, 4).tolist()
    return {
        "ppv": ratio(tp, tp + fp),
        "sensitivity": ratio(tp, tp + fn),
        "specificity": ratio(tn, tn + fp),
        "f1": ratio(2 * tp, 2 * tp + fp + fn),
        "accuracy": ratio(tp + tn, tp + tn + fp + fn),
        "npv": ratio(tn, tn + fn),
        "miss_rate": ratio(fn, tp + fn),
        "fall_out": ratio(fp, tn + fp),
    }


def classification(truth: Bools, score: Floats, called: Bools) -> dict[str, float]:
    return Ranking(truth, score).areas() | rates(truth, called)


def spread(values: Sequence[float]) -> dict[str, float]:
    """Of one measure over several models, such as the folds', wherever it is defined."""
    values = [value for value in values if not np.isnan(value)] or [np.nan]
    return {
        "mean": float(np.mean(values)),
        "sd": float(np.std(values, ddof=1)) if len(values) > 1 else np.nan,
        "median": float(np.median(values)),
        "min": float(np.min(values)),
        "max": float(np.max(values)),
    }


def reliability(truth: Bools, probability: Floats, groups: int = 10) -> list[dict[str, float]]:
    """Predicted beside observed frequency, in groups of equal size from low risk to high."""
    parts = np.array_split(np.argsort(probability, kind="stable"), groups)
    return [
        {"predicted": float(probability[rows].mean()), "observed": float(truth[rows].mean())}
        for rows in parts
        if len(rows)
    ]
