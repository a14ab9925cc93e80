"""The SEPSI paper's recipe (its sections 2.2.3 and 2.2.6)."""

import numpy as np
import xgboost

from sepsi.risk.features.feature import tabulate
from sepsi.risk.features.paper import paper_features
from sepsi.training.cohorts.dataset import Dataset
from sepsi.training.cohorts.windows import window_rows
from sepsi.training.recipes.recipe import Examples, Recipe

TREES = 100
SETTINGS = {
    "objective": "binary:logistic",
    "learning_rate": 0.3,
    "max_depth": 6,
    "colsample_bytree": 0.8,
    # The paper used the defaults of XGBoost 1.7.3. These two have changed since.
    "tree_method": "exact",
    "base_score": 0.5,
}


def examples(data: Dataset, random: np.random.Generator) -> Examples:
    windows = data.hours[window_rows(data, random)]
    matrix = tabulate(paper_features, windows).matrix
    return Examples(matrix, data.septic.astype(float), np.ones(len(windows)), windows.stay)


def fit(examples: Examples) -> xgboost.Booster:
    return xgboost.train(SETTINGS, xgboost.DMatrix(examples.matrix, examples.target), TREES)


SEPSI = Recipe(
    name="sepsi",
    label="SEPSI Score",
    predicts="a 3-hour window ending with the onset of sepsis, as against an early window of a "
    "stay without sepsis",
    method="The SEPSI Score paper's recipe. Each stay gives one 3-hour window: the one that ends "
    "at onset, or without sepsis one drawn from a Pareto distribution (type II, shape 20), read "
    f"as a fraction of the stay. XGBoost fits {TREES} trees of depth 6, with a learning rate of "
    "0.3 and 80% of the features per tree.",
    feature_set="paper",
    examples=examples,
    fit=fit,
    limits=(
        "The paper's protocol flatters this recipe. Its non-septic windows come from the first "
        "hours of a stay, when few results are in, so the model partly learns how much has been "
        "measured. Judge it by the hourly figures.",
    ),
)
