"""What people, and the passing of time, do to open alerts. Hold the feed's lock for all of it."""

from typing import NamedTuple

from sepsi.store.database import Connection
from sepsi.views.alerts import AlertState

_SNOOZE_OVER = "closed_at IS NULL AND state = 'snoozed' AND snoozed_until <= %(now)s"
_UNANSWERED = """closed_at IS NULL AND priority = 'high' AND state = 'open' AND NOT escalated
                 AND opened_at <= %(since)s"""


class AlertStatus(NamedTuple):
    """An alert as an action finds it."""

    source: str
    patient: str
    score: str
    priority: str
    state: AlertState
    threshold: float
    raised_at: int
    answered_at: int | None
    stay: int


def alert_status(connection: Connection, alert: int) -> AlertStatus | None:
    row = connection.execute(
        """SELECT source, patient, score, priority, a.state, threshold, raised_at, answered_at, stay
           FROM alerts AS a JOIN stays AS s ON s.pk = a.stay WHERE a.id = %s""",
        [alert],
    ).fetchone()
    return AlertStatus._make(row) if row else None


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
    connection.execute(
        """UPDATE alerts SET answer = %s, answered_by = %s, reason = %s, answered_at = %s,
                             snoozed_until = %s, reference = coalesce(%s, reference)
           WHERE id = %s""",
        [action, actor, reason, now, snoozed_until, reference, alert],
    )


def anything_due(connection: Connection, now: int, unanswered_since: int) -> bool:
    """Needs no lock, so that an idle check never waits for a cycle."""
    query = f"SELECT FROM alerts WHERE ({_SNOOZE_OVER}) OR ({_UNANSWERED}) LIMIT 1"
    return bool(connection.execute(query, {"now": now, "since": unanswered_since}).rowcount)


def ended_snoozes(connection: Connection, now: int) -> list[int]:
    rows = connection.execute(f"SELECT id FROM alerts WHERE {_SNOOZE_OVER}", {"now": now})
    return sorted(id for (id,) in rows.fetchall())


def escalate(connection: Connection, unanswered_since: int) -> list[int]:
    query = f"UPDATE alerts SET escalated = true WHERE {_UNANSWERED} RETURNING id"
    return sorted(id for (id,) in connection.execute(query, {"since": unanswered_since}).fetchall())


def silent_wards(connection: Connection) -> list[str]:
    """Where the patients with silenced alerts are now."""
    rows = connection.execute(
        """SELECT DISTINCT stays.ward FROM alerts JOIN stays ON pk = stay
           WHERE silent AND alerts.closed_at IS NULL"""
    )
    return [ward for (ward,) in rows.fetchall()]


def unsilence(connection: Connection, wards: list[str], now: int) -> list[int]:
    rows = connection.execute(
        """UPDATE alerts SET silent = false, priority = 'high', opened_at = %s FROM stays
           WHERE pk = stay AND silent AND alerts.closed_at IS NULL AND stays.ward = ANY(%s)
           RETURNING alerts.id""",
        [now, wards],
    )
    return sorted(id for (id,) in rows.fetchall())


def confirmed_share(connection: Connection) -> float | None:
    """Of the stored `high` alerts that were confirmed or dismissed."""
    query = """SELECT avg((answer = 'confirm')::int)::float8 FROM alerts
               WHERE priority = 'high' AND answer IN ('confirm', 'dismiss')"""
    share: float | None = connection.execute(query).fetchall()[0][0]
    return share
