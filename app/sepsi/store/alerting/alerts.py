"""Alerts, and the feed of every change to them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, cast

import msgspec
from sqlalchemy import (
    BigInteger,
    Boolean,
    Integer,
    Table,
    Text,
    any_,
    bindparam,
    case,
    column,
    extract,
    func,
    insert,
    select,
    table,
    true,
    update,
)

from sepsi.alerts.priority import Priority
from sepsi.clinical.arrays import integers
from sepsi.clinical.record.measurements import HOUR
from sepsi.runtime.clock import to_iso
from sepsi.store.database import Connection, lock_key
from sepsi.store.metrics import Sample, add_to_counters
from sepsi.store.pool import Pool
from sepsi.store.query import Query, array, by_column, unnest
from sepsi.store.tables import alert_events, alerts, stays
from sepsi.views.alerts import Alert, AlertEvent, AlertState, Answer, Evidence

# An event keeps its own copy of these, as the change left them.
_CHANGEABLE = (
    "priority",
    "silent",
    "escalated",
    "snoozed_until",
    "answer",
    "answered_by",
    "answered_at",
    "reason",
    "severity",
    "triggers",
    "grounds",
    "comfort_care",
)

Ended = Literal["resolved", "retracted"]


class Event(NamedTuple):
    alert: int
    change: str
    state: AlertState | None  # None leaves it as it is
    detail: dict[str, Any]


_own = alert_events.alias("own")
VERSION = select(func.max(_own.c.seq)).where(_own.c.alert == alerts.c.id).scalar_subquery()


def _served(status: Table) -> list[Any]:
    """The arguments of `_view` that follow the version."""
    return [
        status.c.state,
        *status.c[_CHANGEABLE],
        *stays.c["source", "id", "patient", "ward", "bed"],
        *alerts.c[
            "id",
            "ward",
            "score",
            "first_hour",
            "raised_at",
            "value",
            "threshold",
            "trigger",
            "evidence",
        ],
    ]


_now, _is_open = bindparam("now", type_=BigInteger), alerts.c.closed_at.is_(None)
_of_stays = alerts.c.stay == any_(array("stays", BigInteger))
_LOCK = Query(select(func.pg_advisory_xact_lock(lock_key("alert feed"))))

_milliseconds = (extract("epoch", func.clock_timestamp()) * 1000).cast(BigInteger)
_caught_up = func.greatest(column("last_value"), _milliseconds)
_CATCH_UP = {
    name: Query(select(func.setval(name, _caught_up)).select_from(table(name)))
    for name in ("alerts_id_seq", "alert_events_seq_seq")
}
_HIGHEST_CURSOR = Query(select(_caught_up).select_from(table("alert_events_seq_seq")))
_newest = select(func.coalesce(func.max(alert_events.c.seq), 0).label("seq"))
_LATEST_CURSOR = Query(_newest)

_STATES = Query(
    select(alerts.c.id, alerts.c.state).where(alerts.c.id == any_(array("ids", BigInteger)))
)
_next = unnest("next", alert=BigInteger, to=Text, reopened=Boolean).c
_SET_STATES = Query(
    update(alerts)
    .values(
        state=_next.to,
        closed_at=case(
            (_next.to.in_(["resolved", "retracted"]), func.coalesce(alerts.c.closed_at, _now))
        ),
        opened_at=case((_next.reopened, _now), else_=alerts.c.opened_at),
        escalated=alerts.c.escalated & ~_next.reopened,
        snoozed_until=case((_next.to == "snoozed", alerts.c.snoozed_until)),
    )
    .where(alerts.c.id == _next.alert, alerts.c.state != _next.to)
)
_new = unnest(
    "new", ordinality="position", **{name: alert_events.c[name].type for name in Event._fields}
)
_recorded = (
    insert(alert_events)
    .from_select(
        ["at", *Event._fields, *_CHANGEABLE],
        select(_now, *_new.c[Event._fields], *alerts.c[_CHANGEABLE])
        .join_from(_new, alerts, alerts.c.id == _new.c.alert)
        .order_by(_new.c.position),
    )
    .returning(alert_events.c.alert, alert_events.c.change)
    .cte("recorded")
)
_labels = (stays.c.source, alerts.c.score, alerts.c.priority, _recorded.c.change)
_leading = func.split_part(alerts.c.triggers, " ", 1)
_RECORD = Query(
    select(*_labels, _leading, func.count())
    .select_from(
        _recorded.join(alerts, alerts.c.id == _recorded.c.alert).join(
            stays, stays.c.pk == alerts.c.stay
        )
    )
    .group_by(*_labels, _leading)
)

_OPEN = Query(select(alerts.c.id).where(_of_stays, _is_open).order_by(alerts.c.id))
_MOVE = Query(update(alerts).values(stay=bindparam("to")).where(alerts.c.stay == bindparam("of")))

_page = (
    select(*alert_events.c["seq", "change", "at", "detail"], *_served(alert_events))
    .select_from(alert_events.join(alerts).join(stays))
    .where(alert_events.c.seq > bindparam("after"))
    .where(alert_events.c.priority == any_(array("priorities", Text)))
    .order_by(alert_events.c.seq)
    .limit(bindparam("limit", type_=Integer))
    .subquery("page")
)
_end = _newest.subquery("newest")
_FEED = Query(select(_end, _page).outerjoin_from(_end, _page, true()).order_by(_page.c.seq))

_as_they_stand = (
    select(VERSION, *_served(alerts)).join_from(alerts, stays).order_by(alerts.c.id.desc())
)
_FIND = Query(_as_they_stand.where(alerts.c.id == bindparam("id")))
_OF_STAYS = Query(_as_they_stand.where(_of_stays, bindparam("ended_too", type_=Boolean) | _is_open))


def lock_feed(connection: Connection) -> None:
    """Take this before reading an alert in order to change it.

    It lasts until commit, so events are numbered in the order in which they become visible and a
    cursor can never pass one that commits later.
    """
    _LOCK.run(connection)


def announce(connection: Connection, events: Sequence[Event], now: float) -> None:
    """The one way in which an alert's state changes: together with an entry in the feed."""
    if not events:
        return
    lock_feed(connection)
    states: dict[int, AlertState] = dict(
        _STATES.rows(connection, ids=[event.alert for event in events])
    )
    rows, reopened = [], set()
    for alert, change, state, detail in events:
        if state:
            if state == "open" != states[alert]:
                reopened.add(alert)
            states[alert] = state
        rows.append((alert, change, states[alert], msgspec.json.encode(detail).decode()))
    changed = [(alert, state, alert in reopened) for alert, state in states.items()]
    _SET_STATES.run(connection, now=int(now), **by_column(_next.keys(), changed))
    catch_up(connection, "alert_events_seq_seq")
    counts: Counter[Sample] = Counter()
    for source, score, priority, change, trigger, count in _RECORD.rows(
        connection, now=int(now), **by_column(Event._fields, rows)
    ):
        counts[alert_sample(source, score, priority, change)] += count
        if trigger and change in ("raised", "worsened"):
            counts[trigger_sample(source, trigger, priority, change)] += count
    add_to_counters(connection, counts)


