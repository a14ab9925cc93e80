"""The alerts that paged someone, or would have outside silent mode, whether live or archived."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Table, any_, bindparam, select, union_all

from sepsi.alerts.priority import REVIEW, Severity
from sepsi.store.database import Connection
from sepsi.store.history.kept_stays import places_at
from sepsi.store.query import Query, array
from sepsi.store.tables import alert_events, alerts, archived_alert_events, archived_alerts

_SEVERITIES = {each.label: each for each in Severity}


@dataclass(slots=True)
class PagedAlert:
    id: int
    stay: int
    ward: str
    silent: bool
    setting: str = "ward"
    # When it became `high` or reached shock, with that state and the leading trigger
    pages: list[tuple[int, Severity, str]] = field(default_factory=list)
    ended_at: int | None = None
    answered_at: int | None = None  # first
    escalated: bool = False
    confirmed: bool = False
    dismissal: str | None = None  # the reason, if that was the last word


def _query(chosen: Callable[[Table], ColumnElement[bool]]) -> Query:
    changes = ("silent", "seq", "at", "change", "severity", "triggers")
    parts = (
        select(
            *table.c["id", "stay", "ward"], *events.c[*changes, "answered_at", "answer", "reason"]
        )
        .join_from(table, events, events.c.alert == table.c.id)
        .where(table.c.severity.is_not(None), table.c.priority != REVIEW, chosen(table))
        for table, events in ((alerts, alert_events), (archived_alerts, archived_alert_events))
    )
    return Query(union_all(*parts).order_by("seq"))


_OF_STAYS = _query(lambda table: table.c.stay == any_(array("stays", BigInteger)))
_RAISED = _query(
    lambda table: (
        (table.c.raised_at >= bindparam("since")) & (table.c.raised_at < bindparam("until"))
    )
)


def paged_alerts_of(connection: Connection, stays: Sequence[int]) -> list[PagedAlert]:
    return _followed(_OF_STAYS.rows(connection, stays=list(stays)))


def paged_alerts_raised(connection: Connection, since: int, until: int) -> list[PagedAlert]:
    found = _followed(_RAISED.rows(connection, since=since, until=until))
    places = places_at(connection, [(each.stay, each.pages[0][0]) for each in found])
    for alert, (_, setting) in zip(found, places, strict=True):
        alert.setting = setting
    return found


def _followed(rows: list[tuple[Any, ...]]) -> list[PagedAlert]:
    found: dict[int, PagedAlert] = {}
    for id, stay, ward, silent, _, at, change, label, triggers, *answered in rows:
        severity = _SEVERITIES.get(label, Severity.HIGH)  # an alert of release 0.1.0 has none
        if (alert := found.get(id)) is None:
            if severity < Severity.HIGH:
                continue
            alert = found[id] = PagedAlert(id, stay, ward, silent)
        if not alert.pages or severity > alert.pages[-1][1]:
            alert.pages.append((at, severity, triggers.partition(" ")[0]))
        answered_at, answer, reason = answered
        alert.ended_at = (alert.ended_at or at) if change in ("resolved", "retracted") else None
        alert.answered_at = alert.answered_at or answered_at
        alert.escalated |= change == "escalated"
        if answer in ("confirm", "dismiss"):
            alert.confirmed = answer == "confirm"
            alert.dismissal = None if alert.confirmed else reason
    return list(found.values())
