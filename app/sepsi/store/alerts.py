"""Alerts, and the feed of every change to them."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import msgspec

from sepsi.clinical.record.measurements import HOUR
from sepsi.runtime.clock import to_iso
from sepsi.store.database import Connection, lock_key, one
from sepsi.store.metrics import add_to_counters
from sepsi.views.alerts import Alert, AlertEvent, AlertState, Answer, Evidence, Priority

_FIXED = """s.source, s.id, s.patient, s.ward, s.bed, a.id, a.score, a.first_hour, a.raised_at,
            a.value, a.threshold, a.evidence"""
_CAUGHT_UP = "greatest(last_value, (extract(epoch FROM clock_timestamp()) * 1000)::int8)"
_CHANGEABLE = "priority silent escalated snoozed_until answer answered_by answered_at reason"


def _changeable(table: str) -> str:
    return ", ".join(f"{table}.{column}" for column in _CHANGEABLE.split())


class Known(NamedTuple):
    """A stored alert, as far as following its episode needs."""

    id: int
    stay: int
    score: str
    first_hour: int
    last_hour: int
    baseline: float | None
    reference: float
    is_open: bool
    version: str | None
    threshold: float


class NewAlert(NamedTuple):
    stay: int
    score: str
    priority: Priority
    silent: bool
    first_hour: int
    last_hour: int
    baseline: float | None
    value: float
    threshold: float
    version: str | None
    evidence: Evidence


class Event(NamedTuple):
    alert: int
    change: str
    state: AlertState | None  # None leaves it as it is
    detail: dict[str, Any]


def lock_feed(connection: Connection) -> None:
    """Take this before reading an alert in order to change it.

    It lasts until commit, so events are numbered in the order in which they become visible and a
    cursor can never pass one that commits later.
    """
    connection.execute("SELECT pg_advisory_xact_lock(%s)", [lock_key("alert feed")])


def known_alerts(connection: Connection, stays: Sequence[int], since: Sequence[int]) -> list[Known]:
    """Each stay's open alerts, and its resolved ones that held since the given hour."""
    rows = connection.execute(
        """SELECT id, stay, score, first_hour, last_hour, baseline, reference, closed_at IS NULL,
                  version, threshold
           FROM unnest(%b::int8[], %b::int4[]) AS wanted (stay, since) JOIN alerts USING (stay)
           WHERE closed_at IS NULL OR (state = 'resolved' AND last_hour >= since) ORDER BY id""",
        [list(stays), list(since)],
        binary=True,
    )
    return list(map(Known._make, rows.fetchall()))


def insert_alerts(connection: Connection, alerts: Sequence[NewAlert], now: float) -> list[int]:
    if not alerts:
        return []
    rows = [(*alert[:-1], msgspec.json.encode(alert.evidence).decode()) for alert in alerts]
    _catch_up(connection, "alerts_id_seq")
    inserted = connection.execute(
        """INSERT INTO alerts (stay, score, priority, silent, first_hour, last_hour, baseline,
                               value, threshold, version, evidence, reference, raised_at, opened_at)
           SELECT stay, score, priority, silent, first_hour, last_hour, baseline, value, threshold,
                  version, evidence, value, %s, %s
           FROM unnest(%b::int8[], %b::text[], %b::text[], %b::bool[], %b::int4[], %b::int4[],
                       %b::float8[], %b::float8[], %b::float8[], %b::text[], %b::text[])
           WITH ORDINALITY AS new (stay, score, priority, silent, first_hour, last_hour, baseline,
                                   value, threshold, version, evidence, position)
           ORDER BY position RETURNING id""",
        [int(now), int(now), *map(list, zip(*rows, strict=True))],
    )
    return sorted(id for (id,) in inserted.fetchall())


def extend_alerts(connection: Connection, alerts: Sequence[tuple[int, int, float]]) -> None:
    """Set the last hour and the reference value of (id, hour, value) triples."""
    if alerts:
        connection.execute(
            """UPDATE alerts SET last_hour = new.hour, reference = new.reference
               FROM unnest(%b::int8[], %b::int4[], %b::float8[]) AS new (id, hour, reference)
               WHERE alerts.id = new.id""",
            list(map(list, zip(*alerts, strict=True))),
        )


def announce(connection: Connection, events: Sequence[Event], now: float) -> None:
    """The one way in which an alert's state changes: together with an entry in the feed."""
    if not events:
        return
    lock_feed(connection)
    query = "SELECT id, state FROM alerts WHERE id = ANY(%b::int8[])"
    found = connection.execute(query, [[event.alert for event in events]]).fetchall()
    states: dict[int, AlertState] = dict(found)
    rows, reopened = [], set()
    for alert, change, state, detail in events:
        if state and (states[alert], state) != ("confirmed", "open"):
            if state == "open" != states[alert]:
                reopened.add(alert)
            states[alert] = state
        rows.append((alert, change, states[alert], msgspec.json.encode(detail).decode()))
    connection.execute(
        """UPDATE alerts SET state = new.state,
               closed_at = CASE WHEN new.state IN ('resolved', 'retracted')
                                THEN coalesce(closed_at, %(now)s) END,
               opened_at = CASE WHEN reopened THEN %(now)s ELSE opened_at END,
               escalated = escalated AND NOT reopened,
               snoozed_until = CASE WHEN new.state = 'snoozed' THEN snoozed_until END
           FROM unnest(%(ids)b::int8[], %(states)b::text[], %(reopened)b::bool[])
           AS new (id, state, reopened) WHERE alerts.id = new.id AND alerts.state != new.state""",
        {"now": int(now), "ids": list(states), "states": list(states.values())}
        | {"reopened": [alert in reopened for alert in states]},
    )
    _catch_up(connection, "alert_events_seq_seq")
    counts = connection.execute(
        f"""WITH inserted AS (
                INSERT INTO alert_events (at, alert, change, state, detail,
                                          {", ".join(_CHANGEABLE.split())})
                SELECT %s, alert, change, new.state, detail, {_changeable("a")}
                FROM unnest(%b::int8[], %b::text[], %b::text[], %b::text[]) WITH ORDINALITY
                AS new (alert, change, state, detail, position)
                JOIN alerts AS a ON a.id = alert ORDER BY position RETURNING alert, change
            )
            SELECT source, score, priority, change, count(*) FROM inserted
            JOIN alerts ON alerts.id = alert JOIN stays ON pk = stay GROUP BY 1, 2, 3, 4""",
        [int(now), *map(list, zip(*rows, strict=True))],
    ).fetchall()
    names = ("source", "score", "priority", "change")
    add_to_counters(
        connection,
        {("sepsi_alerts_total", tuple(zip(names, row, strict=False))): row[-1] for row in counts},
    )


