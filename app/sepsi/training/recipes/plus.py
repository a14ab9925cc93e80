"""The recipe of `sepsi_plus`. Its settings were chosen by cross-validation on PhysioNet."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import xgboost

from sepsi.clinical.arrays import Bools, Floats, Ints
from sepsi.clinical.hours import Hours
from sepsi.clinical.signals import SIGNALS
from sepsi.risk.features.feature import Feature, tabulate
from sepsi.risk.features.plus_2 import plus_2_features
from sepsi.training.cohorts.dataset import HOURLY_EVENT, Dataset, in_chunks
from sepsi.training.cohorts.thinning import MONITORED, on_a_ward, thinned, without
from sepsi.training.fitting.thresholds import fit_calibration
from sepsi.training.measures.same_hour import band_of
from sepsi.training.recipes.recipe import Examples, Recipe

TREES = 300
SETTINGS = {
    "objective": "binary:logistic",
    "tree_method": "hist",
    "max_bin": 32,
    "learning_rate": 0.05,
    "max_depth": 5,
    "colsample_bytree": 0.3,
    "subsample": 0.5,
    "min_child_weight": 5,
    "reg_lambda": 100,
    "base_score": 0.02,  # in use, it takes the place of each row's `offset`
}
COPIES = 3  # of each septic hour, each with its own noise
OTHER_HOURS = 200_000  # about this many of the rest are drawn
SEPTIC_WEIGHT = 0.5  # of a septic hour's copies together
OTHER_WEIGHT = 10  # of all other hours, as a multiple of the number of septic ones
NOISE = 0.3  # of a feature's interquartile range, so that no split can rest on a local habit
SOURCES = (0.75, 0.08, 0.17)  # the share of rows as charted, from thinned copies, and from wards
PERIODS = (2, 4, 4, 6, 6, 8)
# What a hospital may not measure, and the share of a copy's stays that go without it.
LOSSES = (
    (("etco2",), 0.5),
    (("fio2",), 0.25),
    (("base_excess", "ph", "paco2", "sao2", "pao2"), 0.15),
    (tuple(name for name in SIGNALS if name not in MONITORED), 0.05),
)


def examples(data: Dataset, random: np.random.Generator) -> Examples:
    band, septic, other = band_of(data.hours.hours_in_stay), data.label, ~data.label & data.scored
    # Each band of hours gives other hours in proportion to its septic ones, if it has that many.
    cases, others = (np.bincount(band, each) + 1 for each in (septic, other))
    share = np.minimum(OTHER_HOURS * cases / cases.sum() / others, 1)[band]
    times = data.scored * np.where(septic, COPIES, random.random(len(band)) < share)
    rows = np.repeat(np.arange(len(band)), times)
    other_weight = OTHER_WEIGHT * cases.sum() / others.sum() / share
    weight = np.where(septic, SEPTIC_WEIGHT / COPIES, other_weight)[rows]

    features = _measured(data)
    names = [feature.name for feature in features]
    source = random.choice(len(SOURCES), len(rows), p=SOURCES)
    matrix = np.empty((len(rows), len(names)), np.float32)
    for number, copy in enumerate(_copies(data, random)):
        own = rows[source == number]
        hours = Hours(copy.hours.timeline, data.hours.stay[own], data.hours.hour[own])
        matrix[source == number] = in_chunks(
            lambda some: tabulate(plus_2_features, some, names).matrix, hours
        )
    for column, feature in zip(matrix.T, features, strict=True):
        known = column[~np.isnan(column)]
        if not feature.charting and feature.about != "sex" and len(known):
            low, high = np.quantile(known, [0.25, 0.75])
            column += NOISE * (high - low) * random.standard_normal(len(column), np.float32)
    offset = _log_odds_of_band(band[rows], septic[rows], weight)
    return Examples(
        matrix, septic[rows].astype(float), weight, data.hours.stay[rows], names, offset
    )


def _log_odds_of_band(band: Ints, septic: Bools, weight: Floats) -> Floats:
    """The trees start from this, so they gain nothing by working out the time."""
    overall = np.average(septic, weights=weight)  # one hour's worth of it steadies a small band
    cases = np.bincount(band, weight * septic) + overall
    log_odds: Floats = np.log(cases / (np.bincount(band, weight * ~septic) + 1 - overall))[band]
    return log_odds


def _measured(data: Dataset) -> list[Feature]:
    """A signal that the data lack would only mark the copies in which a usual value stands in."""
    lacking = {name for name in SIGNALS if not len(data.hours.timeline.samples(name))}
    return [feature for feature in _layout().values() if feature.about not in lacking]


def _copies(data: Dataset, random: np.random.Generator) -> Iterator[Dataset]:
    yield data
    count = len(data.stays)
    for stays in (data, on_a_ward(data)):
        period = random.choice(PERIODS, count)
        reach = np.where(random.random(count) < 0.5, period, 1)
        losses = [(names, random.random(count) < share) for names, share in LOSSES]
        yield without(thinned(stays, period, random.integers(period), reach), losses)


def fit(examples: Examples) -> xgboost.Booster:
    directions = tuple(_layout()[name].direction for name in examples.names or ())
    table = xgboost.QuantileDMatrix(
        examples.matrix,
        examples.target,
        weight=examples.weight,
        base_margin=examples.offset,
        max_bin=SETTINGS["max_bin"],
    )
    return xgboost.train(SETTINGS | {"monotone_constraints": directions}, table, TREES)


@cache
def _layout() -> dict[str, Feature]:
    return {feature.name: feature for feature in plus_2_features(Hours.none())}


SEPSI_PLUS = Recipe(
    name="sepsi_plus",
    label="SEPSI Plus",
    predicts=HOURLY_EVENT,
    method="Vital signs and results as they were last seen, with no length of stay. XGBoost fits "
    f"{TREES} trees of depth {SETTINGS['max_depth']}, with noise added to the measured values. "
    "Each hour starts from the odds of sepsis that far into a stay, so the trees gain nothing by "
    f"working out the time; in use, a constant takes their place. {1 - SOURCES[0]:.0%} of the "
    "hours come from copies of the stays with vital signs every 2 to 8 hours and fewer tests. "
    "Most signs are constrained to count towards sepsis as they worsen. The probabilities are "
    "calibrated out of fold.",
    feature_set="plus_2",
    examples=examples,
    fit=fit,
    calibrate=fit_calibration,
    held_out=0,
    limits=(
        "In intensive care it partly reads clinicians' concern from what they test and when, so "
        "it follows local habits, and may warn of what the team already suspects.",
        "Ventilation, or an FiO2 of 0.4 charted without an oxygen flow, raises the risk.",
    ),
)
