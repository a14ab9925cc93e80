"""What people, and the passing of time, do to open alerts. Hold the feed's lock for all of it."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import (
    BigInteger,
    Double,
    Integer,
    Text,
    any_,
    bindparam,
    case,
    func,
    select,
    update,
)

from sepsi.alerts.priority import HIGH, REVIEW, Priority, SeverityLabel
from sepsi.store.database import Connection
from sepsi.store.query import Query, array
from sepsi.store.tables import alert_events, alerts, stays
from sepsi.views.alerts import AlertState


class AlertStatus(NamedTuple):
    """An alert as an action finds it."""

    source: str
    patient: str
    score: str
    priority: Priority
    state: AlertState
    threshold: float
    raised_at: int
    answered_at: int | None
    stay: int


class Change(NamedTuple):
    """An entry of the feed, with how grave its alert then was."""

    alert: int
    seq: int
    change: str
    at: int
    severity: SeverityLabel | None
    grounds: str | None
    detail: dict[str, Any]


_now, _is_open = bindparam("now", type_=BigInteger), alerts.c.closed_at.is_(None)
_is_high, _this = alerts.c.priority == HIGH, alerts.c.id == bindparam("alert")
_snooze_over = _is_open & (alerts.c.state == "snoozed") & (alerts.c.snoozed_until <= _now)
_unanswered = (
    _is_open
    & _is_high
    & (alerts.c.state == "open")
    & ~alerts.c.escalated
    & ~alerts.c.comfort_care
    & (alerts.c.opened_at <= bindparam("since"))
)
_silenced = _is_open & alerts.c.silent & ~alerts.c.comfort_care & (alerts.c.stay == stays.c.pk)

_STATUS = Query(
    select(stays.c.source, stays.c.patient, *alerts.c[AlertStatus._fields[2:]])
    .join_from(alerts, stays)
    .where(_this)
)
_CHANGES = Query(
    select(*alert_events.c[Change._fields])
    .where(alert_events.c.alert == any_(array("alerts", BigInteger)))
    .order_by(alert_events.c.seq)
)
_ANSWER = Query(
    update(alerts)
    .values(
        answer=bindparam("action"),
        answered_by=bindparam("actor"),
        reason=bindparam("why"),
        answered_at=_now,
        snoozed_until=bindparam("until"),
        reference=func.coalesce(bindparam("seen", type_=Double), alerts.c.reference),
    )
    .where(_this)
)
_DUE = Query(select(alerts.c.id).where(_snooze_over | _unanswered).limit(1))
_SNOOZES_OVER = Query(select(alerts.c.id).where(_snooze_over).order_by(alerts.c.id))
_ESCALATE = Query(update(alerts).values(escalated=True).where(_unanswered).returning(alerts.c.id))
_SILENT_WARDS = Query(select(stays.c.ward).distinct().where(_silenced))
_UNSILENCE = Query(
    update(alerts)
    .values(
        silent=False,
        priority=case((alerts.c.priority == REVIEW, REVIEW), else_=HIGH),
        opened_at=_now,
    )
    .where(_silenced, stays.c.ward == any_(array("wards", Text)))
    .returning(alerts.c.id)
)
_CONFIRMED_SHARE = Query(
    select(func.avg((alerts.c.answer == "confirm").cast(Integer)).cast(Double)).where(
        _is_high, alerts.c.answer.in_(["confirm", "dismiss"])
    )
)


def alert_status(connection: Connection, alert: int) -> AlertStatus | None:
    row = _STATUS.row(connection, alert=alert)
    return AlertStatus._make(row) if row else None


def changes_to(connection: Connection, alerts: Sequence[int]) -> list[Change]:
    """Oldest first."""
    rows = _CHANGES.rows(connection, alerts=list(alerts))
    return [Change._make((*row[:-1], json.loads(row[-1]))) for row in rows]


def record_answer(
    connection: Connection,
    alert: int,
    action: str,
    actor: str,
    reason: str | None,
    now: int,
    snoozed_until: int | None,
    reference: float | None,
) -> None:
    _ANSWER.run(
        connection,
        alert=alert,
        action=action,
        actor=actor,
        why=reason,
        now=now,
        until=snoozed_until,
        seen=reference,
    )


def anything_due(connection: Connection, now: int, unanswered_since: int) -> bool:
    """Needs no lock, so that an idle check never waits for a cycle."""
    return bool(_DUE.rows(connection, now=now, since=unanswered_since))


def ended_snoozes(connection: Connection, now: int) -> list[int]:
    return _SNOOZES_OVER.column(connection, now=now)


def escalate(connection: Connection, unanswered_since: int) -> list[int]:
    return sorted(_ESCALATE.column(connection, since=unanswered_since))


def silent_wards(connection: Connection) -> list[str]:
    """Where the patients with silenced alerts are now."""
    return _SILENT_WARDS.column(connection)


def unsilence(connection: Connection, wards: list[str], now: int) -> list[int]:
    return sorted(_UNSILENCE.column(connection, wards=wards, now=now))


def confirmed_share(connection: Connection) -> float | None:
    """Of the stored `high` alerts that were confirmed or dismissed."""
    share: float | None = _CONFIRMED_SHARE.value(connection)
    return share
