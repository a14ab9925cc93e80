"""The recipe of `sepsi_plus`. Its settings were chosen by cross-validation on PhysioNet."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import xgboost

from sepsi.clinical.hours import Hours
from sepsi.clinical.signals import SIGNALS
from sepsi.risk.features.feature import Feature, tabulate
from sepsi.risk.features.plus import plus_features
from sepsi.training.cohorts.dataset import HOURLY_EVENT, Dataset, in_chunks
from sepsi.training.cohorts.thinning import MONITORED, thinned, without
from sepsi.training.fitting.thresholds import fit_calibration
from sepsi.training.measures.utility import EARLY, gain_from_alerting
from sepsi.training.recipes.recipe import Examples, Recipe

TREES = 300
SETTINGS = {
    "objective": "binary:logistic",
    "tree_method": "hist",
    "max_bin": 32,
    "learning_rate": 0.05,
    "max_depth": 6,
    "colsample_bytree": 0.5,
    "colsample_bynode": 0.3,
    "min_child_weight": 10,
    "reg_lambda": 100,
    "base_score": 0.2,
}
COPIES = 3  # of each hour near onset, each with its own noise
OTHER_HOURS = 150_000  # about this many of the rest are drawn
SEPTIC_WEIGHT = 0.4
# Missing the sickest patients costs most. Without this, days on a ventilator fill the top of the
# ranking, and frank sepsis on a ward stays under the threshold.
SEVERITY_WEIGHTS = (7, 10), (1, 4)  # from a severity of 7 to one of 10, the weight grows fourfold
NOISE = 0.3  # of a feature's interquartile range, so that no split can rest on a local habit
SOURCES = (0.7, 0.15, 0.15)  # the share of rows from the stays as charted, and from ward copies
WARD_PERIODS = (2, 4, 4, 6, 6, 8)
# What a ward may not measure, and the share of a copy's stays that go without it.
WARD_LOSSES = (
    (("etco2",), 0.5),
    (("fio2",), 0.25),
    (("base_excess", "ph", "paco2", "sao2", "pao2"), 0.15),
    (tuple(name for name in SIGNALS if name not in MONITORED), 0.05),
)


def examples(data: Dataset, random: np.random.Generator) -> Examples:
    """Each hour weighs what an alert in it would win or lose in the challenge's utility."""
    gain, _ = gain_from_alerting(data.to_onset)
    near = data.to_onset <= -EARLY
    share = min(OTHER_HOURS / max((~near).sum(), 1), 1)
    times = np.where(near, COPIES, random.random(len(near)) < share) * (gain != 0)
    rows = np.repeat(np.arange(len(near)), times)
    source = random.choice(len(SOURCES), len(rows), p=SOURCES)
    matrix = np.empty((len(rows), len(_layout())), np.float32)
    for number, copy in enumerate(_as_charted_and_on_wards(data, random)):
        own = rows[source == number]
        hours = Hours(copy.hours.timeline, data.hours.stay[own], data.hours.hour[own])
        matrix[source == number] = in_chunks(lambda h: tabulate(plus_features, h).matrix, hours)
    severity = matrix[:, [feature.name for feature in _layout()].index("severity")]
    cost_of_a_miss = SEPTIC_WEIGHT * np.interp(severity, *SEVERITY_WEIGHTS)
    for column, feature in zip(matrix.T, _layout(), strict=True):
        if (
            not feature.charting
            and feature.about != "sex"
            and len(known := column[column == column])
        ):
            low, high = np.quantile(known, [0.25, 0.75])
            column += NOISE * (high - low) * random.standard_normal(len(column), np.float32)
    septic = gain[rows] > 0
    weight = (np.abs(gain) / np.where(near, COPIES, share))[rows] * np.where(
        septic, cost_of_a_miss, 1
    )
    return Examples(matrix, septic.astype(float), weight, data.hours.stay[rows])


def _as_charted_and_on_wards(data: Dataset, random: np.random.Generator) -> Iterator[Dataset]:
    yield data
    count = len(data.stays)
    for _ in SOURCES[1:]:
        period = random.choice(WARD_PERIODS, count)
        reach = np.where(random.random(count) < 0.5, period, 1)
        losses = [(names, random.random(count) < share) for names, share in WARD_LOSSES]
        yield without(thinned(data, period, random.integers(period), reach), losses)


def fit(examples: Examples) -> xgboost.Booster:
    directions = tuple(int(feature.direction) for feature in _layout())
    table = xgboost.QuantileDMatrix(
        examples.matrix, examples.target, weight=examples.weight, max_bin=SETTINGS["max_bin"]
    )
    return xgboost.train(SETTINGS | {"monotone_constraints": directions}, table, TREES)


@cache
def _layout() -> list[Feature]:
    return list(plus_features(Hours.none()))


SEPSI_PLUS = Recipe(
    name="sepsi_plus",
    label="SEPSI Plus",
    predicts=HOURLY_EVENT,
    method="Levels, trends and recent testing over the last 72 hours, with no length of stay. "
    f"XGBoost fits {TREES} trees of depth {SETTINGS['max_depth']} to hours weighted by what an "
    "alert would gain in the PhysioNet challenge's utility, with noise added to the measured "
    f"values. {1 - SOURCES[0]:.0%} of those hours come from copies of the stays with vital signs "
    "every 2 to 8 hours and fewer tests. A higher heart rate, respiratory rate, temperature or "
    "lactate, or a lower pressure, is constrained to count towards sepsis in its own features. "
    "The probabilities are calibrated out of fold.",
    feature_set="plus",
    examples=examples,
    fit=fit,
    calibrate=fit_calibration,
    held_out=0,
    limits=(
        "It partly reads clinicians' concern from what they measure and how often, so it follows "
        "local habits, and may warn of what the team already suspects.",
        "Days on a ventilator raise the risk, so long intensive care stays are flagged more often "
        "than short ones.",
        "Training weighs a miss up to four times more when the vital signs are grossly abnormal, "
        "so for those patients it overstates the probability.",
    ),
)
