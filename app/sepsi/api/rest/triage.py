"""A child's likely outcome at emergency triage, from the site's own model. Nothing is stored."""

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool
from typing_extensions import TypedDict

from sepsi.api.auth.access import Caller, Gate
from sepsi.api.bodies import admitted_body, feed_fhir_body
from sepsi.api.problems import GUARDED, problems
from sepsi.api.responses import json_response
from sepsi.errors import ConflictError
from sepsi.site import Site
from sepsi.sources.fhir.reading.decoding import decode_part
from sepsi.sources.fhir.reading.reader import Reader
from sepsi.triage.classification import Triaged, classify_values, classify_visits
from sepsi.triage.model import TriageModel
from sepsi.triage.variables import VARIABLES
from sepsi.views import documented

router = APIRouter(prefix="/v1", tags=["Scores"], responses=GUARDED)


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


@router.post(
    "/triage",
    response_model=TriageAnswer,
    responses=problems(409, 413),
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
        reader = Reader(site)
        feed_fhir_body(body, reader.add_json)
        cohort = reader.cohort()
        visits, rejected = classify_visits(cohort, site, model), dict(cohort.rejected)
    else:
        visits = [classify_values(given, model)]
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
