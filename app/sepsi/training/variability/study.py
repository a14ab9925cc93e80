"""Selection, the five classifiers, the comparison and the sweeps. Test stays choose nothing."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import train_test_split
from sklearn.pipeline import Pipeline

from sepsi.clinical.arrays import Floats
from sepsi.reports.bootstrap import Estimate, bootstrap
from sepsi.risk.features.variability import MEASURES, SIGNS, WINDOW
from sepsi.training.cohorts.dataset import Progress
from sepsi.training.cohorts.partition import SEED
from sepsi.training.measures.metrics import Ranking, rates
from sepsi.training.variability import classifiers
from sepsi.training.variability.cases import Cases
from sepsi.training.variability.classifiers import CLASSIFIERS, RADIAL, exported

TEST_SHARE = 0.25
KEPT_PER_CLASSIFIER = 2
HORIZONS = range(1, 6)
NAMES = [f"{signal}_{measure}" for signal in SIGNS for measure in MEASURES]


class Outcome(NamedTuple):
    pipeline: Pipeline
    validation_auroc: float
    validation_error: float  # the standard error over the folds
    test: dict[str, Estimate]
    curves: dict[str, Floats]


@dataclass(frozen=True)
class Study:
    importance: dict[str, Floats]  # by classifier
    columns: list[int]
    variability: dict[str, Outcome]
    descriptive: dict[str, Outcome]
    by_window: dict[int, float]  # AUROC
    by_horizon: dict[int, float]

    @property
    def selected(self) -> list[str]:
        return [NAMES[column] for column in self.columns]

    @property
    def served(self) -> str:
        """The quickest classifier within one standard error of the best."""
        best = max(self.variability.values(), key=lambda each: each.validation_auroc)
        enough = best.validation_auroc - best.validation_error
        return next(n for n, each in self.variability.items() if each.validation_auroc >= enough)

    @property
    def pipeline(self) -> Pipeline:
        return self.variability[self.served].pipeline


def run_study(cases: Cases, progress: Progress) -> Study:
    septic, table = cases.septic, cases.variability()
    train, test = train_test_split(
        np.arange(len(septic)), test_size=TEST_SHARE, stratify=septic, random_state=SEED
    )

    def on_test(pipeline: Pipeline, features: Floats) -> Floats:
        width = features.shape[1]
        return exported(pipeline, list(range(width)), width).inplace_predict(features[test])

    def outcome(name: str, features: Floats) -> Outcome:
        search = classifiers.tuned(name, features[train], septic[train])
        margin = on_test(search.best_estimator_, features)
        ranking = Ranking(septic[test], margin)
        return Outcome(
            search.best_estimator_,
            search.best_score_,
            search.cv_results_["std_test_score"][search.best_index_] / search.n_splits_**0.5,
            bootstrap(
                lambda times: ranking.areas(times) | rates(septic[test], margin > 0, times),
                np.ones(len(test), bool),
            ),
            ranking.curves(),
        )

    importance = {n: classifiers.importance(n, table[train], septic[train]) for n in CLASSIFIERS}
    ranked = np.argsort(-np.array(list(importance.values())), axis=1, kind="stable")
    columns = np.unique(ranked[:, :KEPT_PER_CLASSIFIER]).tolist()
    variability, descriptive = (
        {name: outcome(name, features) for name in progress(list(CLASSIFIERS), title)}
        for title, features in (
            ("Variability", table[:, columns]),
            ("Descriptive statistics", cases.descriptive()),
        )
    )

    def swept(**window: int) -> float:
        features = cases.variability(**window)[:, columns]
        pipeline = clone(variability[RADIAL].pipeline).fit(features[train], septic[train])
        return Ranking(septic[test], on_test(pipeline, features)).areas()["auroc"]

    by_window = {length: swept(length=length) for length in range(1, WINDOW + 1)}
    by_horizon = {horizon: swept(horizon=horizon) for horizon in HORIZONS}
    return Study(importance, columns, variability, descriptive, by_window, by_horizon)
