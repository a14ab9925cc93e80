"""The paper's five classifiers: their tuning, what each finds important, and their export."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from sepsi.clinical.arrays import Bools, Floats
from sepsi.risk.classifier import Classifier
from sepsi.training.cohorts.partition import SEED
from sepsi.training.measures.metrics import Ranking

FOLDS = 10
RADIAL = "SVM, radial"
# From the quickest to serve to the slowest. Each search includes the paper's final settings.
CLASSIFIERS: dict[str, tuple[Any, dict[str, list[float]]]] = {
    "Logistic regression": (LogisticRegression(C=1e4, max_iter=1000), {}),
    "SVM, linear": (SVC(kernel="linear"), {}),
    "Neural network": (
        MLPClassifier(
            5, "logistic", alpha=0.1, solver="lbfgs", max_iter=5000, tol=1e-3, random_state=SEED
        ),
        {"alpha": [0.1, 3]},
    ),
    "SVM, polynomial": (SVC(kernel="poly", coef0=1, gamma=0.1, C=0.25), {"degree": [2, 3]}),
    RADIAL: (SVC(kernel="rbf", gamma=0.44, C=0.25), {"gamma": [0.05, 0.44], "C": [0.25, 1]}),
}


def pipeline_of(name: str) -> Pipeline:
    return Pipeline([("scale", StandardScaler()), ("fit", clone(CLASSIFIERS[name][0]))])


def tuned(name: str, table: Floats, septic: Bools) -> GridSearchCV:
    grid = {f"fit__{setting}": values for setting, values in CLASSIFIERS[name][1].items()}
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=SEED)
    return GridSearchCV(pipeline_of(name), grid, scoring="roc_auc", cv=folds).fit(table, septic)


def importance(name: str, table: Floats, septic: Bools) -> Floats:
    """By the measures of R's caret package, which the paper used; the highest is 1."""
    pipeline = pipeline_of(name)
    if isinstance(pipeline[-1], SVC):  # caret has no measure of its own for these
        weight = np.abs([Ranking(septic, column).areas()["auroc"] - 0.5 for column in table.T])
    elif isinstance(model := pipeline.fit(table, septic)[-1], MLPClassifier):
        paths = np.abs(model.coefs_[0])  # Garson's shares of each hidden unit
        weight = (paths / paths.sum(axis=0)) @ np.abs(model.coefs_[1][:, 0])
    else:  # Wald's statistic
        design = np.column_stack([pipeline[0].transform(table), np.ones(len(table))])
        information = design.T * pipeline.predict_proba(table).prod(axis=1) @ design
        variance = np.diag(np.linalg.inv(information + np.eye(len(information)) / model.C))
        weight = np.abs(model.coef_[0]) / np.sqrt(variance[:-1])
    scaled: Floats = weight / (weight.max() or 1)
    return scaled


def exported(pipeline: Pipeline, columns: list[int], width: int) -> Classifier:
    scaler, model = pipeline[0], pipeline[-1]
    parts: dict[str, Any]
    if isinstance(model, MLPClassifier):
        parts = {"layer": "logistic", "units": model.coefs_[0].T.tolist()}
        parts["biases"] = model.intercepts_[0].tolist()
        weights, intercept = model.coefs_[1], model.intercepts_[1]
    elif isinstance(model, SVC) and model.kernel != "linear":
        parts = {"layer": "radial" if model.kernel == "rbf" else "polynomial"}
        parts |= {"units": model.support_vectors_.tolist(), "gamma": model.gamma}
        parts["degree"] = model.degree
        weights, intercept = model.dual_coef_, model.intercept_
    else:
        parts, weights, intercept = {"layer": "none"}, model.coef_, model.intercept_
    return Classifier(
        width=width,
        columns=columns,
        centre=scaler.mean_.tolist(),
        scale=scaler.scale_.tolist(),
        weights=weights.ravel().tolist(),
        intercept=intercept.item(),
        **parts,
    )
