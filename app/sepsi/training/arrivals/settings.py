"""Gives a model its curves for arrivals, and its thresholds in each care setting."""

from dataclasses import replace as changed
from typing import Any

import numpy as np
from msgspec.structs import replace

from sepsi.alerts.policy import Policy
from sepsi.alerts.priority import Severity
from sepsi.clinical.arrays import Floats, Ints
from sepsi.errors import InputError
from sepsi.reports.alert_measures import FIRST_HOURS
from sepsi.risk.card import SettingThresholds
from sepsi.risk.features.feature import tabulate
from sepsi.risk.model import FEATURE_SETS, Model
from sepsi.risk.scorer import DECIMALS, Scorer
from sepsi.site import Site
from sepsi.training.arrivals.curves import POINTS, fit_curves
from sepsi.training.arrivals.visits import Visits
from sepsi.training.cohorts.dataset import Dataset, in_chunks
from sepsi.training.cohorts.thinning import at_rounds, on_a_ward
from sepsi.training.fitting.folder import Trained, versioned
from sepsi.training.fitting.summary import rounded
from sepsi.training.fitting.thresholds import for_specificity
from sepsi.training.measures.first_days import Peaks, peaks
from sepsi.training.measures.same_hour import SameHour

# The shares of patients without sepsis who may be made `high`, and `review` or `high`.
INTENSIVE_CARE = 0.145, 0.3
EMERGENCY = 0.023, 0.095  # by the model and the rules together
WARD_STAYS, WARD_ARRIVALS = (0.05, 0.2), (0.005, 0.05)  # whichever gives the higher threshold
WARD_ROUNDS = 6  # hours apart
METHOD = (
    " Outside intensive care, a curve for age, sex and each latest vital sign is added to the "
    "trees' output: in full in an emergency department, and a quarter of it on a ward. The curves "
    "are a monotone logistic regression on emergency visits, with the trees' output as its offset."
)
LIMITS = (
    "No ward patient was among its data, so its risks and thresholds there are unvalidated.",
    "In an emergency department its risk is that of the visit being diagnosed as sepsis, and it "
    "was tried only on the first vital signs.",
)


def check_stays(data: Dataset) -> None:
    if (data.hours.setting != "intensive_care").any():
        raise InputError(
            "--arrivals is for a model trained on intensive care stays alone. These stays have "
            "hours in other settings, from which the model learns by itself: leave it out."
        )


def with_arrivals(
    trained: Trained, data: Dataset, fold: Ints, visits: Visits, test: Dataset | None
) -> Trained:
    """`fold` is each stay's. The held-out visits and `test` only give results."""
    model, card = trained.model, trained.model.card
    hours = visits.fitting.hours
    if lacking := {*POINTS} - {*card.features}:
        raise InputError(f"--arrivals needs stays that give {', '.join(sorted(lacking))}.")
    table = tabulate(FEATURE_SETS[card.feature_set], hours, list(POINTS))
    card = replace(
        card,
        arrivals=fit_curves(table, model.margin(hours), visits.fitting.septic, card.calibration),
        method=card.method + METHOD,
        limits=[*card.limits, *LIMITS],
        trained_on=card.trained_on | {"sources": [*data.sources, *visits.fitting.sources]},
    )
    trained = changed(trained, model=Model(card, model.weights))
    settings = _thresholds(trained, data, fold, visits.fitting)
    ward = test and _as_on_a_ward(test)
    for name, unseen in (("emergency", visits.held_out), ("ward", ward), ("intensive_care", test)):
        if unseen:
            results = _results(trained.model, unseen, settings[name], rules=name == "emergency")
            settings[name] = replace(settings[name], results=results)
    card = versioned(replace(card, settings=settings))
    return changed(trained, model=Model(card, model.weights))


def _thresholds(
    trained: Trained, data: Dataset, fold: Ints, visits: Dataset
) -> dict[str, SettingThresholds]:
    def out_of_fold(stays: Dataset) -> Floats:
        """The highest risk of each stay without sepsis."""
        hours, risk = stays.hours, np.zeros(len(stays.hours))
        wanted = stays.scored & ~stays.septic[hours.stay] & (hours.hours_in_stay <= FIRST_HOURS)
        for number, model in enumerate(trained.fold_models()):
            rows = wanted & (fold[hours.stay] == number)
            risk[rows] = in_chunks(model.predict, hours[rows])
        return peaks(stays, risk).others

    def alerting(others: Floats, shares: tuple[float, float]) -> list[float]:
        return [for_specificity(others, 1 - share) for share in shares]

    on_arrival = _risk(trained.model, visits)
    emergency = [
        for_specificity(_with_rules(visits, on_arrival, severity).others, 1 - share)
        for severity, share in zip((Severity.HIGH, Severity.REVIEW), EMERGENCY, strict=True)
    ]
    ward = np.maximum(
        alerting(out_of_fold(_as_on_a_ward(data)), WARD_STAYS),
        alerting(_risk(trained.model, on_a_ward(visits))[~visits.septic], WARD_ARRIVALS),
    ).tolist()
    intensive_care = alerting(out_of_fold(data), INTENSIVE_CARE)
    stays = f"stays without sepsis in their first {FIRST_HOURS} hours, predicted out of fold"
    return {
        "emergency": _setting(
            emergency, f"{_both(EMERGENCY)} of arrivals without sepsis, with the default rules"
        ),
        "ward": _setting(
            ward,
            f"at most {_both(WARD_ARRIVALS)} of arrivals without sepsis, and {_both(WARD_STAYS)} "
            f"of intensive care {stays} with vital signs every {WARD_ROUNDS} hours, "
            "all scored as if on a ward",
            validated=False,
        ),
        "intensive_care": _setting(intensive_care, f"{_both(INTENSIVE_CARE)} of {stays}"),
    }


def _setting(pair: list[float], basis: str, validated: bool = True) -> SettingThresholds:
    return SettingThresholds(pair[0], min(pair), basis, validated)


def _both(shares: tuple[float, float]) -> str:
    return " and ".join(f"{100 * share:.3g}%" for share in shares)


def _as_on_a_ward(data: Dataset) -> Dataset:
    return on_a_ward(at_rounds(data, WARD_ROUNDS))


def _risk(model: Model, data: Dataset) -> Floats:
    return np.where(data.scored, in_chunks(model.predict, data.hours).round(DECIMALS), 0)


def _with_rules(data: Dataset, risk: Floats, severity: Severity) -> Peaks:
    """A rule of that severity counts as a risk of 1."""
    rules = Policy(Site()).assess(Scorer([], Site()).score(data.hours))
    return peaks(data, np.where(rules.severity >= severity, 1, risk))


def _results(model: Model, data: Dataset, own: SettingThresholds, rules: bool) -> dict[str, Any]:
    risk = _risk(model, data)
    auroc = SameHour(data.hours.hours_in_stay, data.label, risk).auroc()
    found = {"same_hour_auroc": auroc}
    for severity, threshold in ((Severity.HIGH, own.high), (Severity.REVIEW, own.review)):
        highest = _with_rules(data, risk, severity) if rules else peaks(data, risk)
        found |= {f"{severity.name.lower()}_{k}": v for k, v in highest.reaching(threshold).items()}
    counts = {"septic": len(highest.septic), "others": len(highest.others)}
    return counts | rounded(found)
