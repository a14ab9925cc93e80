"""Stored scores: the latest of every stay, and the history of one."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, cast

from fastapi import APIRouter, Query, Request, Response
from pydantic import BeforeValidator
from starlette.concurrency import run_in_threadpool
from typing_extensions import TypedDict

from sepsi.api.auth.access import Gate
from sepsi.api.explanations import explain_stored
from sepsi.api.problems import GUARDED, problems
from sepsi.api.responses import (
    Cursor,
    Filter,
    Id,
    Limit,
    Source,
    json_response,
    tagged_response,
)
from sepsi.api.service import Service
from sepsi.clinical.record.measurements import HOUR, hour_of
from sepsi.errors import ConflictError, NotFoundError
from sepsi.monitor.health import overdue_before
from sepsi.risk.scored_hours import inputs_of
from sepsi.runtime.clock import to_iso
from sepsi.store import scores
from sepsi.store.scores import Selection
from sepsi.store.stay_hours import StayHour
from sepsi.views import documented
from sepsi.views.health import Feed
from sepsi.views.scores import Score, Status, StayScores, StayState

router = APIRouter(prefix="/v1", tags=["Scores"], responses=GUARDED)

_ANY_HOUR = (-(2**31), 2**31 - 1)
_MOST_ON_THE_LOOP = 100  # hours; a longer answer is made in a thread, so that others go on
_NOT_SCORED: dict[str, Any] = {
    "time": None,
    "hour": 0,
    "status": "withheld",
    "lead": None,
    "scores": {},
    "suspected_infection": None,
}

Inputs = Annotated[bool, Query(description="Add the inputs behind each score, with their ages.")]
# A "+" typed into an address arrives as a space.
_PLUS_RESTORED = BeforeValidator(lambda text: re.sub(r"(:[\d.]+) (\d\d:?\d\d)$", r"\1+\2", text))
Moment = Annotated[datetime, _PLUS_RESTORED] | None
Since = Annotated[Moment, Query(description="Leave out hours that end before this.")]
Until = Annotated[Moment, Query(description="Leave out hours that end after this.")]
HistoryCursor = Annotated[
    str | None,
    Query(pattern=r"^(-?[0-9]{1,9}\.[0-9]{1,18})?$", description="`next` from the previous page."),
]


@documented
class ScorePage(TypedDict):
    items: list[StayScores]
    next: str | None
    """The cursor of the next page; null on the last."""
    feed: Feed


@documented
class Explanation(TypedDict):
    time: str
    scores: dict[str, Score]
    """The models now in force, applied to that hour, with their main contributors."""


_PAGE: dict[int | str, dict[str, Any]] = {
    304: {"description": "Unchanged since the ETag sent in If-None-Match."}
}


@router.get("/scores", response_model=ScorePage, responses=_PAGE)
def latest_scores(
    request: Request,
    gate: Gate,
    state: StayState = "active",
    source: Filter = None,
    ward: Filter = None,
    patient: Filter = None,
    status: Status | None = None,
    min_risk: Annotated[float | None, Query(ge=0, le=1, description="Of the lead model.")] = None,
    alerting: Annotated[
        bool | Literal["review"] | None,
        Query(description="Has an ongoing `high` alert or, with `review`, a `review` one."),
    ] = None,
    inputs: Inputs = False,
    cursor: Cursor = None,
    limit: Limit = 500,
) -> Response:
    """The latest scores of every active stay."""
    by_alert = (None, True) if isinstance(alerting, str) else (alerting, None)
    selection = Selection(state, source, ward, patient, status, min_risk, *by_alert)
    stale_before = gate.service.stale_before()
    with gate.admit("reader") as caller:
        rows = scores.latest_scores(caller.db, selection, stale_before, int(cursor or 0), limit + 1)
        following = str(rows[limit - 1].pk) if len(rows) > limit else None
        items = _items(gate.service, rows[:limit], inputs, stale_before)
        page: ScorePage = {"items": items, "next": following, "feed": gate.service.feed(caller.db)}
        response = tagged_response(request, page)
        if response.body:  # a poll that finds nothing new has shown nothing
            caller.audit("list_scores", ((row.source, row.patient) for row in rows[:limit]))
    return response


def _history_route(by: str) -> None:
    @router.get(
        f"/{by}s/{{id}}/scores",
        operation_id=f"{by}_scores",
        summary=f"{by.title()} Scores",
        description=f"The {by}'s hourly scores, newest first.",
        response_model=ScorePage,
        responses=_PAGE | problems(404, 409),
    )
    async def history(
        request: Request,
        gate: Gate,
        id: Id,
        source: Source = None,
        since: Since = None,
        until: Until = None,
        inputs: Inputs = True,
        cursor: HistoryCursor = None,
        limit: Limit = 24,
    ) -> Response:
        hours = (
            hour_of(_seconds(since)) if since else _ANY_HOUR[0],
            _seconds(until) // HOUR if until else _ANY_HOUR[1],
        )
        hour, stay = map(int, cursor.split(".")) if cursor else (_ANY_HOUR[1], 0)
        who, service = await gate.admit_poll("reader"), gate.service
        rows = await scores.history(service.pool, by, id, source, hours, (hour, stay), limit + 1)
        await service.trail.record(who, "read_scores", _one_patient(by, rows))
        rows, feed = [row for row in rows if row.scored], await service.polled_feed()

        def answer() -> Response:
            last = rows[limit - 1] if len(rows) > limit else None
            following = f"{last.scored.hour}.{last.pk}" if last and last.scored else None
            items = _items(service, rows[:limit], inputs)
            return tagged_response(request, ScorePage(items=items, next=following, feed=feed))

        return answer() if len(rows) <= _MOST_ON_THE_LOOP else await run_in_threadpool(answer)


_history_route("encounter")
_history_route("patient")


@router.get(
    "/encounters/{id}/explanation", response_model=Explanation, responses=problems(404, 409)
)
async def explanation(
    gate: Gate,
    id: Id,
    source: Source = None,
    time: Annotated[Moment, Query(description="By default, the latest hour.")] = None,
) -> Response:
    """What raises each model's risk in one hour of a stay."""
    hours = (hour_of(_seconds(time)),) * 2 if time else _ANY_HOUR
    who, service = await gate.admit_poll("reader"), gate.service
    rows = await scores.history(service.pool, "encounter", id, source, hours, (_ANY_HOUR[1], 0), 1)
    await service.trail.record(who, "read_explanation", _one_patient("encounter", rows))
    if (scored := rows[0].scored) is None:
        raise NotFoundError("The stay has no scores for that hour.")

    def explain() -> dict[str, Score]:
        with service.database() as db:
            scorer = service.registry.scorer(db)
            return explain_stored(db, scorer, rows[0].source, rows[0].pk, scored.hour)

    found = await run_in_threadpool(explain)
    return json_response(Explanation(time=to_iso(scored.hour * HOUR), scores=found))


