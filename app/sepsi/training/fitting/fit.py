"""Runs a recipe: split, cross-validate, calibrate, choose the threshold, and write the card."""

import hashlib
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import xgboost
from msgspec.structs import replace
from sklearn.model_selection import StratifiedKFold, train_test_split

from sepsi.clinical.arrays import Floats, Ints
from sepsi.clinical.hours import Hours
from sepsi.clinical.scores.rule import covers
from sepsi.clinical.signals import SIGNALS
from sepsi.errors import InputError
from sepsi.risk.card import Calibration, Card, InputRange
from sepsi.risk.classifier import Classifier
from sepsi.risk.features.feature import FeatureSet, tabulate
from sepsi.risk.model import FEATURE_SETS, Model
from sepsi.runtime.words import counted
from sepsi.training.cohorts.criteria import Step
from sepsi.training.cohorts.dataset import Dataset, Progress, in_chunks, silently
from sepsi.training.cohorts.partition import SEED
from sepsi.training.fitting.folder import Trained, versioned
from sepsi.training.fitting.summary import ENOUGH_CASES, operating_points, summarise, too_few_cases
from sepsi.training.fitting.thresholds import PAPER_SPECIFICITY, for_specificity
from sepsi.training.recipes.recipe import Recipe

FOLDS = 5  # fewer only when there are fewer cases
FEWEST_CASES = 2
HELD_OUT = -1  # in place of a fold's number


def split(data: Dataset, held_out: float) -> Ints:
    """Each stay's fold, stratified by outcome."""
    septic, stays = data.septic, np.arange(len(data.stays))
    fewest = min(septic.sum(), (~septic).sum())
    if fewest < FEWEST_CASES:
        raise InputError(
            f"Too few cases to train: {counted(septic.sum(), 'stay')} with sepsis and "
            f"{(~septic).sum():,} without meet the criteria. Fitting needs {FEWEST_CASES} of each, "
            f"and a reliable model {ENOUGH_CASES}."
        )
    if fewest * held_out >= 1:
        stays, _ = train_test_split(stays, test_size=held_out, stratify=septic, random_state=SEED)
    fold = np.full(len(septic), HELD_OUT)
    folds = StratifiedKFold(min(FOLDS, fewest), shuffle=True, random_state=SEED)
    for number, (_, own) in enumerate(folds.split(stays, septic[stays])):
        fold[stays[own]] = number
    return fold


def train(
    data: Dataset, recipe: Recipe, flow: list[Step] | None = None, progress: Progress = silently
) -> Trained:
    """The model is fitted on all the folds together. Every figure is from unseen stays."""
    fold, features = split(data, recipe.held_out), FEATURE_SETS[recipe.feature_set]
    fitted = fold != HELD_OUT
    examples = recipe.examples(data, np.random.default_rng(SEED)).of_stays(fitted)
    margin, weights = np.empty(len(data.hours)), []
    for number in progress([*range(fold.max() + 1), HELD_OUT], "Fitting"):
        booster = recipe.fit(examples.of_stays(fold != number))
        weights.append(bytes(booster.save_raw("ubj")))
        if (rows := fold[data.hours.stay] == number).any():
            compute = partial(_margin, booster, features, examples.names)
            margin[rows] = in_chunks(compute, data.hours[rows])

    rows = fitted[data.hours.stay] & data.scored & ~np.isnan(margin)
    warning = too_few_cases(data.septic, "trained")
    try:
        calibration = recipe.calibrate(margin[rows], data.label[rows])
    except InputError:
        if not warning:
            raise
        calibration = Calibration()  # a handful of cases may teach nothing; the card says so
    risk = calibration.probability(margin)
    threshold = for_specificity(risk[rows & ~data.label], PAPER_SPECIFICITY)
    results = {
        name: summarise(data.select(stays), risk[stays[data.hours.stay]], threshold)
        for name, stays in (("cross_validation", fitted), ("held_out", ~fitted))
        if stays.any()
    }
    if not warning:
        points = operating_points(data.select(fitted), risk[fitted[data.hours.stay]])
        results["cross_validation"]["operating_points"] = points
    layout = tabulate(features, Hours.none(), examples.names)
    offered = dict.fromkeys(feature.about for feature in features(Hours.none()))
    seen = set(compress(layout.about, ~np.isnan(np.fmax.reduce(examples.matrix))))
    validated = covers(recipe.population, data.hours).all() and not (
        warning and recipe.population == "children"
    )
    trees = not isinstance(booster, Classifier)
    card = Card(
        name=recipe.name,
        version="",
        label=recipe.label,
        predicts=recipe.predicts,
        population=recipe.population,
        feature_set=recipe.feature_set,
        features=layout.names,
        kind="trees" if trees else "classifier",
        checksum=hashlib.sha256(weights[-1]).hexdigest(),
        threshold=threshold,
        threshold_basis=f"a specificity of {PAPER_SPECIFICITY} over non-septic hours, "
        "predicted out of fold",
        alerting=("on" if recipe.alerts else "off") if validated else "unvalidated",
        calibration=calibration,
        reliable=not warning,
        method=recipe.method,
        trained_on=_description(data, flow or []),
        never_saw=[about for about in offered if about not in seen],
        results=results,
        limits=[*warning, *recipe.limits],
        inputs=_input_ranges(data.hours[rows], [name for name in SIGNALS if name in seen]),
    )
    return Trained(Model(versioned(card), weights[-1]), weights[:-1] if trees else [])


def with_test_results(trained: Trained, test: Dataset) -> Trained:
    model = trained.model
    result = summarise(test, in_chunks(model.predict, test.hours), model.card.threshold)
    card = replace(model.card, results=model.card.results | {"test": result})
    return Trained(Model(card, model.weights), trained.fold_weights)


def _margin(
    booster: xgboost.Booster | Classifier,
    features: FeatureSet,
    names: list[str] | None,
    hours: Hours,
) -> Floats:
    matrix = tabulate(features, hours, names).matrix
    return np.asarray(booster.inplace_predict(matrix, predict_type="margin"), np.float64)


def _description(data: Dataset, flow: list[Step]) -> dict[str, Any]:
    return {"sources": list(data.sources), **data.counts(), "flow": [s._asdict() for s in flow]}


def _input_ranges(hours: Hours, signals: list[str]) -> dict[str, InputRange]:
    ranges = {}
    for name in signals:
        carried = hours.last(name)
        if len(known := carried[~np.isnan(carried)]):
            levels = [0.001, *np.arange(1, 10) / 10, 0.999]
            low, *deciles, high = np.quantile(known, levels).round(4).tolist()
            usual = InputRange(deciles, [], low, high, round(1 - len(known) / len(carried), 4))
            shares = np.bincount(usual.bin_of(known), minlength=10) / len(known)
            ranges[name] = replace(usual, shares=shares.round(4).tolist())
    return ranges
