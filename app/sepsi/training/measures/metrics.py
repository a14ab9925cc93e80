"""Measures of any binary classifier. Weights let a bootstrap recount rows without resorting them.

A measure that the data do not define, such as precision without a positive call, is NaN.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from sepsi.clinical.arrays import Bools, Floats, Ints
from sepsi.reports.rates import ratio


class Ranking:
    """How well a score orders cases above the rest.

    Weights are per row, or per `unit` where rows belong to units, as hours do to stays.
    """

    def __init__(self, truth: Bools, score: Floats, unit: Ints | None = None) -> None:
        distinct, rank = np.unique(-score, return_inverse=True)
        # Scores between those of two cases need not be told apart, which makes recounting cheap.
        of_case = np.bincount(rank[truth], minlength=len(distinct)) > 0
        level = np.append(0, np.cumsum(of_case[1:] | of_case[:-1]))
        unit = np.arange(len(truth)) if unit is None else unit
        self._units = int(unit.max(initial=-1)) + 1
        self._counts = csr_array(
            (np.ones(len(truth)), (2 * level[rank] + truth, unit)), (2 * level[-1] + 2, self._units)
        )

    def counts(self, weight: Floats | None) -> tuple[Floats, Floats]:
        """The others and the cases at each level of the score, from the highest down."""
        counts = self._counts @ (np.ones(self._units) if weight is None else weight[: self._units])
        return counts[::2], counts[1::2]

    def _called(self, weight: Floats | None) -> tuple[Floats, Floats]:
        """False and true positives, from no call to each lower cut-off."""
        others, cases = self.counts(weight)
        return np.append(0.0, others.cumsum()), np.append(0.0, cases.cumsum())

    def areas(self, weight: Floats | None = None) -> dict[str, float]:
        """AUROC, and the area under the precision-recall curve as average precision."""
        false, true = self._called(weight)
        precision = true[1:] / np.maximum(true[1:] + false[1:], 1e-12)
        return {
            "auroc": ratio(float(np.trapezoid(true, false)), true[-1] * false[-1]),
            "aupr": ratio(float((np.diff(true) * precision).sum()), true[-1]),
        }

    def curves(self, weight: Floats | None = None) -> dict[str, Floats]:
        false, true = self._called(weight)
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


def reliability(
    truth: Bools, probability: Floats, groups: int = 10, weight: Floats | None = None
) -> list[dict[str, float]]:
    """Predicted beside observed frequency, in groups of equal size from low risk to high."""
    parts = np.array_split(np.argsort(probability, kind="stable"), groups)
    weight = np.ones(len(truth)) if weight is None else weight
    columns = {"predicted": probability, "observed": truth.astype(np.float64)}
    return [
        {name: float(np.average(of[rows], weights=weight[rows])) for name, of in columns.items()}
        for rows in parts
        if len(rows)
    ]
