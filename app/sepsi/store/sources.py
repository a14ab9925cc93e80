"""Each FHIR source's state, its pushed census, and the locks that let replicas share it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from sepsi.store.database import Connection, lock_key, one

_CHANNEL = "sepsi_pull"


class SourceState(NamedTuple):
    name: str
    census_at: int | None = None  # by the server's clock
    listed_at: int | None = None  # the same moment by ours
    attempted_at: int | None = None
    succeeded_at: int | None = None
    newest_data: int | None = None
    outcome: str | None = None
    problem: str | None = None
    unavailable: Sequence[str] = ()
    active_stays: int = 0
    offered: Sequence[str] = ()  # kinds of request that the server has answered


def load_sources(connection: Connection) -> dict[str, SourceState]:
    rows = connection.execute(f"SELECT {', '.join(SourceState._fields)} FROM sources")
    return {row[0]: SourceState._make(row) for row in rows.fetchall()}


def save_source(connection: Connection, state: SourceState) -> None:
    updates = ", ".join(f"{name} = excluded.{name}" for name in SourceState._fields[1:])
    connection.execute(
        f"""INSERT INTO sources ({", ".join(state._fields)})
            VALUES ({", ".join(["%s"] * len(state))})
            ON CONFLICT (name) DO UPDATE SET {updates}""",
        state._replace(unavailable=list(state.unavailable), offered=list(state.offered)),
    )


@contextmanager
def only_cycle(connection: Connection, source: str) -> Iterator[None]:
    """Held on the connection that does the writing, so that losing the lock stops the writes."""
    key = [lock_key(f"cycle/{source}")]
    connection.execute("SELECT pg_advisory_lock(%s)", key)
    try:
        yield
    finally:
        if not connection.broken:
            connection.execute("SELECT pg_advisory_unlock(%s)", key)


def try_to_exclude_cycles(connection: Connection, source: str) -> bool:
    """Until the end of the transaction. False while a cycle is running."""
    key = [lock_key(f"cycle/{source}")]
    return bool(one(connection, "SELECT pg_try_advisory_xact_lock(%s)", key))


def try_to_lead(connection: Connection, source: str) -> bool:
    """Become the replica that pulls a source, for as long as this connection lives."""
    won = one(connection, "SELECT pg_try_advisory_lock(%s)", [lock_key(f"leader/{source}")])
    if won:
        connection.execute(f"LISTEN {_CHANNEL}")
    return bool(won)


def request_pull(connection: Connection, source: str, patients: Iterable[str] = ("",)) -> None:
    """An empty name stands for everyone."""
    requests = [f"{source}/{name}" for name in patients]
    connection.execute("SELECT pg_notify(%s, unnest(%s::text[]))", [_CHANNEL, requests])


def pulls_requested(connection: Connection, source: str, wait: float) -> set[str]:
    """Waits for requests on a leader's connection, and gives the patients that they name."""
    requests = [*connection.notifies(timeout=wait, stop_after=1), *connection.notifies(timeout=0)]
    named = (request.payload.partition("/") for request in requests)
    return {patient for name, _, patient in named if name == source}


def pushed_census(connection: Connection, source: str) -> list[str]:
    """References such as `Patient/123` and `Encounter/456`."""
    query = "SELECT reference FROM census WHERE source = %s ORDER BY reference"
    return [reference for (reference,) in connection.execute(query, [source]).fetchall()]


def change_census(
    connection: Connection, source: str, add: Iterable[str], remove: Iterable[str] | None
) -> None:
    """`remove=None` removes everything that is not being added."""
    connection.execute(
        "DELETE FROM census WHERE source = %s AND coalesce(reference = ANY(%s::text[]), true)",
        [source, None if remove is None else list(remove)],
    )
    connection.execute(
        "INSERT INTO census SELECT %s, unnest(%s::text[]) ON CONFLICT DO NOTHING",
        [source, list(add)],
    )
