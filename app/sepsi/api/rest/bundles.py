"""Scores for a Bundle that the caller sends. Nothing is stored."""

from collections.abc import Iterator
from math import isnan
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from starlette.concurrency import run_in_threadpool
from typing_extensions import TypedDict

from sepsi.alerts.decisions import decide
from sepsi.alerts.priority import Priority
from sepsi.api.auth.access import Gate
from sepsi.api.bodies import admitted_body, feed_fhir_body
from sepsi.api.explanations import add_contributors
from sepsi.api.problems import GUARDED, problems
from sepsi.api.responses import json_response
from sepsi.api.rest.scores import Inputs
from sepsi.api.service import Service
from sepsi.clinical.hours import LONGEST_STAY, Hours
from sepsi.clinical.record.measurements import HOUR
from sepsi.errors import InputError, TooLargeError
from sepsi.risk.scored_hours import ScoredHours, inputs_of
from sepsi.risk.scorer import Scorer
from sepsi.sources.fhir.reading.reader import Reader
from sepsi.views import documented
from sepsi.views.scores import HourScores

router = APIRouter(prefix="/v1", tags=["Scores"], responses=GUARDED)

MOST_HOURS = 20_000
MOST_EXPLAINED = 200


@documented
class DecidedHour(HourScores):
    risk: float | None
    """The lead model's."""
    alert: Priority | None
    """The priority of the patient's alert in this hour, if nobody answers: `high` or `review`."""
    triggers: list[str]
    """Those that hold."""
    page: bool
    """Someone would be interrupted: a `high` alert is raised, or worsens."""


@documented
class ScoredStay(TypedDict):
    encounter: str
    patient: str
    age: float | None
    """Years at admission. Null when unknown or impossible: the patient is scored as an adult."""
    hours: list[DecidedHour]
    """Oldest first."""


@documented
class ScoredBundle(TypedDict):
    stays: list[ScoredStay]
    rejected: dict[str, int]
    """What could not be used, by reason, and the stays of `unknown_age`."""


_BUNDLE = {
    "resourceType": "Bundle",
    "type": "collection",
    "entry": [
        {"resource": {"resourceType": "Patient", "id": "patient-9", "birthDate": "1950-03-01"}},
        {
            "resource": {
                "resourceType": "Encounter",
                "id": "stay-17",
                "status": "in-progress",
                "class": {"code": "IMP"},
                "subject": {"reference": "Patient/patient-9"},
                "period": {"start": "2027-01-02T07:40:00Z"},
            }
        },
        *(
            {
                "resource": {
                    "resourceType": "Observation",
                    "status": "final",
                    "code": {"coding": [{"system": "http://loinc.org", "code": code}]},
                    "subject": {"reference": "Patient/patient-9"},
                    "effectiveDateTime": "2027-01-02T08:30:00Z",
                    "valueQuantity": {"value": value, "code": unit},
                }
            }
            for code, value, unit in [("9279-1", 26, "/min"), ("8480-6", 94, "mm[Hg]")]
        ),
    ],
}
_BODY = {"schema": {"type": "object", "title": "FHIR R4 Bundle"}, "example": _BUNDLE}


@router.post(
    "/score",
    response_model=ScoredBundle,
    responses=problems(413),
    openapi_extra={
        "requestBody": {
            "required": True,
            "content": {"application/fhir+json": _BODY, "application/json": _BODY},
        }
    },
)
async def score_bundle(
    request: Request,
    gate: Gate,
    inputs: Inputs = False,
    explain: Annotated[
        bool, Query(description="Add the models' main contributors to each stay's last hour.")
    ] = False,
) -> Response:
    """Score every hour of the stays in a FHIR R4 Bundle. Nothing is stored."""
    body, scorer = await admitted_body(
        request, gate, "reader", lambda caller: gate.service.registry.scorer(caller.db)
    )
    return await run_in_threadpool(_score, body, gate.service, scorer, inputs, explain)


def _score(
    body: bytes, service: Service, scorer: Scorer, inputs: bool, explained: bool
) -> Response:
    reader = Reader(service.site)
    feed_fhir_body(body, reader.add_json)
    cohort = reader.cohort(service.settings.clock.now())
    if not cohort.stays:
        raise InputError(
            "The Bundle holds no hospital stay: it needs an Encounter with a subject and a start, "
            "of a class that is not ignored."
        )
    latest = int(cohort.measurements.time.max(initial=0))
    lengths = [max((stay.end or latest) - stay.start, 0) // HOUR + 1 for stay in cohort.stays]
    if sum(min(length, LONGEST_STAY) for length in lengths) > MOST_HOURS:
        raise TooLargeError(f"The stays span more than {MOST_HOURS:,} hours. Use `sepsi score`.")
    if explained and len(cohort.stays) > MOST_EXPLAINED:
        raise TooLargeError(f"At most {MOST_EXPLAINED} stays are explained at a time.")

    hours = Hours.of(cohort.stays, cohort.measurements)
    decided = decide(scorer, service.policy, hours)
    stays = [
        ScoredStay(encounter=stay.id, patient=stay.patient, age=stay.age, hours=[])
        for stay in cohort.stays
    ]
    last_rows = {}
    columns = (hours.stay.tolist(), hours.hours_in_stay.tolist())
    table = ScoredHours.of(decided.scores)
    each_hours_inputs: Iterator[Any] = inputs_of(table)
    for scored, stay, number in zip(table, *columns, strict=True):
        row, risk = scored.row, float(decided.risk[scored.row])
        stays[stay]["hours"].append(
            {
                **scored.view(scored.hour - number),
                "risk": None if isnan(risk) else risk,
                "alert": decided.priority[row],
                "triggers": decided.triggers[row].split(),
                "page": bool(decided.page[row]),
            }
        )
        if inputs:
            stays[stay]["hours"][-1]["inputs"] = next(each_hours_inputs)
        last_rows[stay] = row
    if explained:
        views: dict[int, HourScores] = {
            row: stays[stay]["hours"][-1] for stay, row in last_rows.items()
        }
        add_contributors(scorer, hours, views)
    return json_response(ScoredBundle(stays=stays, rejected=dict(cohort.counts)))
