"""Forgets what is past its retention, so that the database levels off."""

from collections.abc import Collection

from sepsi.clinical.record.measurements import DAY, HOUR, key_of
from sepsi.settings import Settings
from sepsi.store.alerts import lock_feed
from sepsi.store.database import Connection
from sepsi.store.measurements import day_of
from sepsi.store.sources import load_sources, try_to_exclude_cycles

_STAYS_AT_A_TIME = 5000


def purge_expired(
    connection: Connection, source: str, configured: Collection[str], settings: Settings, now: float
) -> None:
    """A cycle's last step, within a transaction."""
    before = now - settings.retention_days * DAY
    purge(connection, source, before, settings.audit_retention_days)
    purge_removed_sources(connection, configured, before)


def purge(connection: Connection, source: str, before: float, audit_days: float) -> int:
    """Delete stays that closed or went dormant before a time, and all that only they needed.

    Returns how many.
    """
    gone = _purge_stays(connection, source, before)
    connection.execute(
        "DELETE FROM audit WHERE at < now() - make_interval(secs => %s)", [audit_days * 24 * HOUR]
    )
    return gone


def purge_removed_sources(
    connection: Connection, configured: Collection[str], before: float
) -> None:
    """Another replica may pull a source that we do not know, so it goes only once long unpulled."""
    for source, state in load_sources(connection).items():
        last_pull = state.attempted_at or state.listed_at or 0
        if source in configured or not try_to_exclude_cycles(connection, source):
            continue
        if last_pull < before:
            query = "UPDATE stays SET closed_at = %s WHERE source = %s"
            connection.execute(query, [last_pull, source])
        _purge_stays(connection, source, before)
        kept = connection.execute("SELECT FROM stays WHERE source = %s LIMIT 1", [source]).rowcount
        if last_pull < before and not kept:
            for table in ("records", "patients", "measurements", "census"):
                connection.execute(f"DELETE FROM {table} WHERE source = %s", [source])
            connection.execute("DELETE FROM metrics WHERE owner = %s", [source])
            connection.execute("DELETE FROM sources WHERE name = %s", [source])


def _purge_stays(connection: Connection, source: str, before: float) -> int:
    """A dormant stay lasts as long as its patient's others, or the census would bring it back."""
    lock_feed(connection)
    gone = connection.execute(
        """DELETE FROM stays WHERE pk IN (
               SELECT pk FROM stays WHERE source = %(source)s AND closed_at < %(before)s
               AND NOT EXISTS (SELECT FROM reviews WHERE stay = pk AND sepsis IS NULL)
               UNION ALL
               SELECT pk FROM stays AS own WHERE source = %(source)s AND state = 'dormant'
               AND NOT EXISTS (SELECT FROM reviews WHERE stay = pk AND sepsis IS NULL)
               AND scored_hour < %(hour)s AND NOT EXISTS (
                   SELECT FROM stays WHERE source = own.source AND patients && own.patients
                   AND (state != 'dormant' OR scored_hour >= %(hour)s)
               ) LIMIT %(most)s
           ) RETURNING pk, patients, body::json, state""",
        {"source": source, "before": int(before), "hour": int(before // HOUR)}
        | {"most": _STAYS_AT_A_TIME},
    ).fetchall()
    if not gone:
        return 0
    for table in ("scores", "windows"):
        connection.execute(f"DELETE FROM {table} WHERE stay = ANY(%s)", [[row[0] for row in gone]])
    # A pushed Patient id is left to the hospital: it may stand for a coming admission.
    ended = [
        f"Encounter/{name}"
        for _, _, stay, state in gone
        for name in (stay["id"], *stay["parts"])
        if state == "discharged"
    ]
    query = "DELETE FROM census WHERE source = %s AND reference = ANY(%s)"
    connection.execute(query, [source, ended])
    forget_patients(connection, source, {name for row in gone for name in row[1]})
    return len(gone)


def forget_patients(connection: Connection, source: str, patients: set[str]) -> None:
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
    connection.execute(
        """UPDATE patients SET pulled_from = greatest(pulled_from, kept.since)
           FROM unnest(%s::text[], %s::int8[]) AS kept (id, since)
           WHERE source = %s AND patients.id = kept.id""",
        [[name for name, _ in rows], [start and start - 2 * DAY for _, start in rows], source],
    )
    strangers = [source, [name for name, start in rows if start is None]]
    connection.execute("DELETE FROM records WHERE source = %s AND patient = ANY(%s)", strangers)
    connection.execute("DELETE FROM patients WHERE source = %s AND id = ANY(%s)", strangers)
