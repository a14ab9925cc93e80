"""Forgets what is past its retention, so that the database levels off."""

from sepsi.clinical.measurements import HOUR, key_of
from sepsi.store.alerts import lock_feed
from sepsi.store.database import Connection
from sepsi.store.measurements import day_of

_STAYS_AT_A_TIME = 5000


def purge(connection: Connection, source: str, before: float, audit_days: float) -> int:
    """Delete stays that closed before a time, and all that only they needed. Returns how many."""
    lock_feed(connection)
    gone = connection.execute(
        """DELETE FROM stays WHERE pk IN (
               SELECT pk FROM stays WHERE source = %s AND closed_at < %s LIMIT %s
           ) RETURNING pk, patients""",
        [source, int(before), _STAYS_AT_A_TIME],
    ).fetchall()
    for table in ("scores", "windows"):
        connection.execute(f"DELETE FROM {table} WHERE stay = ANY(%s)", [[pk for pk, _ in gone]])
    _forget_patients(connection, source, {name for _, names in gone for name in names})
    connection.execute(
        "DELETE FROM audit WHERE at < now() - make_interval(secs => %s)", [audit_days * 24 * HOUR]
    )
    return len(gone)


def _forget_patients(connection: Connection, source: str, patients: set[str]) -> None:
    """A patient with another stay keeps the measurements from two days before it began."""
    rows = connection.execute(
        """SELECT name, (SELECT min((body::json ->> 'start')::int8) FROM stays
                         WHERE source = %s AND patients @> ARRAY[name])
           FROM unnest(%s::text[]) AS name""",
        [source, list(patients)],
    ).fetchall()
    connection.execute(
        """DELETE FROM measurements USING unnest(%s::int8[], %s::int4[]) AS old (patient, day)
           WHERE source = %s AND measurements.patient = old.patient
           AND (old.day IS NULL OR measurements.day < old.day)""",
        [
            [key_of(name) for name, _ in rows],
            [None if start is None else day_of(start) - 2 for _, start in rows],
            source,
        ],
    )
    strangers = [source, [name for name, start in rows if start is None]]
    connection.execute("DELETE FROM records WHERE source = %s AND patient = ANY(%s)", strangers)
    connection.execute("DELETE FROM patients WHERE source = %s AND id = ANY(%s)", strangers)