def alert_sample(source: str, score: str, priority: str, change: str) -> Sample:
    labels = (("source", source), ("score", score), ("priority", priority), ("change", change))
    return "sepsi_alerts_total", labels


def trigger_sample(source: str, trigger: str, priority: str, change: str) -> Sample:
    labels = (("source", source), ("trigger", trigger), ("priority", priority), ("change", change))
    return "sepsi_alert_triggers_total", labels


def open_alerts(connection: Connection, stays: Sequence[int]) -> list[int]:
    return _OPEN.column(connection, stays=list(stays))


_OPEN_HOURS = Query(select(alerts.c.stay, alerts.c.first_hour).where(_of_stays, _is_open))


def open_alert_hours(connection: Connection, stays: Sequence[int]) -> list[tuple[int, int]]:
    """Each open alert's stay and first hour."""
    return _OPEN_HOURS.rows(connection, stays=integers(stays))


def move_alerts(connection: Connection, stay: int, to: int) -> None:
    _MOVE.run(connection, of=stay, to=to)


def latest_cursor(connection: Connection) -> int:
    return int(_LATEST_CURSOR.value(connection))


def highest_possible_cursor(connection: Connection) -> int:
    return int(_HIGHEST_CURSOR.value(connection))


def catch_up(connection: Connection, sequence: str) -> None:
    """Numbers follow the clock, so that none is used twice after a restore or a lossy failover."""
    _CATCH_UP[sequence].run(connection)


