"""The CAN-SOFA paper's classifier. It is served for children, whoever it was trained on."""

import numpy as np
import xgboost
from sklearn.utils.class_weight import compute_sample_weight

from sepsi.risk.features.can_sofa import can_sofa_features
from sepsi.risk.features.feature import tabulate
from sepsi.training.cohorts.dataset import HOURLY_EVENT, Dataset
from sepsi.training.fitting.thresholds import fit_calibration
from sepsi.training.recipes.recipe import Examples, Recipe

TREES = 50
SETTINGS = {
    "objective": "binary:logistic",
    "tree_method": "hist",
    "learning_rate": 0.15,
    "max_depth": 3,
    "base_score": 0.5,
}
OTHER_HOURS = 200_000  # about this many non-septic hours are drawn


def examples(data: Dataset, random: np.random.Generator) -> Examples:
    drawn = random.random(len(data.hours)) < OTHER_HOURS / max(len(data.hours), 1)
    rows = data.scored & (data.label | drawn)
    hours = data.hours[rows]
    matrix = tabulate(can_sofa_features, hours).matrix
    return Examples(matrix, data.label[rows].astype(float), np.ones(len(hours)), hours.stay)


def fit(examples: Examples) -> xgboost.Booster:
    """The paper's class weights: all rows, over twice the rows of the class."""
    weight = compute_sample_weight("balanced", examples.target)
    table = xgboost.DMatrix(examples.matrix, examples.target, weight=weight)
    return xgboost.train(SETTINGS, table, TREES)


CAN_SOFA_MODEL = Recipe(
    name="can_sofa_model",
    label="CAN-SOFA classifier",
    predicts=HOURLY_EVENT,
    population="children",
    method="The CAN-SOFA paper's classifier. Creatinine, bilirubin and mean pressure become "
    "continuous scores for the patient's age; pulse and breathing are divided by the SIRS limit "
    f"for that age. XGBoost fits {TREES} trees of depth {SETTINGS['max_depth']} to single hours, "
    "with both classes weighted equally. The probabilities are calibrated out of fold.",
    feature_set="can_sofa",
    examples=examples,
    fit=fit,
    calibrate=fit_calibration,
    held_out=0.2,
    limits=(
        "The paper prints only the scale for creatinine; the others are a reconstruction.",
        "The SIRS limits for breathing lie close to a well child's rate, and white cells are not "
        "scaled, so a model trained on adults may rate well children too high.",
        "The rows for the paper's protocol follow the SEPSI paper, whose early non-septic windows "
        "flatter any model. Judge it by the hourly figures.",
    ),
)
