"""Puts the views together, as figures for JSON and as one HTML page."""

from typing import Any, NamedTuple

from sepsi.clinical.scores.rule import Population
from sepsi.errors import InputError
from sepsi.reports.bootstrap import RESAMPLES
from sepsi.site import Site
from sepsi.training.cohorts.criteria import ONE_OF, labelled_mask, labelled_stays, paper_cohort
from sepsi.training.cohorts.dataset import HOURLY_EVENT, Dataset, Progress, silently
from sepsi.training.evaluation.charts import charts
from sepsi.training.evaluation.cohort_table import cohort_table
from sepsi.training.evaluation.comparison import Comparison
from sepsi.training.evaluation.deployment_view import deployment_view
from sepsi.training.evaluation.paper_view import paper_view, window_curves
from sepsi.training.fitting.folder import Trained
from sepsi.training.fitting.summary import too_few_cases
from sepsi.training.measures.metrics import Ranking
from sepsi.training.report import render

_OF_CARD = ("name", "label", "version", "predicts", "reliable", "never_saw", "limits")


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
    data = labelled_stays(everyone, population)
    if data.septic.all() or not data.septic.any():
        raise InputError(
            f"Evaluation needs stays with and without sepsis; {data.septic.sum():,} of these "
            f"{len(data.stays):,} have it."
        )
    eligible, flow = paper_cohort(everyone, population)
    eligible = eligible[labelled_mask(everyone, population)]
    comparison = Comparison.of(trained, data, site, progress)
    curves = {
        "hourly": {n: Ranking(data.label, s.value).curves() for n, s in comparison.scores.items()}
    }
    warnings, paper = too_few_cases(data.septic, "evaluated"), None
    if 0 < data.septic[eligible].sum() < eligible.sum():
        paper = paper_view(comparison, eligible) | {"cohort": cohort_table(data, eligible)}
        curves["paper"] = window_curves(comparison, eligible)
        warnings = warnings or too_few_cases(data.septic[eligible], "the paper's protocol rests")
    if not card.reliable:
        warnings.append("The model's own card says that it is not reliable.")
    results = {
        "model": {name: getattr(card, name) for name in _OF_CARD}
        | {"threshold": comparison.threshold},
        "data": {
            "patient": ONE_OF[population],
            **data.counts(),
            "withheld_hours": int((~data.scored).sum()),
            "sources": data.sources,
            "flow": [step._asdict() for step in flow],
        },
        "reliable": not warnings,
        "warnings": warnings,
        "labels": comparison.labels,
        "hourly": {"event": HOURLY_EVENT, "resamples": RESAMPLES}
        | deployment_view(comparison, progress),
        "paper": paper,
    }
    return Evaluation(results, render("evaluation.html", charts=charts(results, curves), **results))
