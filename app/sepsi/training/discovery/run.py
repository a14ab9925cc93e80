"""The whole analysis, as figures and as a page."""

from collections.abc import Sequence
from itertools import product
from typing import Any, cast

import numpy as np

from sepsi.clinical.arrays import Bools, Floats, Ints
from sepsi.errors import InputError
from sepsi.reports.bootstrap import bootstrap
from sepsi.training.cohorts.dataset import Progress, silently
from sepsi.training.cohorts.partition import folds
from sepsi.training.discovery import screening
from sepsi.training.discovery.nested import (
    INNER_FOLDS,
    LEARNERS,
    Fitted,
    Forest,
    Linear,
    outer_fold,
)
from sepsi.training.discovery.study import ALL, Study, matching
from sepsi.training.figures.curves import curve_charts
from sepsi.training.figures.importance import bar_chart, dependence_chart, shap_summary
from sepsi.training.measures.metrics import Ranking
from sepsi.training.report import render

FEWEST_PER_FOLD = 2  # patients of each kind
MOST_EXPLAINED = 2000  # rows, over all folds


def discover(
    study: Study, keep: Sequence[str] = (), fold_count: int = 10, progress: Progress = silently
) -> tuple[dict[str, Any], str]:
    case, person = study.case, np.unique(study.patient, return_inverse=True)[1]
    with_outcome = len(np.unique(person[case]))
    without = person.max(initial=-1) + 1 - with_outcome
    if min(with_outcome, without) < (needed := FEWEST_PER_FOLD * max(fold_count, INNER_FOLDS)):
        raise InputError(
            f"{fold_count} folds need {needed} patients with the outcome and {needed} without. "
            f"There are {with_outcome:,} and {without:,}."
        )
    kept = {name for given in keep for name in matching(given, study.variables)}
    removed = screening.filtered_out(study.variables, kept)
    names = [name for name in study.variables if name not in removed]
    if not names:
        raise InputError("No variable passes the filters.")
    groups = {
        title: [name for name in names if study.group[name] == title]
        for title in dict.fromkeys(study.group[name] for name in names)
    }
    groups = (groups if len(groups) > 1 else {}) | {ALL: names}

    measured = [name for name, values in study.variables.items() if not np.isnan(values).all()]
    alone = {
        name: screening.alone(study.variables[name], case, person)
        for name in progress(measured, "Each variable alone")
    }
    outer = folds(~case, person, fold_count)
    fits: dict[str, list[dict[str, Fitted]]] = {title: [] for title in groups}
    for title, (fit, test) in progress(list(product(groups, outer)), "Nested cross-validation"):
        matrix = np.column_stack([study.variables[name] for name in groups[title]])
        fits[title].append(outer_fold(matrix, case, person, fit, test))

    tests = [test for _, test in outer]
    raw = np.column_stack([study.variables[name] for name in names])
    shap, explained = _shap([fold["forest"] for fold in fits[ALL]], tests)
    importance = shap_summary(names, shap, raw[explained])
    results = {
        "rows": len(case),
        "cases": int(case.sum()),
        "patients": int(person.max()) + 1,
        "folds": len(outer),
        "sources": study.sources,
        "group": study.group,
        "left_out": study.left_out | removed,
        "alone": dict(sorted(alone.items(), key=lambda each: -_known(each[1]["auroc"]["value"]))),
        "models": {
            title: {
                "variables": len(groups[title]),
                **{
                    learner: _performance([fold[learner] for fold in own], tests, case, person)
                    for learner in LEARNERS
                },
            }
            for title, own in fits.items()
        },
        "coefficients": _coefficients(names, fits[ALL]),
        "shap": importance,
    }
    pooled = {
        learner.label: Ranking(
            case[np.concatenate(tests)], np.concatenate([f[name].prediction for f in fits[ALL]])
        )
        for name, learner in LEARNERS.items()
    }
    top = list(importance)[:12]
    charts = curve_charts(pooled) | {
        "shap": bar_chart(
            {name: each["mean_absolute"] for name, each in importance.items()},
            "Mean absolute SHAP value (probability)",
        ),
        "dependence": dependence_chart(
            top, names, shap, raw[explained], "SHAP value (probability)"
        ),
    }
    labels = {name: learner.label for name, learner in LEARNERS.items()}
    return results, render("discovery.html", **results, charts=charts, labels=labels, all=ALL)


def _known(area: float) -> float:
    return float(np.nan_to_num(area))


def _performance(
    fits: list[Fitted], tests: list[Ints], case: Bools, person: Ints
) -> dict[str, Any]:
    """The mean over the outer folds, since one fold's scores are not on another's scale."""
    rankings = [Ranking(case[rows], fit.prediction) for fit, rows in zip(fits, tests, strict=True)]

    def measure(weight: Floats) -> dict[str, float]:
        areas = [r.areas(weight[person[rows]]) for r, rows in zip(rankings, tests, strict=True)]
        defined = [each for each in areas if not np.isnan(each["auroc"])]
        return {name: float(np.mean([each[name] for each in defined])) for name in areas[0]}

    return {
        **bootstrap(measure, np.bincount(person) > 0),
        "train_auroc": np.mean([fit.train_auroc for fit in fits]),
        "settings": [fit.setting for fit in fits],
    }


def _coefficients(names: list[str], fits: list[dict[str, Fitted]]) -> dict[str, dict[str, Any]]:
    """Log-odds per standard deviation, most often selected first."""
    lasso, logistic = (
        np.array([cast(Linear, fold[name].model).coefficients for fold in fits])
        for name in ("lasso", "logistic")
    )
    selected = np.count_nonzero(lasso, axis=0)
    return {
        names[at]: {
            "selected": int(selected[at]),
            **{
                name: {"value": own.mean(), "low": own.min(), "high": own.max()}
                for name, own in (("lasso", lasso[:, at]), ("logistic", logistic[:, at]))
            },
        }
        for at in np.lexsort([-np.abs(lasso.mean(axis=0)), -selected])
    }


def _shap(forests: list[Fitted], tests: list[Ints]) -> tuple[Floats, Ints]:
    """Each forest explains rows that it never saw."""
    random, values, rows = np.random.default_rng(0), [], []
    for forest, test in zip(forests, tests, strict=True):
        some = random.permutation(len(test))[: MOST_EXPLAINED // len(tests)]
        values.append(cast(Forest, forest.model).shap(forest.tested[some]))
        rows.append(test[some])
    return np.vstack(values), np.concatenate(rows)
