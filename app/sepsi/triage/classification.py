"""The triage model's answer for a visit, or the reason why it is withheld."""

import math
from collections.abc import Mapping
from typing import Any, Literal, NotRequired

import numpy as np
from typing_extensions import TypedDict

from sepsi.clinical.hours import ADULT_AGE
from sepsi.clinical.signals import VITAL_SIGNS
from sepsi.clinical.stays.cohort import Cohort
from sepsi.errors import InputError
from sepsi.risk.model import MOST_CONTRIBUTORS
from sepsi.runtime.clock import to_iso
from sepsi.site import Site
from sepsi.triage.model import TriageModel, choose
from sepsi.triage.variables import NONE, VARIABLES, label_of
from sepsi.triage.visits import emergency_visits
from sepsi.views import documented
from sepsi.views.scores import Contributor

MOST_PATIENTS = 200
LARGEST_VALUE = 1e30  # the trees work in single precision


@documented
class Triaged(TypedDict):
    encounter: NotRequired[str]
    patient: NotRequired[str]
    triaged_at: NotRequired[str]
    outcome: str | None
    """The class chosen stepwise; null when withheld, which is not the same as `none`."""
    reason: NotRequired[Literal["no_age", "adult", "no_vital_signs", "not_the_latest_stay"]]
    """Why it was withheld."""
    probabilities: NotRequired[dict[str, float]]
    contributors: NotRequired[list[Contributor]]
    """What most raises the chosen class or, when that is `none`, the model's first class."""
    values: dict[str, float]
    missing: list[str]
    """The model's variables that were not known."""


def classify_values(given: Mapping[str, Any], model: TriageModel) -> Triaged:
    return _classified(_checked(given, model), model)


def classify_visits(cohort: Cohort, site: Site, model: TriageModel) -> list[Triaged]:
    """Each patient's last emergency visit."""
    visits = emergency_visits(cohort, site, last_only=True, most_patients=MOST_PATIENTS)
    if not visits:
        raise InputError(
            "The Bundle holds no emergency visit: it needs an Encounter of class EMER with a "
            "subject and a start."
        )
    answers = []
    for visit in visits:
        answer = _classified(visit.values, model, visit.latest)
        answer["encounter"], answer["patient"] = visit.stay.id, visit.stay.patient
        if visit.triaged_at is not None:
            answer["triaged_at"] = to_iso(visit.triaged_at)
        answers.append(answer)
    return answers


def _checked(given: Mapping[str, Any], model: TriageModel) -> dict[str, float]:
    """A misspelt name or another unit must not pass for a missing or a normal value."""
    known = list(dict.fromkeys([*VARIABLES, *model.card.features]))
    if given.keys() - set(known):
        raise InputError(f"A name is not known. Send a FHIR Bundle, or any of: {', '.join(known)}.")
    values = {name: value for name, value in given.items() if value is not None}
    for name, value in values.items():
        if not isinstance(value, int | float) or not abs(value) < LARGEST_VALUE:
            raise InputError(f"{name} must be a number, true, false or null.")
        if variable := VARIABLES.get(name):
            low, high = variable.plausible
            if not low <= value <= high:
                raise InputError(f"{name} must be from {low:g} to {high:g} ({variable.unit}).")
    return {name: float(value) for name, value in values.items()}


def _classified(values: dict[str, float], model: TriageModel, latest: bool = True) -> Triaged:
    features = model.card.features
    missing = [name for name in features if name not in values]
    answer = Triaged(outcome=None, values=values, missing=missing)
    if not latest:
        answer["reason"] = "not_the_latest_stay"
    elif "age" not in values:
        answer["reason"] = "no_age"
    elif values["age"] >= ADULT_AGE:
        answer["reason"] = "adult"
    elif not any(name in values and name in features for name in VITAL_SIGNS):
        answer["reason"] = "no_vital_signs"
    if "reason" in answer:
        return answer
    matrix = np.array([[values.get(name, math.nan) for name in features]])
    probabilities = model.predict(matrix)
    chosen = int(choose(probabilities, model.card.classes)[0])
    answer["outcome"] = model.classes[chosen]
    answer["probabilities"] = dict(zip(model.classes, probabilities[0].tolist(), strict=True))
    shap = model.shap(matrix)[0, 0 if answer["outcome"] == NONE else chosen].round(4)
    answer["contributors"] = [
        _contributor(features[at], values.get(features[at]), float(shap[at]))
        for at in np.argsort(-shap, kind="stable")[:MOST_CONTRIBUTORS]
        if shap[at] > 0
    ]
    return answer


def _contributor(name: str, value: float | None, weight: float) -> Contributor:
    if value is None:
        return {"about": name, "text": f"{label_of(name)} not known", "weight": weight}
    return {
        "about": name,
        "text": f"{label_of(name)} {value:.4g}",
        "weight": weight,
        "value": value,
    }
