"""The few figures that a model's card carries, under both protocols."""

from typing import Any

import numpy as np

from sepsi.clinical.arrays import Bools, Floats
from sepsi.runtime.words import counted
from sepsi.training.cohorts.dataset import Dataset
from sepsi.training.cohorts.windows import evaluation_rows
from sepsi.training.fitting.thresholds import PAPER_SPECIFICITY, for_specificity, for_utility
from sepsi.training.measures.hourly import Hourly, served
from sepsi.training.measures.metrics import Ranking

# With 100 cases, the 95% interval of a sensitivity can still be 10 points either way.
ENOUGH_CASES = 100
SPECIFICITIES = (0.995, PAPER_SPECIFICITY, 0.97, 0.95, 0.9)


def too_few_cases(is_septic: Bools, done: str) -> list[str]:
    """A warning, if one is due."""
    septic, others = int(is_septic.sum()), int((~is_septic).sum())
    if min(septic, others) >= ENOUGH_CASES:
        return []
    return [
        f"Not reliable: {done} on {counted(septic, 'stay')} with sepsis and {others:,} without. "
        f"At least {ENOUGH_CASES} of each are needed."
    ]


def summarise(data: Dataset, risk: Floats, threshold: float) -> dict[str, Any]:
    score, rows = served(data, risk, threshold), evaluation_rows(data)
    return {
        **data.counts(),
        "paper_protocol": rounded(Ranking(data.septic, score.value[rows]).areas()),
        "hourly": rounded(Hourly(data, score).measures()),
    }


def operating_points(data: Dataset, risk: Floats) -> list[dict[str, Any]]:
    """What some other thresholds would do, down to the one with the best utility."""
    risk = np.nan_to_num(served(data, risk, 1).value)
    negatives = risk[data.scored & ~data.label]
    goals = {f"Specificity {each}": for_specificity(negatives, each) for each in SPECIFICITIES}
    goals["Best utility"] = for_utility(data.to_onset, risk)
    return [
        {"goal": goal, "threshold": threshold}
        | rounded(Hourly(data, served(data, risk, threshold)).measures())
        for goal, threshold in sorted(goals.items(), key=lambda pair: -pair[1])
    ]


def rounded(measures: dict[str, float]) -> dict[str, float | None]:
    return {name: None if np.isnan(value) else round(value, 4) for name, value in measures.items()}
