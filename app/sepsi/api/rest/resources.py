"""Scores as FHIR RiskAssessments and alerts as Flags."""

from typing import Annotated, Any, Literal
from uuid import UUID

from fastapi import APIRouter, Query, Request, Response

from sepsi.alerts.delivery.resources import Found, flags, risks
from sepsi.api.auth.access import Caller, Gate
from sepsi.api.problems import GUARDED, problems
from sepsi.api.responses import Filter, Id, Review, Source, json_response
from sepsi.api.service import Service
from sepsi.errors import ConflictError, InputError, NotFoundError
from sepsi.sources.fhir.outgoing import searchset
from sepsi.sources.fhir.reading.references import url_name
from sepsi.store.alerting import resources
from sepsi.store.database import Connection

router = APIRouter(prefix="/fhir", tags=["EHR"], responses=GUARDED)

FHIR_JSON = "application/fhir+json"
Kind = Literal["RiskAssessment", "Flag"]
_Status = Annotated[str | None, Query(max_length=100, description="One or more, with commas.")]
_RESOURCE: dict[int | str, dict[str, Any]] = {
    200: {"content": {FHIR_JSON: {"schema": {"type": "object"}}}}
}


def _routes(kind: Kind, name: str, what: str) -> None:
    @router.get(
        f"/{kind}",
        operation_id=f"search_{name}s",
        summary=f"Search {kind}s",
        description=f"{what} Give `patient` or `encounter`. Newest first, in one Bundle.",
        response_class=Response,
        responses=problems(409) | _RESOURCE,
    )
    def search(
        request: Request,
        gate: Gate,
        patient: Filter = None,
        subject: Filter = None,
        encounter: Filter = None,
        status: _Status = None,
        source: Source = None,
        review: Review = False,
    ) -> Response:
        with gate.admit("reader") as caller:
            stays = _stays(caller.db, patient or subject, encounter, source)
            found = _find(gate.service, caller, kind, stays, by_id=False, review=review)
            feed = gate.service.feed(caller.db)["state"]
        matches = [
            each.resource
            for each in found
            if not status or each.resource["status"] in status.split(",")
        ]
        warning = f"The feed is {feed}: scores may be out of date, and alerts may be missing."
        base = f"{gate.service.public_url(request)}/fhir"
        bundle = searchset(base, matches, None if feed == "ok" else warning)
        return json_response(bundle, media_type=FHIR_JSON)

    @router.get(
        f"/{kind}/{{id}}",
        operation_id=f"read_{name}",
        summary=f"Read {kind}",
        description=what,
        response_class=Response,
        responses=problems(404) | _RESOURCE,
    )
    def read(gate: Gate, id: Id) -> Response:
        try:
            ids = [UUID(id)]
        except ValueError:
            ids = []
        with gate.admit("reader") as caller:
            found = _find(gate.service, caller, kind, ids, by_id=True, review=True)
        if not found:
            raise NotFoundError(f"No {kind} has this id.")
        return json_response(found[0].resource, media_type=FHIR_JSON)


_routes("RiskAssessment", "risk_assessment", "A stay's latest scores as a FHIR R4 RiskAssessment.")
_routes("Flag", "flag", "A `high` alert as a FHIR R4 Flag.")


def _stays(
    db: Connection, patient: str | None, encounter: str | None, source: str | None
) -> list[int]:
    if not patient and not encounter:
        raise InputError("Give `patient` or `encounter`.")
    stays = resources.matching_stays(
        db,
        url_name(patient, "Patient") if patient else None,
        url_name(encounter, "Encounter") if encounter else None,
        source,
    )
    if len({name for _, name in stays}) > 1:
        raise ConflictError("Several sources use this id. Say which with `source`.")
    return [pk for pk, _ in stays]


def _find(
    service: Service, caller: Caller, kind: Kind, keys: object, by_id: bool, review: bool
) -> list[Found]:
    if kind == "Flag":
        found = flags(caller.db, "uid" if by_id else "stay", keys, review)
    else:
        found = risks(caller.db, "uid" if by_id else "pk", keys, service.stale_before())
    if found:
        caller.audit("read_fhir", ((each.source, each.patient) for each in found), kind)
    return found
