"""Nested cross-validation. Medians, scales and settings all come from the fitting rows alone."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import xgboost
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sepsi.clinical.arrays import Bools, Floats, Ints
from sepsi.training.cohorts.partition import folds
from sepsi.training.measures.metrics import Ranking

INNER_FOLDS = 3
TREES, TREES_IN_SEARCH, DEPTH = 100, 15, 8


class Linear:
    def __init__(self, matrix: Floats, case: Bools, penalty: float, searching: bool) -> None:
        """`penalty` is the lasso's, per row; 0 gives plain logistic regression."""
        if penalty:
            self._line = LogisticRegression(
                C=1 / (penalty * len(case)),
                l1_ratio=1,
                solver="liblinear",
                intercept_scaling=10,  # this solver would otherwise shrink the intercept too
                tol=1e-2 if searching else 1e-3,
                random_state=0,
            )
        else:  # a trace of ridge keeps separable data finite
            self._line = LogisticRegression(C=100, max_iter=2000)
        self.coefficients: Floats = self._line.fit(matrix, case).coef_[0]

    def predict(self, matrix: Floats) -> Floats:
        return np.asarray(self._line.predict_proba(matrix)[:, 1])


class Forest:
    """Each tree gives the share of cases in a leaf, so SHAP values are in probability."""

    def __init__(self, matrix: Floats, case: Bools, leaf: float, searching: bool) -> None:
        settings = {
            "num_parallel_tree": TREES_IN_SEARCH if searching else TREES,
            "eta": 1,
            "lambda": 0,
            "subsample": 0.632,
            "colsample_bynode": matrix.shape[1] ** -0.5,
            "max_depth": DEPTH,
            "min_child_weight": leaf,
            "max_bin": 64,
            "base_score": case.mean(),
        }
        self._booster = xgboost.train(settings, xgboost.DMatrix(matrix, case), 1)

    def predict(self, matrix: Floats) -> Floats:
        return np.asarray(self._booster.inplace_predict(matrix), np.float64)

    def shap(self, matrix: Floats) -> Floats:
        return self._booster.predict(xgboost.DMatrix(matrix), pred_contribs=True)[:, :-1]


class Learner(NamedTuple):
    label: str
    fit: Callable[[Floats, Bools, float, bool], Linear | Forest]
    settings: tuple[float, ...]  # from the simplest model to the most flexible


LEARNERS = {
    "logistic": Learner("Logistic regression", Linear, (0,)),
    "lasso": Learner("Lasso", Linear, (0.05, 0.015, 0.005, 0.0015)),
    "forest": Learner("Random forest", Forest, (30, 5)),
}


class Fitted(NamedTuple):
    model: Linear | Forest
    setting: float
    train_auroc: float
    tested: Floats  # the outer fold's rows, as the model saw them
    prediction: Floats


def prepared(matrix: Floats, fit: Ints, test: Ints) -> tuple[Floats, Floats]:
    steps = make_pipeline(
        SimpleImputer(strategy="median", keep_empty_features=True), StandardScaler()
    )
    return steps.fit_transform(matrix[fit]), steps.transform(matrix[test])


def outer_fold(
    matrix: Floats, case: Bools, person: Ints, fit: Ints, test: Ints
) -> dict[str, Fitted]:
    """Every learner, tuned and fitted on the rows `fit`."""
    inner = [
        (*prepared(matrix, fit[train], fit[check]), case[fit[train]], case[fit[check]])
        for train, check in folds(~case[fit], person[fit], INNER_FOLDS)
    ]
    seen, unseen = prepared(matrix, fit, test)
    fitted = {}
    for name, learner in LEARNERS.items():
        setting = _tuned(learner, inner)
        model = learner.fit(seen, case[fit], setting, False)
        train_auroc = _auroc(case[fit], model.predict(seen))
        fitted[name] = Fitted(model, setting, train_auroc, unseen, model.predict(unseen))
    return fitted


def _tuned(learner: Learner, inner: list[Any]) -> float:
    """The simplest setting within one standard error of the best."""
    if len(learner.settings) == 1:
        return learner.settings[0]
    areas = np.array(
        [
            [
                _auroc(truth, learner.fit(x, y, each, True).predict(rest))
                for x, rest, y, truth in inner
            ]
            for each in learner.settings
        ]
    )
    mean = areas.mean(axis=1)
    error = areas[mean.argmax()].std(ddof=1) / np.sqrt(len(inner))
    return learner.settings[int(np.argmax(mean >= mean.max() - error))]


def _auroc(case: Bools, score: Floats) -> float:
    return Ranking(case, score).areas()["auroc"]