def read_feed(
    connection: Connection, after: int, priorities: Iterable[Priority], limit: int
) -> tuple[list[AlertEvent], int]:
    """The next changes, and the position that reading has reached."""
    rows = _FEED.rows(connection, after=after, priorities=list(priorities), limit=limit)
    return _feed_page(rows, limit)


async def poll_feed(
    pool: Pool, after: int, priorities: Iterable[Priority], limit: int
) -> tuple[list[AlertEvent], int]:
    """`read_feed`, on the event loop."""
    rows = await pool.rows(_FEED, after=after, priorities=list(priorities), limit=limit)
    return _feed_page(rows, limit)


def _feed_page(rows: list[tuple[Any, ...]], limit: int) -> tuple[list[AlertEvent], int]:
    events: list[AlertEvent] = [
        {
            "cursor": str(seq),
            "change": change,
            "at": to_iso(at),
            "detail": cast(Any, msgspec.Raw(detail)),
            "alert": _view(seq, *alert),
        }
        for _, seq, change, at, detail, *alert in rows
        if seq is not None
    ]
    return events, rows[-1][1] if len(events) == limit else rows[0][0]


def find_alert(connection: Connection, id: int) -> Alert | None:
    row = _FIND.row(connection, id=id)
    return _view(*row) if row else None


def alerts_of(connection: Connection, stays: Sequence[int], ended_too: bool = False) -> list[Alert]:
    """As they now stand, newest first."""
    return [
        _view(*row) for row in _OF_STAYS.rows(connection, stays=list(stays), ended_too=ended_too)
    ]


def evidence_of(alert: Alert) -> Evidence:
    """An alert's evidence is kept as JSON text, since most callers only pass it on."""
    evidence: Evidence = msgspec.json.decode(cast(msgspec.Raw, alert["evidence"]))
    return evidence


def _view(
    version: int, state: AlertState, priority: Priority, silent: bool, escalated: bool, *row: Any
) -> Alert:
    snoozed_until, action, answered_by, answered_at, reason = row[:5]
    severity, triggers, grounds, comfort_care = row[5:9]
    source, encounter, patient, ward, bed = row[9:14]
    id, raised_in, score, hour, raised_at, value, threshold, trigger, evidence = row[14:]
    return {
        "id": id,
        "version": str(version),
        "source": source,
        "encounter": encounter,
        "patient": patient,
        "ward": ward,
        "bed": bed,
        "score": score,
        "priority": priority,
        "state": state,
        "severity": severity,
        "triggers": triggers.split(),
        "reason": grounds,
        "comfort_care": comfort_care,
        "silent": silent,
        "escalated": escalated,
        "snoozed_until": snoozed_until and to_iso(snoozed_until),
        "answer": Answer(action=action, by=answered_by, at=to_iso(answered_at), reason=reason)
        if action
        else None,
        "time": to_iso(hour * HOUR),
        "raised_at": to_iso(raised_at),
        "raised_in_ward": raised_in,
        "trigger": trigger,
        "value": value,
        "threshold": threshold,
        "evidence": cast(Evidence, msgspec.Raw(evidence)),  # see `evidence_of`
    }
