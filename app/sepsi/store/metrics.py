"""Counters and gauges kept in PostgreSQL, so that every worker and replica reports the same."""

from collections.abc import Mapping, Sequence

from sepsi.store.database import Connection

# A sample's name and its labels, as (label, value) pairs.
Sample = tuple[str, tuple[tuple[str, str], ...]]


def observation(
    histogram: str, labels: tuple[tuple[str, str], ...], buckets: Sequence[float], value: float
) -> dict[Sample, float]:
    """What one value adds to a histogram's counters."""
    amounts: dict[Sample, float] = {
        (f"{histogram}_bucket", (*labels, ("le", str(float(edge))))): value <= edge
        for edge in buckets
    }
    amounts[f"{histogram}_bucket", (*labels, ("le", "+Inf"))] = 1
    return amounts | {(f"{histogram}_count", labels): 1, (f"{histogram}_sum", labels): value}


def add_to_counters(connection: Connection, amounts: Mapping[Sample, float]) -> None:
    _write(connection, amounts, "", "metrics.value + excluded.value")


def replace_gauges(connection: Connection, owner: str, values: Mapping[Sample, float]) -> None:
    """These become all the gauges of their owner, such as a source."""
    connection.execute("DELETE FROM metrics WHERE owner = %s", [owner])
    _write(connection, values, owner, "excluded.value")


def stored_samples(connection: Connection) -> list[tuple[str, dict[str, str], float]]:
    rows = connection.execute("SELECT name, labels, value FROM metrics ORDER BY name, labels")
    return [(name, dict(labels), value) for name, labels, value in rows.fetchall()]


def stay_counts(connection: Connection, stale_before: float) -> list[tuple[str, str, int]]:
    """Open stays by source and status."""
    return connection.execute(
        """SELECT source, CASE WHEN failed THEN 'failed' WHEN state = 'dormant' THEN 'dormant'
                               WHEN last_vital <= %s THEN 'stale' ELSE status END, count(*)
           FROM stays WHERE closed_at IS NULL GROUP BY 1, 2""",
        [int(stale_before)],
    ).fetchall()


def open_alert_counts(connection: Connection) -> list[tuple[str, str, int]]:
    """By score and priority."""
    query = "SELECT score, priority, count(*) FROM alerts WHERE closed_at IS NULL GROUP BY 1, 2"
    return connection.execute(query).fetchall()


def _write(connection: Connection, values: Mapping[Sample, float], owner: str, update: str) -> None:
    with connection.cursor() as cursor:
        cursor.executemany(
            f"""INSERT INTO metrics VALUES (%s, %s::text[], %s, %s)
                ON CONFLICT (name, labels) DO UPDATE SET value = {update}""",
            # Sorted, so that two writers lock shared rows in the same order.
            [
                (name, [list(pair) for pair in labels], owner, float(value))
                for (name, labels), value in sorted(values.items())
            ],
        )
