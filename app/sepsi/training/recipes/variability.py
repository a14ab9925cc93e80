"""The vital-sign variability paper's recipe: its study chooses what is then fitted."""

from functools import partial

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from sepsi.risk.classifier import Classifier
from sepsi.risk.features.feature import tabulate
from sepsi.risk.features.variability import (
    FEWEST_TEMPERATURES,
    FILLED,
    WINDOW,
    feature_set_name,
    variability_features,
)
from sepsi.training.cohorts.dataset import HOURLY_EVENT, Dataset, Progress
from sepsi.training.fitting.thresholds import fit_calibration
from sepsi.training.recipes.recipe import Examples, Recipe
from sepsi.training.variability.cases import HORIZON, Cases
from sepsi.training.variability.classifiers import exported
from sepsi.training.variability.page import page
from sepsi.training.variability.study import run_study

NAME = "variability"


def studied(data: Dataset, progress: Progress) -> tuple[Recipe, str]:
    """The recipe that the study arrives at, and the study's report."""
    cases = Cases.of(data)
    study = run_study(cases, progress)
    recipe = Recipe(
        name=NAME,
        label="Vital-sign variability",
        predicts=HOURLY_EVENT,
        alerts=False,
        method=f"The vital-sign variability paper's features, from the last {WINDOW} hours at one "
        f"value every {cases.minutes} minutes. Its selection kept {', '.join(study.selected)}. "
        f"The classifier ({study.served}) is fitted to {len(cases.septic):,} stays, half of them "
        f"{HORIZON} hours before sepsis, and calibrated out of fold. `report.html` has the study.",
        feature_set=feature_set_name(cases.minutes),
        examples=partial(_examples, cases),
        fit=partial(_fit, study.pipeline, study.columns),
        calibrate=fit_calibration,
        held_out=0,
        limits=(
            f"It is withheld unless pulse, breathing and mean pressure fill {FILLED:.0%} of the "
            f"window's {cases.minutes}-minute slots, with {FEWEST_TEMPERATURES} temperatures. In "
            "the results above a withheld hour ranks lowest. The rows for the paper's protocol "
            "follow the SEPSI paper, whose non-septic windows come too early to be scored, so "
            "they say nothing about this model.",
            "The features and the classifier were chosen on stays that the cross-validation "
            "also uses.",
        ),
    )
    return recipe, page(study, cases)


def _examples(cases: Cases, data: Dataset, random: np.random.Generator) -> Examples:
    hours = cases.before(HORIZON)
    matrix = tabulate(partial(variability_features, cases.minutes), hours).matrix
    return Examples(matrix, cases.septic.astype(float), np.ones(len(hours)), hours.stay)


def _fit(pipeline: Pipeline, columns: list[int], examples: Examples) -> Classifier:
    fitted = clone(pipeline).fit(examples.matrix[:, columns].astype(float), examples.target)
    return exported(fitted, columns, examples.matrix.shape[1])
