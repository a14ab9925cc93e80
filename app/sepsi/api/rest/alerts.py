"""The feed of alerts that an EHR polls, and the answers to them."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from sepsi.alerts.priority import HIGH, INFO, Priority
from sepsi.alerts.workflow import LONGEST_REASON, LONGEST_SNOOZE_MINUTES, answer, changes_since
from sepsi.api.auth.access import Caller, Gate
from sepsi.api.problems import GUARDED, problem, problems
from sepsi.api.responses import Limit, Serial, json_response
from sepsi.errors import ConflictError, NotFoundError, OutdatedError
from sepsi.runtime.clock import to_iso
from sepsi.store.alerting import alerts
from sepsi.views import documented
from sepsi.views.alerts import Action, Alert, AlertEvent
from sepsi.views.health import Feed

router = APIRouter(prefix="/v1/alerts", tags=["Alerts"], responses=GUARDED)

Version = Annotated[str | None, Field(pattern=r"^[0-9]{1,18}$")]


@documented
class AlertPage(TypedDict):
    items: list[AlertEvent]
    cursor: str
    """Store this once the items are handled, and send it with the next poll."""
    more: bool
    """Poll again at once."""
    feed: Feed


@router.get(
    "",
    response_model=AlertPage,
    responses=problems(409),
)
async def alert_feed(
    gate: Gate,
    cursor: Annotated[
        str | None,
        Query(
            pattern=r"^([0-9]{0,18}|now)$",
            description="From the previous answer. Without it, the feed starts at the oldest "
            "alert kept; `now` starts at its end.",
        ),
    ] = None,
    priority: Annotated[
        list[Priority] | None,
        Query(max_length=3, description="Repeat it for several. Without it: `high` and `info`."),
    ] = None,
    limit: Limit = 200,
) -> Response:
    """Every alert and every change to one, oldest first, exactly once."""
    who, pool = await gate.admit_poll("reader"), gate.service.pool
    after = await pool.in_thread(alerts.latest_cursor) if cursor == "now" else int(cursor or 0)
    events, reached = await alerts.poll_feed(pool, after, priority or (HIGH, INFO), limit)
    if reached < after and await pool.in_thread(alerts.highest_possible_cursor) < after:
        raise ConflictError("This feed has not issued that cursor. Start again without one.")
    if events:
        shown = ((each["alert"]["source"], each["alert"]["patient"]) for each in events)
        await gate.service.trail.record(who, "read_alerts", shown)
    feed = await gate.service.polled_feed()
    return json_response(
        AlertPage(
            items=events, cursor=str(max(reached, after)), more=len(events) == limit, feed=feed
        )
    )


@router.get("/{id}", response_model=Alert, responses=problems(404))
def one_alert(gate: Gate, id: Serial) -> Response:
    """An alert as it now stands."""
    with gate.admit("reader") as caller:
        return json_response(audited_alert(caller, id))


def audited_alert(caller: Caller, id: int) -> Alert:
    alert = alerts.find_alert(caller.db, id)
    if alert is None:
        raise NotFoundError("No alert has this id.")
    caller.audit("read_alert", [(alert["source"], alert["patient"])], f"alert {id}")
    return alert


def such_as(**body: str | int) -> ConfigDict:
    """Without it, /docs would fill in a version that no alert has."""
    return ConfigDict(extra="forbid", json_schema_extra={"examples": [{**body}]})


class Note(BaseModel):
    model_config = such_as(reason="Seen at the bedside")
    reason: str | None = Field(None, max_length=LONGEST_REASON, examples=["Seen at the bedside"])
    version: Version = Field(
        None,
        description="The alert's `version`, as whoever answers saw it. If the alert has since been "
        "answered or has worsened, the answer is refused with 409. The problem then has the "
        "`changes` since, and the `alert` as it stands.",
    )


class Snooze(Note):
    model_config = such_as(minutes=120)
    minutes: int = Field(ge=1, le=LONGEST_SNOOZE_MINUTES, examples=[120])


class Dismissal(Note):
    model_config = such_as(reason="Bleeding, not infection")
    reason: str = Field(
        min_length=1, max_length=LONGEST_REASON, examples=["Bleeding, not infection"]
    )


_ANSWERED = problems(400, 404, 409, 413)


@router.post("/{id}/acknowledge", response_model=Alert, responses=_ANSWERED)
def acknowledge(gate: Gate, id: Serial, note: Note | None = None) -> Response:
    """Someone has seen the alert, so it does not escalate."""
    return _answer(gate, id, "acknowledge", note)


@router.post("/{id}/snooze", response_model=Alert, responses=_ANSWERED)
def snooze(gate: Gate, id: Serial, note: Snooze) -> Response:
    """Keep the alert quiet for a time, unless the patient worsens."""
    return _answer(gate, id, "snooze", note)


@router.post("/{id}/confirm", response_model=Alert, responses=_ANSWERED)
def confirm(gate: Gate, id: Serial, note: Note | None = None) -> Response:
    """The patient has sepsis."""
    return _answer(gate, id, "confirm", note)


@router.post("/{id}/dismiss", response_model=Alert, responses=_ANSWERED)
def dismiss(gate: Gate, id: Serial, note: Dismissal) -> Response:
    """Keep the alert quiet for the rest of the episode, unless the patient worsens."""
    return _answer(gate, id, "dismiss", note)


def _answer(gate: Gate, id: int, action: Action, note: Note | None) -> Response:
    now, details = gate.service.settings.clock.now(), note.model_dump() if note else {}
    with gate.admit("clinician") as caller:
        try:
            answer(caller.db, id, action, caller.who, now, **details)
        except OutdatedError as error:
            return _outdated(caller, id, details["version"], str(error))
        gate.service.tracker.update(caller.db, [id], int(now))
        return json_response(alerts.find_alert(caller.db, id))


def _outdated(caller: Caller, id: int, version: str, detail: str) -> Response:
    # Read in this order, a change that comes between is both shown and asked about again.
    alert, unseen = audited_alert(caller, id), changes_since(caller.db, id, version)
    changes = [
        {"cursor": str(e.seq), "change": e.change, "at": to_iso(e.at), "detail": e.detail}
        for e in unseen
    ]
    return problem(409, detail, changes=changes, alert=alert)
