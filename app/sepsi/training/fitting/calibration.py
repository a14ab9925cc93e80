"""Fits a model's probabilities and threshold to one site."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from msgspec import structs

from sepsi.clinical.arrays import Floats
from sepsi.errors import InputError
from sepsi.reports.workload import HOURS_IN_100_DAYS, monitored
from sepsi.risk.card import Card
from sepsi.risk.model import Model
from sepsi.runtime.words import counted
from sepsi.site import Site
from sepsi.training.cohorts.criteria import ONE_OF, belongs, labelled_mask, labelled_stays
from sepsi.training.cohorts.dataset import HOURLY_EVENT, Dataset, Progress, in_chunks, silently
from sepsi.training.fitting import thresholds
from sepsi.training.fitting.budget import Budgets
from sepsi.training.fitting.folder import Trained, versioned
from sepsi.training.fitting.summary import rounded, summarise, too_few_cases
from sepsi.training.measures.hourly import alert_rate, served, served_throughout
from sepsi.training.measures.replay import can_lead

ENOUGH_ALERTS = 30  # a rate from fewer is uncertain by over a third


@dataclass(frozen=True)
class Goal:
    kind: Literal["specificity", "sensitivity", "budget"]
    value: float

    def __post_init__(self) -> None:
        if self.kind == "budget" and not self.value > 0:
            raise InputError("An alert budget must be above 0.")
        if self.kind != "budget" and not 0 < self.value < 1:
            raise InputError(f"A {self.kind} is a share between 0 and 1, such as 0.95.")


def calibrate(
    trained: Trained, data: Dataset, goal: Goal, site: Site, progress: Progress = silently
) -> Trained:
    """The trees stay as they are. A budget keeps the old probabilities if cases are too few."""
    model = trained.model
    warnings = too_few_cases(data.septic[labelled_mask(data, model.card.population)], "calibrated")
    alerting = "unvalidated" if warnings and model.card.alerting == "unvalidated" else "on"
    old, line = structs.replace(model.card, alerting="on", results={}), model.card.calibration
    labelled = None
    if goal.kind != "budget" or not warnings:
        labelled = labelled_stays(data, old.population)
    data = _of_population(data, old)
    margin = in_chunks(model.margin, data.all_hours, progress)
    if labelled:
        known = margin[data.labelled_hours]
        given = labelled.scored & ~np.isnan(known)
        line = thresholds.fit_calibration(known[given], labelled.label[given])
    risk = line.probability(margin)
    # The site's own threshold would stand in for the one that is sought.
    others = {name: value for name, value in site.thresholds.items() if name != old.name}
    site = structs.replace(site, thresholds=others)
    budgets = Budgets(data, site, risk, old, line) if can_lead(old) else None
    if labelled and goal.kind != "budget":
        threshold, basis = _at_operating_point(labelled, risk[data.labelled_hours], goal)
    else:
        threshold, basis, warnings = _within_budget(data, risk, goal.value, budgets)
    record = {"from_version": old.version, **vars(goal), "sources": list(data.sources)}
    if budgets:
        record["budgets"] = budgets.table(threshold, goal.value if goal.kind == "budget" else None)
    card = structs.replace(
        old.recalibrated(line, threshold, basis),
        alerting=alerting,
        reliable=old.reliable and not warnings,
        limits=[*warnings, *old.limits],
        trained_on=old.trained_on | {"calibration": record},
    )
    if labelled:
        results = {
            name: _results(data, labelled, each.calibration.probability(margin), each.threshold)
            for name, each in (("before_calibration", old), ("calibration", card))
        }
        card = structs.replace(card, predicts=HOURLY_EVENT, results=results)
    return Trained(Model(versioned(card), model.weights), trained.fold_weights)


def _of_population(data: Dataset, card: Card) -> Dataset:
    data = data.select(belongs(data, card.population))
    if not data.stays or not monitored(data.all_status).any():
        raise InputError(
            f"No {ONE_OF[card.population]} in these data has a recent vital sign, so no hour can "
            "be scored."
        )
    return data


def _results(data: Dataset, labelled: Dataset, risk: Floats, threshold: float) -> dict[str, Any]:
    results = summarise(labelled, risk[data.labelled_hours], threshold)
    alerts = alert_rate(data, served_throughout(data, risk, threshold))
    results["hourly"] |= rounded({"alerts_per_100_days": alerts.value()})
    return results


def _at_operating_point(data: Dataset, risk: Floats, goal: Goal) -> tuple[float, str]:
    if goal.kind == "specificity":
        threshold = thresholds.for_specificity(
            risk[data.scored & ~data.label & ~np.isnan(risk)], goal.value
        )
        hours = "non-septic"
    else:
        # Withheld hours count as missed, as they do in the report.
        positives = served(data, risk, 1).value[data.label]
        if (most := (positives > 0).mean()) < goal.value:
            raise InputError(
                f"Only {most:.1%} of the septic hours have a score, so no threshold reaches a "
                f"sensitivity of {goal.value:g}. Choose a lower one."
            )
        threshold = thresholds.for_sensitivity(positives, goal.value)
        hours = "septic"
    basis = f"a {goal.kind} of {goal.value:g} over the {hours} hours of the calibration data"
    return threshold, basis


def _within_budget(
    data: Dataset, risk: Floats, budget: float, budgets: Budgets | None
) -> tuple[float, str, list[str]]:
    """A model that cannot lead pages no one, so its budget is of its own alerts."""
    allowed = budget * monitored(data.all_status).sum() / HOURS_IN_100_DAYS
    if budgets:
        threshold = budgets.threshold_for(budget)
    else:
        value = served_throughout(data, risk, 1).value
        threshold = thresholds.for_alerts(data.all_hours.stay, value, allowed)
    score, what = served_throughout(data, risk, threshold), "page" if budgets else "alert"
    reached = budgets.workload_at(threshold) if budgets else alert_rate(data, score).value()
    basis = (
        f"at most {counted(budget, what, 'g')} per 100 patient-days"
        f"{' from the rules and the model together' if budgets else ''}; on the calibration data "
        f"it gives {reached:.2f} and flags {score.flagged[data.all_scored].mean():.1%} of hours"
    )
    warning = (
        f"Not reliable: the budget comes to {counted(int(allowed), what)} in the calibration "
        f"data. At least {ENOUGH_ALERTS} are needed."
    )
    return threshold, basis, [warning] if allowed < ENOUGH_ALERTS else []
