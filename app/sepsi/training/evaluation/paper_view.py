"""The SEPSI paper's analyses, on the stays that meet its criteria."""

from typing import Any

import numpy as np

from sepsi.clinical.arrays import Bools, Floats, Ints
from sepsi.training.evaluation.contest import CLOCK, Contest
from sepsi.training.metrics import Ranking, classification, ratio, spread
from sepsi.training.thresholds import PAPER_SPECIFICITY
from sepsi.training.windows import evaluation_rows

HOURS_AHEAD = (0, 1, 2, 3)
EARLY_HOURS, LONGEST_LEAD = 48, 72
AT_PAPER_SPECIFICITY = "at_paper_specificity"


def paper_view(contest: Contest, eligible: Bools) -> dict[str, Any]:
    truth, rows = contest.data.septic[eligible], evaluation_rows(contest.data)[eligible]
    # Only septic windows move: the others would land on admission, before any value is in.
    first_row = contest.data.first_row[eligible]
    earlier = {ahead: np.maximum(rows - ahead * truth, first_row) for ahead in HOURS_AHEAD}
    return {
        "fold_models": len(contest.trained.fold_weights),
        "table_3": _table_3(contest, truth, rows),
        "before_onset": {
            name: [
                {"hours": ahead, **Ranking(truth, value[earlier[ahead]]).areas()}
                for ahead in HOURS_AHEAD
            ]
            for name, value in _rankings(contest).items()
        },
        "lead_time": {
            name: _lead_time(contest, score.flagged, eligible)
            for name, score in contest.scores.items()
        },
    }


def window_curves(contest: Contest, eligible: Bools) -> dict[str, dict[str, Floats]]:
    truth, rows = contest.data.septic[eligible], evaluation_rows(contest.data)[eligible]
    return {name: Ranking(truth, v[rows]).curves() for name, v in _rankings(contest).items()}


def _rankings(contest: Contest) -> dict[str, Floats]:
    """The paper compares rises, where a score alerts on one."""
    return {name: contest.rises.get(name, score.value) for name, score in contest.scores.items()}


def _table_3(contest: Contest, truth: Bools, rows: Ints) -> dict[str, dict[str, dict[str, float]]]:
    data, trained = contest.data, contest.trained
    windows = data.hours[rows]
    risks = [
        np.where(data.scored[rows], np.nan_to_num(model.predict(windows)), 0)
        for model in trained.fold_models() or [trained.model]
    ]
    runs = {
        contest.name: [(risk, risk >= contest.threshold) for risk in risks],
        AT_PAPER_SPECIFICITY: [
            (risk, risk > np.quantile(risk[~truth], PAPER_SPECIFICITY, method="inverted_cdf"))
            for risk in risks
        ],
    } | {
        name: [(_rankings(contest)[name][rows], contest.scores[name].flagged[rows])]
        for name in (*contest.rules, CLOCK)
    }
    table = {}
    for name, calls in runs.items():
        results = [classification(truth, value, called) for value, called in calls]
        table[name] = {measure: spread([r[measure] for r in results]) for measure in results[0]}
    return table


def _lead_time(contest: Contest, flagged: Bools, eligible: Bools) -> dict[str, Any]:
    """From a stay's first flag to its onset. Any flag counts, however unrelated."""
    data = contest.data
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
