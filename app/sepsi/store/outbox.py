"""What each target has yet to be told about `high` alerts.

The feed is the outbox, since it is written in the alert's transaction and ordered by commit. A
target has a cursor into it, and a row in `deliveries` for each event that is on its way.
Times here are real, whatever the service's clock.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from sepsi.store.database import Connection, lock_key, one

_FOR_TARGET = """JOIN alert_events AS e ON e.seq > t.cursor AND e.priority = 'high'
                 JOIN alerts AS a ON a.id = e.alert
                 JOIN stays AS s ON s.pk = a.stay AND s.source = coalesce(t.source, s.source)"""


class Delivery(NamedTuple):
    id: str
    event: int
    alert: int
    attempts: int
    queued_at: float
    followed: bool  # a later change to the same alert is waiting


def enrol(connection: Connection, targets: dict[str, str | None], now: float) -> None:
    """A new target starts at the feed's end. One with a source hears only of that source."""
    connection.execute(
        """INSERT INTO targets (name, source, cursor, enrolled_at)
           SELECT name, source, (SELECT coalesce(max(seq), 0) FROM alert_events), %s
           FROM unnest(%s::text[], %s::text[]) AS new (name, source) ORDER BY name
           ON CONFLICT (name) DO UPDATE SET enrolled_at = excluded.enrolled_at""",
        [now, list(targets), list(targets.values())],
    )


def forget_targets(connection: Connection, enrolled_before: float) -> None:
    connection.execute("DELETE FROM targets WHERE enrolled_at < %s", [enrolled_before])


@contextmanager
def turn_to_send(connection: Connection, target: str) -> Iterator[bool]:
    """False while another replica is sending to the target."""
    key = [lock_key(f"target/{target}")]
    ours = one(connection, "SELECT pg_try_advisory_lock(%s)", key)
    try:
        yield ours
    finally:
        if ours and not connection.broken:
            connection.execute("SELECT pg_advisory_unlock(%s)", key)


def take_from_feed(connection: Connection, target: str, now: float) -> None:
    """One statement, so the cursor passes exactly the events that were taken."""
    connection.execute(
        f"""WITH taken AS (
                INSERT INTO deliveries (target, event, alert, queued_at, due_at)
                SELECT t.name, e.seq, e.alert, %(now)s, 0 FROM targets AS t {_FOR_TARGET}
                WHERE t.name = %(target)s
            )
            UPDATE targets SET cursor = newest
            FROM (SELECT max(seq) AS newest FROM alert_events) AS feed
            WHERE name = %(target)s AND cursor < newest""",
        {"target": target, "now": now},
    )


def next_delivery(connection: Connection, target: str, now: float) -> Delivery | None:
    """The oldest change of some alert. What has failed least goes first."""
    same_alert = "SELECT FROM deliveries AS o WHERE (o.target, o.alert) = (d.target, d.alert)"
    row = connection.execute(
        f"""SELECT id::text, event, alert, attempts, queued_at,
                   EXISTS ({same_alert} AND o.event > d.event)
            FROM deliveries AS d JOIN targets AS t ON t.name = d.target
            WHERE target = %(target)s AND due_at <= %(now)s AND paused_until <= %(now)s
            AND NOT EXISTS ({same_alert} AND o.event < d.event)
            ORDER BY attempts, event LIMIT 1""",
        {"target": target, "now": now},
    ).fetchone()
    return Delivery._make(row) if row else None


def finish(connection: Connection, delivery: Delivery) -> None:
    connection.execute("DELETE FROM deliveries WHERE id = %s", [delivery.id])


def postpone(connection: Connection, delivery: Delivery, until: float) -> None:
    query = "UPDATE deliveries SET attempts = attempts + 1, due_at = %s WHERE id = %s"
    connection.execute(query, [until, delivery.id])


def pause(connection: Connection, target: str, until: float) -> None:
    connection.execute("UPDATE targets SET paused_until = %s WHERE name = %s", [until, target])


def backlog(connection: Connection, targets: Sequence[str]) -> list[tuple[str, int, int | None]]:
    """Each target's unsent changes, and when the oldest was made, by the service's clock."""
    return connection.execute(
        f"""SELECT name, count(at), min(at) FROM unnest(%s::text[]) AS name LEFT JOIN (
                SELECT target AS name, at FROM deliveries JOIN alert_events ON seq = event
                UNION ALL SELECT t.name, e.at FROM targets AS t {_FOR_TARGET}
            ) AS unsent USING (name) GROUP BY name""",
        [list(targets)],
    ).fetchall()
