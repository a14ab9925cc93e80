"""Puts the views together, as figures for JSON and as one HTML page."""

from typing import Any, NamedTuple

import numpy as np

from sepsi.clinical.arrays import Bools
from sepsi.clinical.scores.rule import Population
from sepsi.errors import InputError
from sepsi.reports.bootstrap import RESAMPLES
from sepsi.site import Site
from sepsi.training.cohorts.criteria import (
    GIVE_OUTCOMES,
    ONE_OF,
    belongs,
    labelled_mask,
    paper_cohort,
)
from sepsi.training.cohorts.dataset import HOURLY_EVENT, Dataset, Progress, in_chunks, silently
from sepsi.training.evaluation.charts import charts
from sepsi.training.evaluation.cohort_table import cohort_table
from sepsi.training.evaluation.comparison import Comparison
from sepsi.training.evaluation.deployment_view import deployment_view
from sepsi.training.evaluation.paper_view import paper_view, window_curves
from sepsi.training.evaluation.policy_view import policy_view
from sepsi.training.evaluation.review_sample import review_sample
from sepsi.training.fitting.folder import Trained
from sepsi.training.fitting.summary import too_few_cases
from sepsi.training.measures.hourly import Hourly
from sepsi.training.report import render

_OF_CARD = ("name", "label", "version", "predicts", "reliable", "never_saw", "limits")
_NO_VIEWS: dict[str, Any] = {"labels": {}, "hourly": None, "paper": None}


class Evaluation(NamedTuple):
    results: dict[str, Any]  # aggregates only: no id or value of any patient
    html: str


def evaluate(
    trained: Trained,
    everyone: Dataset,
    site: Site,
    progress: Progress = silently,
    population: Population | None = None,
) -> Evaluation:
    """By default on the population that the model is served for."""
    card = trained.model.card
    population = population or card.population
    data = everyone.select(belongs(everyone, population))
    if not data.stays:
        raise InputError(
            f"These data have no {ONE_OF[population]}'s stay. --population chooses other ages."
        )
    doubts: list[str] = []
    if data.alerted is not None:
        if np.isnan(data.alerted).all():
            raise InputError(f"The labels file reviews no {ONE_OF[population]}'s stay.")
        data, doubts = review_sample(data, trained.model, site, progress)
        everyone = data
    eligible, flow = paper_cohort(everyone, population)
    eligible = eligible[labelled_mask(everyone, population)]
    risk = in_chunks(trained.model.predict, data.all_hours, progress)
    septic = data.septic[~np.isnan(data.onset)]
    warnings, views, curves = too_few_cases(septic, "evaluated"), _NO_VIEWS, None
    if not len(septic):
        warnings = [f"No stay has a known outcome, so only workload is measured. {GIVE_OUTCOMES}"]
    elif septic.any() and not septic.all():
        views, curves = _of_scores(Comparison.of(trained, data, risk, site), eligible, progress)
        if views["paper"] and not warnings:
            warnings = too_few_cases(septic[eligible], "the paper's protocol rests")
    warnings += doubts
    if not card.reliable:
        warnings.append("The model's own card says that it is not reliable.")
    results = {
        "same_hour_auroc": views["hourly"]
        and views["hourly"]["scores"][card.name]["same_hour_auroc"],
        "model": {name: getattr(card, name) for name in _OF_CARD}
        | {"threshold": site.thresholds.get(card.name, card.threshold)},
        "data": {
            "patient": ONE_OF[population],
            "stays": len(septic),
            "septic_stays": int(septic.sum()),
            "hours": int(data.labelled_hours.sum()),
            "withheld_hours": int((data.labelled_hours & ~data.all_scored).sum()),
            "stays_without_outcome": len(data.stays) - len(septic),
            "weighted": data.weight is not None,
            "sources": data.sources,
            "flow": [step._asdict() for step in flow],
        },
        "reliable": not warnings,
        "warnings": warnings,
        "policy": policy_view(data, site, risk, card),
        **views,
    }
    drawn = charts(results, curves) if curves else {}
    return Evaluation(results, render("evaluation.html", charts=drawn, **results))


def _of_scores(
    comparison: Comparison, eligible: Bools, progress: Progress
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The views that need stays both with and without sepsis, and their curves."""
    data, paper = comparison.data, None
    hourly = {name: Hourly(data, score) for name, score in comparison.scores.items()}
    curves = {"hourly": {name: each.ranking.curves(data.weight) for name, each in hourly.items()}}
    if data.weight is None and 0 < data.septic[eligible].sum() < eligible.sum():
        paper = paper_view(comparison, eligible) | {"cohort": cohort_table(data, eligible)}
        curves["paper"] = window_curves(comparison, eligible)
    views = {
        "labels": comparison.labels,
        "hourly": {"event": HOURLY_EVENT, "resamples": RESAMPLES}
        | deployment_view(comparison, hourly, progress),
        "paper": paper,
    }
    return views, curves