def open_alerts(connection: Connection, stays: Sequence[int]) -> list[int]:
    query = "SELECT id FROM alerts WHERE stay = ANY(%s) AND closed_at IS NULL ORDER BY id"
    return [id for (id,) in connection.execute(query, [list(stays)]).fetchall()]


def move_alerts(connection: Connection, stay: int, to: int) -> None:
    connection.execute("UPDATE alerts SET stay = %s WHERE stay = %s", [to, stay])


def latest_cursor(connection: Connection) -> int:
    return int(one(connection, "SELECT coalesce(max(seq), 0) FROM alert_events"))


def highest_possible_cursor(connection: Connection) -> int:
    return int(one(connection, f"SELECT {_CAUGHT_UP} FROM alert_events_seq_seq"))


def _catch_up(connection: Connection, sequence: str) -> None:
    """Numbers follow the clock, so that none is used twice after a restore or a lossy failover."""
    connection.execute(f"SELECT setval('{sequence}', {_CAUGHT_UP}) FROM {sequence}")


def read_feed(
    connection: Connection, after: int, priority: Priority | None, limit: int
) -> tuple[list[AlertEvent], int]:
    """The next changes, and the position that reading has reached."""
    rows = connection.execute(
        f"""SELECT newest.seq, found.* FROM (SELECT max(seq) AS seq FROM alert_events) AS newest
            LEFT JOIN LATERAL (
                SELECT e.seq, e.change, e.at, e.detail, e.state, {_changeable("e")}, {_FIXED}
                FROM alert_events AS e JOIN alerts AS a ON a.id = e.alert
                JOIN stays AS s ON s.pk = a.stay
                WHERE e.seq > %(after)s AND e.priority = coalesce(%(priority)s, e.priority)
                ORDER BY e.seq LIMIT %(limit)s
            ) AS found ON true ORDER BY 2""",
        {"after": after, "priority": priority, "limit": limit},
        binary=True,
    ).fetchall()
    events: list[AlertEvent] = [
        {
            "cursor": str(seq),
            "change": change,
            "at": to_iso(at),
            "detail": cast(Any, msgspec.Raw(detail)),
            "alert": _view(*alert),
        }
        for _, seq, change, at, detail, *alert in rows
        if seq is not None
    ]
    return events, rows[-1][1] if len(events) == limit else rows[0][0] or 0


def find_alert(connection: Connection, id: int) -> Alert | None:
    return next(iter(_alerts(connection, "a.id = %s", [id])), None)


def alerts_of(connection: Connection, stays: Sequence[int], ended_too: bool = False) -> list[Alert]:
    """As they now stand, newest first."""
    condition = "a.stay = ANY(%b::int8[]) AND (%s OR a.closed_at IS NULL)"
    return _alerts(connection, condition, [list(stays), ended_too])


def _alerts(connection: Connection, condition: str, parameters: list[Any]) -> list[Alert]:
    rows = connection.execute(
        f"""SELECT a.state, {_changeable("a")}, {_FIXED} FROM alerts AS a
            JOIN stays AS s ON s.pk = a.stay WHERE {condition} ORDER BY a.id DESC""",
        parameters,
        binary=True,
    )
    return [_view(*row) for row in rows.fetchall()]


def evidence_of(alert: Alert) -> Evidence:
    """An alert's evidence is kept as JSON text, since most callers only pass it on."""
    evidence: Evidence = msgspec.json.decode(cast(msgspec.Raw, alert["evidence"]))
    return evidence


def _view(state: AlertState, priority: Priority, silent: bool, escalated: bool, *row: Any) -> Alert:
    snoozed_until, action, answered_by, answered_at, reason = row[:5]
    source, encounter, patient, ward, bed, id, score, hour, raised_at, value, threshold = row[5:-1]
    return {
        "id": id,
        "source": source,
        "encounter": encounter,
        "patient": patient,
        "ward": ward,
        "bed": bed,
        "score": score,
        "priority": priority,
        "state": state,
        "silent": silent,
        "escalated": escalated,
        "snoozed_until": snoozed_until and to_iso(snoozed_until),
        "answer": Answer(action=action, by=answered_by, at=to_iso(answered_at), reason=reason)
        if action
        else None,
        "time": to_iso(hour * HOUR),
        "raised_at": to_iso(raised_at),
        "value": value,
        "threshold": threshold,
        "evidence": cast(Evidence, msgspec.Raw(row[-1])),  # see `evidence_of`
    }
