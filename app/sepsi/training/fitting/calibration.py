"""Fits a model's probabilities and threshold to one site."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from msgspec import structs

from sepsi.clinical.arrays import Floats
from sepsi.errors import InputError
from sepsi.risk.card import Card
from sepsi.risk.model import Model
from sepsi.training.cohorts.criteria import ONE_OF, belongs, labelled_mask, labelled_stays
from sepsi.training.cohorts.dataset import HOURLY_EVENT, Dataset, Progress, in_chunks, silently
from sepsi.training.fitting import thresholds
from sepsi.training.fitting.folder import Trained, versioned
from sepsi.training.fitting.summary import summarise, too_few_cases
from sepsi.training.measures.hourly import HOURS_IN_100_DAYS, alert_rate, served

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
    trained: Trained, data: Dataset, goal: Goal, progress: Progress = silently
) -> Trained:
    """The trees stay as they are. A budget keeps the old probabilities if cases are too few."""
    model, old = trained.model, trained.model.card
    card, record = structs.replace(old, results={}), {"from_version": old.version, **vars(goal)}
    warnings = too_few_cases(data.septic[labelled_mask(data, old.population)], "calibrated")
    alerting = old.alerting if warnings and old.alerting == "unvalidated" else "on"
    fits_probabilities = goal.kind != "budget" or not warnings
    if fits_probabilities:
        labelled = labelled_stays(data, old.population)
        margin = in_chunks(model.margin, labelled.hours, progress)
        given = labelled.scored & ~np.isnan(margin)
        line = thresholds.fit_calibration(margin[given], labelled.label[given])
        card = structs.replace(card, calibration=line, predicts=HOURLY_EVENT)
        risk = line.probability(margin)
    if goal.kind == "budget":
        card, warnings = _within_budget(Model(card, model.weights), data, goal.value, progress)
    else:
        card = _at_operating_point(card, labelled, risk, goal)
    if fits_probabilities:
        before = summarise(labelled, old.calibration.probability(margin), old.threshold)
        after = summarise(labelled, risk, card.threshold)
        card = structs.replace(card, results={"before_calibration": before, "calibration": after})
    card = structs.replace(
        card,
        alerting=alerting,
        reliable=old.reliable and not warnings,
        limits=[*warnings, *old.limits],
        trained_on=old.trained_on | {"calibration": record | {"sources": list(data.sources)}},
    )
    return Trained(Model(versioned(card), model.weights), trained.fold_weights)


def _at_operating_point(card: Card, data: Dataset, risk: Floats, goal: Goal) -> Card:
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
    return structs.replace(card, threshold=threshold, threshold_basis=basis)


def _within_budget(
    model: Model, data: Dataset, budget: float, progress: Progress
) -> tuple[Card, list[str]]:
    # The service also alerts after onset, so every hour counts, whatever the labels say.
    population = model.card.population
    whole = replace(data, onset=np.full(len(data.stays), np.nan)).select(belongs(data, population))
    if not whole.stays or not whole.scored.any():
        raise InputError(
            f"No {ONE_OF[population]} in these data has a vital sign, so no hour can be scored."
        )
    risk = in_chunks(model.predict, whole.hours, progress)
    allowed = budget * whole.scored.sum() / HOURS_IN_100_DAYS
    threshold = thresholds.for_alerts(whole.hours.stay, served(whole, risk, 1).value, allowed)
    score = served(whole, risk, threshold)
    flagged = score.flagged[whole.scored].mean()
    basis = (
        f"at most {budget:g} alerts per 100 patient-days; on the calibration data it gives "
        f"{alert_rate(whole, score):.1f} and flags {flagged:.1%} of hours"
    )
    warning = (
        f"Not reliable: the budget comes to {int(allowed)} alerts in the calibration data. "
        f"At least {ENOUGH_ALERTS} are needed."
    )
    card = structs.replace(model.card, threshold=threshold, threshold_basis=basis)
    return card, [warning] if allowed < ENOUGH_ALERTS else []
