"""The filters, which never see the outcome, and what each variable can do alone."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from sepsi.clinical.arrays import Bools, Floats
from sepsi.reports.bootstrap import bootstrap
from sepsi.training.measures.metrics import Ranking

FEWEST_VALUES = 5
HIGHEST_CORRELATION = 0.8
FEWEST_PAIRS = 20  # a correlation over fewer rows is chance


def filtered_out(variables: Mapping[str, Floats], keep: Collection[str] = ()) -> dict[str, str]:
    """The reason, by variable. Of a correlated pair, the more complete or else the first stays."""
    reasons = {
        name: f"Fewer than {FEWEST_VALUES} distinct values"
        for name, values in variables.items()
        if not _varied(values, name in keep)
    }
    names = [name for name in variables if name not in reasons]
    names.sort(key=lambda name: (name not in keep, np.isnan(variables[name]).sum()))
    frame = pd.DataFrame({name: variables[name] for name in names})
    correlation = frame.corr(min_periods=FEWEST_PAIRS).fillna(0).to_numpy()
    kept: list[int] = []
    for at, name in enumerate(names):
        strength = np.abs(correlation[at, kept])
        if name not in keep and strength.max(initial=0) > HIGHEST_CORRELATION:
            closest = kept[strength.argmax()]
            reasons[name] = f"Correlated with {names[closest]} (r = {correlation[at, closest]:.2f})"
        else:
            kept.append(at)
    return reasons


def _varied(values: Floats, wanted: bool) -> bool:
    """A yes-or-no variable passes, as sex did in the paper, unless one answer is very rare."""
    counts = np.unique(values[~np.isnan(values)], return_counts=True)[1]
    if len(counts) == 2 and counts.min() >= FEWEST_VALUES:
        return True
    return len(counts) >= (2 if wanted else FEWEST_VALUES)


def alone(values: Floats, case: Bools, person: Any) -> dict[str, Any]:
    """Over the rows where it was measured, in whichever direction does better."""
    known = ~np.isnan(values)
    values, case, person = values[known], case[known], person[known]
    lower = Ranking(case, values).areas()["auroc"] < 0.5
    ranking = Ranking(case, -values if lower else values)
    areas = bootstrap(lambda weight: ranking.areas(weight[person]), np.bincount(person) > 0)
    return {
        **areas,
        "in_cases": "lower" if lower else "higher",
        "missing": 1 - known.mean(),
        "median_of_cases": np.median(values[case]) if case.any() else np.nan,
        "median_of_others": np.median(values[~case]) if not case.all() else np.nan,
    }
