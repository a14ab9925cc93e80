"""Discovery, the `patient-view` service and its feedback."""

from typing import Any, Literal

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import BaseModel, Field

from sepsi.api.auth.access import Caller, Gate
from sepsi.api.cds.callers import PREFIX, Callers
from sepsi.api.cds.cards import card, confirmed_card
from sepsi.api.cds.feedback import Feedback, apply
from sepsi.api.cds.notices import feed_notice, notice, patient_notice
from sepsi.api.problems import GUARDED, problems
from sepsi.api.responses import PRINTABLE, Review, Source, json_response
from sepsi.api.service import Service
from sepsi.errors import ForbiddenError, NotFoundError
from sepsi.sources.fhir.reading.references import LONGEST_ID, url_name, usable
from sepsi.store.alerting.cards import issue_cards
from sepsi.store.database import Unreachable
from sepsi.store.record.servers import load_server

router = APIRouter(tags=["EHR"])

_SERVICE = {
    "hook": "patient-view",
    "id": "sepsis-alert",
    "title": "Sepsis early warning",
    "description": "Shows a card while the patient has a sepsis alert that nobody has answered, "
    "has confirmed sepsis with care that is due, or cannot be screened.",
}
_PATH = f"{PREFIX}/{_SERVICE['id']}"


class Context(BaseModel):
    patient: str = Field(alias="patientId", min_length=1, max_length=LONGEST_ID, pattern=PRINTABLE)
    user: str | None = Field(None, alias="userId", max_length=LONGEST_ID, pattern=PRINTABLE)


class Call(BaseModel):
    hook: Literal["patient-view"]
    context: Context = Field(examples=[{"patientId": "patient-9", "userId": "Practitioner/7"}])
    server: str | None = Field(None, alias="fhirServer")


class Cards(BaseModel):
    cards: list[dict[str, Any]]


@router.get(PREFIX)
async def cds_services() -> dict[str, list[dict[str, str]]]:
    """CDS Hooks discovery."""
    return {"services": [_SERVICE]}


@router.post(
    _PATH,
    response_model=Cards,
    responses=GUARDED | problems(400, 412, 413),
)
def patient_view(
    request: Request, gate: Gate, call: Call, source: Source = None, review: Review = False
) -> Response:
    """A card for each of the patient's open `high` alerts, or else one for care that is due in
    confirmed sepsis, and one if Sepsi cannot screen them. Takes the EHR's JWT, or a key."""
    try:
        cards = _cards(request, gate, call, source, review)
    except Unreachable:  # an EHR shows nothing for an error
        cards = [notice("its database is not working, so no alert can be shown")]
    return json_response({"cards": cards})


def _cards(
    request: Request, gate: Gate, call: Call, source: str | None, review: bool
) -> list[dict[str, Any]]:
    callers: Callers = request.app.state.cds_callers
    service, patient = gate.service, url_name(call.context.patient, "Patient")
    base, viewer = service.public_url(request), usable(call.context.user)
    with callers.admit(gate, "reader", _PATH) as (caller, client), caller.db.transaction():
        bound = client.source if client else None
        review = review or bool(client and client.review)
        if bound and source not in (None, bound):
            raise ForbiddenError("This CDS client is limited to another source.")
        name = _source(service, caller, bound or source, call.server)
        if load_server(caller.db, name).refused:  # the id may be another patient's there
            return [notice("its data feed is down")]
        issued = issue_cards(caller.db, name, patient, caller.name, viewer, review)
        zone, labels = service.site.zone, service.policy.labels
        now = int(service.settings.clock.now())
        cards = [card(caller.db, id, alert, base, zone, labels, now) for id, alert in issued]
        if not issued and (care := confirmed_card(caller.db, name, patient, base, now)):
            cards.append(care)
            caller.audit("cds_card", [(name, patient)], f"care bundle {viewer}".strip())
        for _, alert in issued:
            caller.audit("cds_card", [(name, patient)], f"alert {alert} {viewer}".strip())
        if found := feed_notice(service, caller.db, name):
            cards.append(found)
        elif found := patient_notice(service, caller.db, name, patient):
            cards.append(found)
            caller.audit("cds_card", [(name, patient)], f"not screened {viewer}".strip())
    return cards


@router.post(
    f"{_PATH}/feedback", response_class=Response, responses=GUARDED | problems(400, 404, 413)
)
def card_feedback(request: Request, gate: Gate, body: Feedback) -> None:
    """Answers the alert behind each card, in the name of the user who was shown it."""
    callers: Callers = request.app.state.cds_callers
    with callers.admit(gate, "clinician", f"{_PATH}/feedback", _PATH) as (caller, _):
        tracker, now = gate.service.tracker, gate.service.settings.clock.now()
        known = [apply(caller, each, tracker, now) for each in body.feedback]
    if not all(known):
        raise NotFoundError("A card is not known. The feedback on any others was taken.")


def _source(service: Service, caller: Caller, named: str | None, server: str | None) -> str:
    """Never a guess: the same id can be another hospital's patient."""
    names = [each.name for each in service.sources(caller.db) if named in (None, each.name)]
    if len(names) > 1:
        urls = {name: each.address for name, each in service.configured.items()}
        names = [name for name in names if urls.get(name) == (server or "").rstrip("/")]
    if len(names) != 1:
        raise HTTPException(
            412, "The patient's source is not known. Set the CDS client's source, or fhirServer."
        )
    return names[0]
