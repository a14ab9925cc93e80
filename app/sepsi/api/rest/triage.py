"""A child's likely outcome at emergency triage, from the site's own model. Nothing is stored."""

import math
from collections.abc import Mapping
from typing import Any, Literal, NotRequired

import numpy as np
from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool
from typing_extensions import TypedDict

from sepsi.api.auth.access import Caller, Gate
from sepsi.api.bodies import admitted_body, feed_fhir_body
from sepsi.api.problems import GUARDED, problems
from sepsi.api.responses import example, json_response
from sepsi.clinical.hours import ADULT_AGE
from sepsi.clinical.signals import VITAL_SIGNS
from sepsi.errors import ConflictError, InputError
from sepsi.risk.model import MOST_CONTRIBUTORS
from sepsi.runtime.clock import to_iso
from sepsi.site import Site
from sepsi.sources.fhir.reading.decoding import decode_part
from sepsi.triage.model import TriageModel, choose
from sepsi.triage.variables import NONE, VARIABLES, label_of
from sepsi.triage.visits import TriageReader
from sepsi.views import documented
from sepsi.views.scores import Contributor

router = APIRouter(prefix="/v1", tags=["Scores"], responses=GUARDED)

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


@documented
class TriageAnswer(TypedDict):
    version: str
    reliable: bool
    """False when the model rests on too few cases."""
    thresholds: dict[str, float]
    """In the order in which they are tried."""
    visits: list[Triaged]
    """One for plain values; for a Bundle, each patient's last emergency visit."""
    rejected: dict[str, int]
    """What could not be used, by reason."""


_VALUES = {"age": 7, "heart_rate": 168, "temperature": 39.6, "skin_mottled": True}
_PLAIN = {
    "type": "object",
    "title": "Triage values",
    "required": ["age"],
    "properties": {
        name: {"type": ["number", "boolean", "null"], "description": f"{each.label} ({each.unit})"}
        for name, each in VARIABLES.items()
    },
}
_BUNDLE = {"type": "object", "title": "FHIR R4 Bundle"}
_ANSWER = TriageAnswer(
    version="5d41402abc4b",
    reliable=True,
    thresholds={"severe_sepsis": 0.0066},
    visits=[
        Triaged(
            outcome="severe_sepsis",
            probabilities={"severe_sepsis": 0.04, "none": 0.96},
            contributors=[{"about": "heart_rate", "text": "Heart rate", "weight": 2.1}],
            values={"age": 7, "heart_rate": 168, "temperature": 39.6, "skin_mottled": 1},
            missing=["spo2"],
        )
    ],
    rejected={},
)


@router.post(
    "/triage",
    response_model=TriageAnswer,
    responses=problems(409, 413) | example(_ANSWER),
    openapi_extra={
        "requestBody": {
            "required": True,
            "content": {
                "application/json": {"schema": {"anyOf": [_PLAIN, _BUNDLE]}, "example": _VALUES},
                "application/fhir+json": {"schema": _BUNDLE},
            },
        }
    },
)
async def triage(request: Request, gate: Gate) -> Response:
    """Classify a child at triage, from a Bundle or plain values. 409 until a model is promoted."""

    def installed(caller: Caller) -> TriageModel:
        if model := gate.service.registry.triage(caller.db):
            return model
        raise ConflictError(
            "No triage model is installed, and Sepsi ships none. Train one on your own visits "
            "with `sepsi train --recipe triage`, then run `sepsi models promote FOLDER`."
        )

    body, model = await admitted_body(request, gate, "reader", installed)
    return await run_in_threadpool(_answer, body, gate.service.site, model)


def _answer(body: bytes, site: Site, model: TriageModel) -> Response:
    given = decode_part(body, dict)
    rejected: dict[str, int] = {}
    if given is None or "resourceType" in given:
        visits, rejected = _of_bundle(body, site, model)
    else:
        visits = [_classified(_checked(given, model), model)]
    card = model.card
    thresholds = {name: cut for name, cut in card.classes.items() if cut is not None}
    return json_response(
        TriageAnswer(
            version=card.version,
            reliable=card.reliable,
            thresholds=thresholds,
            visits=visits,
            rejected=rejected,
        )
    )


def _of_bundle(body: bytes, site: Site, model: TriageModel) -> tuple[list[Triaged], dict[str, int]]:
    reader = TriageReader(site)
    feed_fhir_body(body, reader.add_json)
    visits, rejected = reader.visits(last_only=True, most_patients=MOST_PATIENTS)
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
    return answers, rejected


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