def _items(
    service: Service, rows: list[StayHour], inputs: bool, stale_before: float = -1e18
) -> list[StayScores]:
    """`stay_scores` that are only to be encoded."""
    items: list[Any] = stay_scores(service, rows, False, stale_before)
    if inputs:
        found = inputs_of(row.scored for row in rows if row.scored)
        for item, row in zip(items, rows, strict=True):
            if row.scored:
                item["inputs"] = next(found)
    return items


def stay_scores(
    service: Service, rows: list[StayHour], inputs: bool, stale_before: float = -1e18
) -> list[StayScores]:
    """With `stale_before`, an active stay's status is judged now and not when it was scored."""
    late = overdue_before(service.settings)
    items: list[Any] = []
    for row in rows:
        active = row.state == "active"
        item = {
            "source": row.source,
            "encounter": row.encounter,
            "patient": row.patient,
            "ward": row.ward,
            "bed": row.bed,
            "state": row.state,
            "overdue": active and (row.failed or (row.synced_at or 0) < late),
            "age": row.age,
            "problems": row.problems,
        }
        if row.scored is None:
            item |= _NOT_SCORED
        else:
            item |= row.scored.view(row.admission_hour or 0, inputs, row.is_stale(stale_before))
            item["final"] = row.scored.hour < row.synced_hour
        items.append(item)
    return cast(list[StayScores], items)


def _one_patient(by: str, rows: list[StayHour]) -> set[tuple[str, str]]:
    """Whom the rows are about, for the audit trail. They must all be of one source."""
    if not rows:
        raise NotFoundError(f"No stored stay has this {by} id.")
    if len({row.source for row in rows}) > 1:
        raise ConflictError("Several sources use this id. Say which with `source`.")
    return {(row.source, row.patient) for row in rows}


def _seconds(time: datetime) -> int:
    return int((time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp())
