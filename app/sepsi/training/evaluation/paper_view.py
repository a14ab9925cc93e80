"""The SEPSI paper's analyses, on the stays that meet its criteria."""

from typing import Any

import numpy as np

from sepsi.clinical.arrays import Bools, Floats, Ints
from sepsi.reports.rates import ratio
from sepsi.training.cohorts.windows import evaluation_rows
from sepsi.training.evaluation.comparison import CLOCK, Comparison
from sepsi.training.fitting.thresholds import PAPER_SPECIFICITY
from sepsi.training.measures.metrics import Ranking, classification, spread

HOURS_AHEAD = (0, 1, 2, 3)
EARLY_HOURS, LONGEST_LEAD = 48, 72
AT_PAPER_SPECIFICITY = "at_paper_specificity"


def paper_view(comparison: Comparison, eligible: Bools) -> dict[str, Any]:
    truth, rows = comparison.data.septic[eligible], evaluation_rows(comparison.data)[eligible]
    # Only septic windows move: the others would land on admission, before any value is in.
    first_row = comparison.data.first_row[eligible]
    earlier = {ahead: np.maximum(rows - ahead * truth, first_row) for ahead in HOURS_AHEAD}
    return {
        "fold_models": len(comparison.trained.fold_weights),
        "table_3": _table_3(comparison, truth, rows),
        "before_onset": {
            name: [
                {"hours": ahead, **Ranking(truth, value[earlier[ahead]]).areas()}
                for ahead in HOURS_AHEAD
            ]
            for name, value in _rankings(comparison).items()
        },
        "lead_time": {
            name: _lead_time(comparison, score.flagged, eligible)
            for name, score in comparison.scores.items()
        },
    }


def window_curves(comparison: Comparison, eligible: Bools) -> dict[str, dict[str, Floats]]:
    truth, rows = comparison.data.septic[eligible], evaluation_rows(comparison.data)[eligible]
    return {name: Ranking(truth, v[rows]).curves() for name, v in _rankings(comparison).items()}


def _rankings(comparison: Comparison) -> dict[str, Floats]:
    """The paper compares rises, where a score alerts on one."""
    return {
        name: comparison.rises.get(name, score.value) for name, score in comparison.scores.items()
    }


def _table_3(
    comparison: Comparison, truth: Bools, rows: Ints
) -> dict[str, dict[str, dict[str, float]]]:
    data, trained = comparison.data, comparison.trained
    windows = data.hours[rows]
    risks = [
        np.where(data.scored[rows], np.nan_to_num(model.predict(windows)), 0)
        for model in trained.fold_models() or [trained.model]
    ]
    runs = {
        comparison.name: [(risk, risk >= comparison.threshold) for risk in risks],
        AT_PAPER_SPECIFICITY: [
            (risk, risk > np.quantile(risk[~truth], PAPER_SPECIFICITY, method="inverted_cdf"))
            for risk in risks
        ],
    } | {
        name: [(_rankings(comparison)[name][rows], comparison.scores[name].flagged[rows])]
        for name in (*comparison.rules, CLOCK)
    }
    table = {}
    for name, calls in runs.items():
        results = [classification(truth, value, called) for value, called in calls]
        table[name] = {measure: spread([r[measure] for r in results]) for measure in results[0]}
    return table


def _lead_time(comparison: Comparison, flagged: Bools, eligible: Bools) -> dict[str, Any]:
    """From a stay's first flag to its onset. Any flag counts, however unrelated."""
    data = comparison.data
    lead = np.maximum.reduceat(np.where(flagged, data.to_onset, -np.inf), data.first_row)
    septic, others = eligible & data.septic, eligible & ~data.septic
    found = lead[septic & (lead >= 0)]
    possible = septic & (data.to_onset[data.first_row] >= EARLY_HOURS)
    shares = [ratio((found >= hours).sum(), septic.sum()) for hours in range(LONGEST_LEAD + 1)]
    return {
        "found_by_onset": shares[0],
        "median_hours": float(np.median(found)) if len(found) else np.nan,
        "found_48_hours_early": shares[EARLY_HOURS],
        "found_48_hours_early_where_possible": ratio((found >= EARLY_HOURS).sum(), possible.sum()),
        "other_stays_alerted": ratio((lead[others] > 0).sum(), others.sum()),
        "found_by_hours_ahead": shares,
    }
