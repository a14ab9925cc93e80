"""Each score by itself, every hour, on every labelled stay."""

from itertools import pairwise
from typing import Any

import numpy as np

from sepsi.clinical.arrays import Bools
from sepsi.reports.alert_hours import WARNING_HOURS
from sepsi.reports.bootstrap import Estimate, bootstrap
from sepsi.reports.rates import Rate, estimates, ratio
from sepsi.reports.review_weights import weighted
from sepsi.training.cohorts.dataset import Dataset, Progress
from sepsi.training.evaluation.comparison import Comparison
from sepsi.training.measures.hourly import Hourly
from sepsi.training.measures.metrics import reliability
from sepsi.training.measures.utility import best_utility

AGES = (0, 1, 5, 12, 18, 45, 65, 80)
DAYS = (1, 2, 3, 4, 6, 11, 21)  # the first day of each band


def deployment_view(
    comparison: Comparison, hourly: dict[str, Hourly], progress: Progress
) -> dict[str, Any]:
    data, scores = comparison.data, comparison.scores
    known = ~np.isnan(comparison.everyone.onset)

    def measured(name: str, members: Bools) -> dict[str, Estimate]:
        workload = weighted({"alerts_per_100_days": comparison.workloads[name]}, data.weight)
        own = bootstrap(lambda times: hourly[name].measures(times * data.weights), members[known])
        return {**own, **estimates(workload, members)}

    return {
        "scores": {
            name: measured(name, np.ones_like(known))
            for name in progress(list(scores), "Resampling")
        },
        "best_utility": {
            name: best_utility(
                data.to_onset,
                comparison.rises.get(name, score.value),
                data.weights[data.hours.stay],
            )
            for name, score in scores.items()
        },
        "at_equal_sensitivity": _at_equal_sensitivity(comparison, hourly),
        "calibration": _calibration(comparison),
        "by_day": _by_day(comparison),
        "subgroups": [
            {
                "by": by,
                "group": group,
                "stays": int(members[known].sum()),
                "septic_stays": int(data.septic[members[known]].sum()),
                **measured(comparison.name, members),
            }
            for by, group, members in progress(_subgroups(comparison.everyone), "Subgroups")
            if members[known].any()
        ],
    }


def _at_equal_sensitivity(comparison: Comparison, hourly: dict[str, Hourly]) -> dict[str, Any]:
    """The model, with its threshold moved to warn of at least as many stays as each rule."""
    data, risk = comparison.data, comparison.model.value
    counts = ~data.septic[data.hours.stay] | (
        (data.to_onset >= 0) & (data.to_onset <= WARNING_HOURS)
    )
    peak = np.maximum.reduceat(np.where(counts, risk, 0), data.first_row)
    order, weight = np.argsort(-peak[data.septic]), data.weights
    cut_offs = np.append(np.inf, peak[data.septic][order])
    warned = np.append(0, weight[data.septic][order].cumsum()) / weight[data.septic].sum()
    comparisons = {}
    for name in comparison.rules:
        rule = hourly[name].measures(data.weight)
        cut_off = cut_offs[np.searchsorted(warned, rule["septic_stays_warned"] - 1e-9)]
        comparisons[name] = {
            "septic_stays_warned": rule["septic_stays_warned"],
            "other_stays_alerted_by_rule": rule["other_stays_alerted"],
            "other_stays_alerted_by_model": Rate(
                ~data.septic & (peak >= cut_off), ~data.septic
            ).value(weight),
        }
    return comparisons


def _calibration(comparison: Comparison) -> dict[str, Any]:
    data, rows = comparison.data, comparison.data.scored
    label, risk = data.label[rows], comparison.model.value[rows]
    weight = data.weights[data.hours.stay[rows]]
    return {
        "mean_predicted": ratio(float(risk @ weight), weight.sum()),
        "observed": ratio(float(label @ weight), weight.sum()),
        "brier": ratio(float((risk - label) ** 2 @ weight), weight.sum()),
        "deciles": reliability(label, risk, weight=weight),
    }


def _by_day(comparison: Comparison) -> list[dict[str, Any]]:
    """The share of hours flagged in stays without sepsis. It climbs if length of stay counts."""
    data = comparison.data
    weight = data.weights[data.hours.stay]
    day, well = data.hours.hours_in_stay // 24 + 1, data.scored & ~data.septic[data.hours.stay]
    return [
        {
            "days": name,
            "stays": len(np.unique(data.hours.stay[rows])),
            "flagged": {
                key: float(np.average(s.flagged[rows], weights=weight[rows]))
                for key, s in comparison.scores.items()
            },
        }
        for name, low, high in _bands(DAYS)
        if (rows := well & (day >= low) & (day < high)).any()
    ]


def _subgroups(data: Dataset) -> list[tuple[str, str, Bools]]:
    age = np.array([stay.age for stay in data.stays], np.float64)
    sex = np.array([(stay.sex or "unknown").capitalize() for stay in data.stays])
    return [
        *(("Age", name, (age >= low) & (age < high)) for name, low, high in _bands(AGES)),
        ("Age", "Unknown", np.isnan(age)),
        *(("Sex", str(name), sex == name) for name in np.unique(sex)),
        *(("Hospital", str(name), data.hospital == name) for name in np.unique(data.hospital)),
    ]


def _bands(starts: tuple[int, ...]) -> list[tuple[str, float, float]]:
    closed = [
        (f"{low}\N{EN DASH}{high - 1}" if high - low > 1 else str(low), low, high)
        for low, high in pairwise(starts)
    ]
    return [*closed, (f"{starts[-1]}+", starts[-1], np.inf)]
