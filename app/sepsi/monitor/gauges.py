"""The present population, summed up for Prometheus: scores, signal coverage and input drift."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepsi.clinical.signals import VITAL_SIGNS
from sepsi.risk.card import InputRange
from sepsi.risk.scored_hours import ScoredHours
from sepsi.risk.scorer import Scorer
from sepsi.store.metrics import Sample

_PROBABILITIES = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 0.8, 0.95, 0.99)
_POINTS = (0, 1, 2, 3, 4, 6, 8, 12)
_COVERED_WITHIN_HOURS = 24
_VITAL_SIGN_WITHIN_HOURS = 6  # so that losing one is noticed within a shift
_FEWEST_FOR_DRIFT = 30  # with fewer stays the index is noise


def population_gauges(source: str, scorer: Scorer, present: ScoredHours) -> dict[Sample, float]:
    """`present` is the latest hour of each active stay."""
    if not present:
        return {}
    scores, inputs, ages = present.scores, present.inputs, present.ages
    gauges: dict[Sample, float] = {}

    def put(name: str, value: Any, **labels: str) -> None:
        gauges[name, (("source", source), *labels.items())] = float(value)

    for name, values in scores.items():
        for edge in (*(_PROBABILITIES if name in scorer.models else _POINTS), np.inf):
            at_most = "+Inf" if edge == np.inf else str(edge)
            put("sepsi_score_distribution", (values <= edge).sum(), score=name, le=at_most)
    for name, age in ages.items():
        within = _VITAL_SIGN_WITHIN_HOURS if name in VITAL_SIGNS else _COVERED_WITHIN_HOURS
        put("sepsi_signal_coverage_ratio", (age <= within).mean(), signal=name)
    for name, model in scorer.models.items():
        scored = ~np.isnan(scores[name])
        for signal, usual in model.card.inputs.items():
            if scored.any() and signal in inputs:
                values, labels = inputs[signal][scored], {"model": name, "signal": signal}
                known = values[~np.isnan(values)]
                put("sepsi_input_missing_ratio", 1 - len(known) / len(values), **labels)
                put("sepsi_input_training_missing_ratio", usual.missing, **labels)
                if len(known) >= _FEWEST_FOR_DRIFT:
                    put("sepsi_input_drift", stability_index(known, usual), **labels)
    return gauges


def stability_index(values: NDArray[Any], usual: InputRange) -> float:
    """The population stability index against the training data, over its deciles.

    What chance alone adds to the index of a small population is taken off, so that a ward of 30
    does not seem to drift for being small.
    """
    expected = np.array(usual.shares)
    counts = np.bincount(usual.bin_of(values.astype(float).round(4)), minlength=len(expected))
    used = expected > 0
    actual = (counts[used] + 0.5) / (counts[used] + 0.5).sum()  # no bin may be empty
    index = ((actual - expected[used]) * np.log(actual / expected[used])).sum()
    return max(float(index - (used.sum() - 1) / len(values)), 0.0)
