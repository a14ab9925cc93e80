"""The endpoint of a FHIR Subscription's rest-hook channel."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from sepsi.api.auth.access import Caller, Gate
from sepsi.api.bodies import admitted_body
from sepsi.api.problems import GUARDED, problems
from sepsi.api.responses import PRINTABLE
from sepsi.errors import NotFoundError
from sepsi.sources.fhir.pull.notifications import measured_patients
from sepsi.sources.fhir.reading.references import LONGEST_ID, url_name
from sepsi.store.record.sources import request_pull

router = APIRouter(prefix="/v1/notifications", tags=["EHR"], responses=GUARDED)

_SourceName = Annotated[str, Path(max_length=40, pattern=PRINTABLE, examples=["default"])]
_Patient = Annotated[
    str,
    Query(max_length=LONGEST_ID, pattern=PRINTABLE, description="For a one-patient Subscription."),
]


@router.post("/{source}", response_class=Response, responses=problems(404, 413))
async def notify(request: Request, gate: Gate, source: _SourceName, patient: _Patient = "") -> None:
    """Ask for a pull now. A resource may be sent, here or under this address as `TYPE/ID`; it
    only says whom to pull."""

    def check(caller: Caller) -> None:
        if source not in (each.name for each in gate.service.sources(caller.db)):
            raise NotFoundError("No source has this name.")

    def ask(body: bytes) -> None:
        with gate.service.database() as db:
            request_pull(db, source, measured_patients(body) or [url_name(patient, "Patient")])

    body, _ = await admitted_body(request, gate, "notifier", check)
    await run_in_threadpool(ask, body)


# A server that sends the resource treats the endpoint as the base address of another FHIR server.
for _path in ("/{source}", "/{source}/{resource:path}"):
    router.add_api_route(
        _path,
        notify,
        methods=["PUT", "POST", "DELETE"],
        response_class=Response,
        include_in_schema=False,
    )
