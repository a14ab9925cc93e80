"""The pushed census and the audit trail."""

from datetime import datetime
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.concurrency import run_in_threadpool
from typing_extensions import TypedDict

from sepsi.api.auth.access import Gate
from sepsi.api.bodies import admitted_body
from sepsi.api.problems import GUARDED, problems
from sepsi.api.responses import Cursor, Filter, Limit, Source, json_response
from sepsi.api.service import Service
from sepsi.errors import ConflictError, NotFoundError
from sepsi.sources.fhir.reading.references import LONGEST_ID
from sepsi.store.access import audit
from sepsi.store.access.patient_search import audit_names, find_patients
from sepsi.store.record import sources
from sepsi.views import documented

router = APIRouter(prefix="/v1", tags=["Administration"], responses=GUARDED)

Body = TypeVar("Body", bound=BaseModel)

LARGEST_CENSUS = 200_000
_Reference = Annotated[
    str, Field(pattern=rf"^(Patient|Encounter)/[A-Za-z0-9._-]{{1,{LONGEST_ID}}}$")
]
_References = Annotated[list[_Reference], Field(max_length=LARGEST_CENSUS, fail_fast=True)]
_CENSUS = problems(404, 409)


class Census(BaseModel):
    model_config = ConfigDict(extra="forbid")
    members: _References = Field(examples=[["Patient/123", "Encounter/456"]])


class CensusChange(BaseModel):
    model_config = ConfigDict(extra="forbid")
    add: _References = Field([], examples=[["Patient/123"]])
    remove: _References = Field([], examples=[["Encounter/456"]])


@documented
class AuditEntry(TypedDict):
    id: int
    at: datetime
    actor: str
    action: str
    patients: list[str]
    """Each as source/id."""
    detail: str
    account: str | None
    """Tells apart actors of one name. Null in an entry from 0.1.0."""
    person: str | None
    """Who holds the account."""


class AuditPage(TypedDict):
    items: list[AuditEntry]
    next: str | None


@router.get("/census", response_model=Census, responses=_CENSUS)
def read_census(gate: Gate, source: Source = None) -> Response:
    """The ids pushed for a source whose census is `pushed`."""
    with gate.admit("admin") as caller:
        name = _pushed_source(gate.service, source)
        caller.audit("read_census", detail=name)
        return json_response({"members": sources.pushed_census(caller.db, name)})


def _takes(model: type[BaseModel]) -> dict[str, Any]:
    content = {"application/json": {"schema": model.model_json_schema()}}
    return {
        "status_code": 204,
        "responses": problems(404, 409, 413),
        "openapi_extra": {"requestBody": {"required": True, "content": content}},
    }


@router.put("/census", **_takes(Census))
async def replace_census(request: Request, gate: Gate, source: Source = None) -> None:
    """Replace the list. A patient who leaves it stays watched until their Encounter ends."""
    census = await _body(request, gate, Census)
    await run_in_threadpool(_change, gate, source, census.members, None)


@router.patch("/census", **_takes(CensusChange))
async def change_census(request: Request, gate: Gate, source: Source = None) -> None:
    """Add and remove ids, as admissions and discharges arrive."""
    change = await _body(request, gate, CensusChange)
    await run_in_threadpool(_change, gate, source, change.add, change.remove)


@router.get("/audit", response_model=AuditPage, responses=problems(404))
def audit_trail(
    gate: Gate,
    actor: Filter = None,
    patient: Filter = None,
    cursor: Cursor = None,
    limit: Limit = 200,
) -> Response:
    """Reads of patient data and changes, oldest first.

    `patient` is a patient's id, a record number or an Encounter's id, alone or as source/id.
    A patient that is not known gets 404.
    """
    with gate.admit("admin") as caller:
        names = None if patient is None else audit_names(find_patients(caller.db, patient))
        entries = audit.read_audit(caller.db, int(cursor or 0), actor, names, limit + 1)
        caller.audit("read_audit")
    following = str(entries[limit - 1].id) if len(entries) > limit else None
    return json_response({"items": [e._asdict() for e in entries[:limit]], "next": following})


async def _body(request: Request, gate: Gate, model: type[Body]) -> Body:
    body, _ = await admitted_body(request, gate, "admin", lambda _: None)
    try:
        return await run_in_threadpool(model.model_validate_json, body)
    except ValidationError as error:
        found = error.errors(include_url=False, include_input=False)[:5]
        raise RequestValidationError([e | {"loc": ("body", *e["loc"])} for e in found]) from None


def _change(gate: Gate, source: str | None, add: list[str], remove: list[str] | None) -> None:
    with gate.admit("admin") as caller, caller.db.transaction():
        name = _pushed_source(gate.service, source)
        sources.change_census(caller.db, name, add, remove)
        caller.audit("change_census", detail=name)


def _pushed_source(service: Service, source: str | None) -> str:
    names = [
        name
        for name, each in service.configured.items()
        if each.takes_pushed_census and source in (None, name)
    ]
    if not names:
        raise NotFoundError("No such source takes a pushed census. Set its census to `pushed`.")
    if len(names) > 1:
        raise ConflictError("Several sources take a pushed census. Say which with `source`.")
    return names[0]
