"""Each source's state, its pushed census, and the locks that let replicas share it."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

import msgspec
from sqlalchemy import (
    Text,
    any_,
    bindparam,
    cast,
    delete,
    func,
    literal_column,
    select,
    true,
    update,
)
from sqlalchemy.dialects.postgresql import insert

from sepsi.store import locks
from sepsi.store.database import Connection
from sepsi.store.query import Query, array, replacing
from sepsi.store.tables import census, sources

_CHANNEL = "sepsi_pull"


class TreatmentState(msgspec.Struct):
    read_to: dict[str, int] = {}  # by kind of request, on the source's clock
    unread: set[str] = set()  # kinds of request that it refused or failed
    # Of doses, fluids and cultures: those that it has ever shown, and those that it shows now
    seen: set[str] = set()
    known: set[str] = set()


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
    site_digest: int | None = None  # of the rules by which its stays were read
    treatment_json: str = "{}"
    quiet_at: int | None = None  # when its feed has failed. Only `set_quiet_at` changes it.

    @property
    def treatment(self) -> TreatmentState:
        return msgspec.json.decode(self.treatment_json, type=TreatmentState)

    def with_data_at(self, time: int) -> "SourceState":
        """0 stands for none."""
        return self._replace(newest_data=max(time, self.newest_data or 0) or None)

    def with_treatment(self, treatment: TreatmentState) -> "SourceState":
        return self._replace(treatment_json=msgspec.json.encode(treatment, order="sorted").decode())


_LOAD = Query(select(*sources.c[SourceState._fields]))
_SAVE = Query(replacing(insert(sources), sources.primary_key, SourceState._fields[1:-1]))
_SET_QUIET = Query(
    update(sources).where(sources.c.name == bindparam("source")).values(quiet_at=bindparam("at"))
)


def load_sources(connection: Connection) -> dict[str, SourceState]:
    return {row[0]: SourceState._make(row) for row in _LOAD.rows(connection)}


def load_source(connection: Connection, name: str) -> SourceState:
    """Blank until it is first saved."""
    return load_sources(connection).get(name, SourceState(name))


def save_source(connection: Connection, state: SourceState) -> None:
    lists = state._replace(unavailable=list(state.unavailable), offered=list(state.offered))
    _SAVE.run(connection, **lists._asdict())


def set_quiet_at(connection: Connection, source: str, at: int | None) -> None:
    _SET_QUIET.run(connection, source=source, at=at)


_NAMED = sources.c.name == bindparam("source", type_=Text)
VERSION = select(cast(literal_column("xmin"), Text)).where(_NAMED)
_VERSION = Query(VERSION)
_CHANGE_VERSION = Query(update(sources).where(_NAMED).values(outcome=sources.c.outcome))


def version(connection: Connection, source: str) -> str | None:
    """A mark that changes whenever the source's state is saved."""
    found: str | None = _VERSION.value(connection, source=source)
    return found


def change_version(connection: Connection, source: str) -> None:
    """Tells whoever holds the source's roster in memory to load it again."""
    _CHANGE_VERSION.run(connection, source=source)


_NOTIFY = Query(select(func.pg_notify(_CHANNEL, func.unnest(array("requests", Text)))))


def only_cycle(connection: Connection, source: str) -> AbstractContextManager[None]:
    """Held on the connection that does the writing, so that losing the lock stops the writes."""
    return locks.locked(connection, f"cycle/{source}")


def try_to_exclude_cycles(connection: Connection, source: str) -> bool:
    """Until the end of the transaction. False while a cycle is running."""
    return locks.try_lock_until_commit(connection, f"cycle/{source}")


def try_to_lead(connection: Connection, source: str) -> bool:
    """Become the replica that pulls a source, for as long as this connection lives."""
    if won := locks.try_lock(connection, f"leader/{source}"):
        connection.execute(f"LISTEN {_CHANNEL}")
    return won


def request_pull(connection: Connection, source: str, patients: Iterable[str] = ("",)) -> None:
    """An empty name stands for everyone."""
    _NOTIFY.run(connection, requests=[f"{source}/{name}" for name in patients])


def pulls_requested(connection: Connection, source: str, wait: float) -> set[str]:
    """Waits for requests on a leader's connection, and gives the patients that they name."""
    requests = [*connection.notifies(timeout=wait, stop_after=1), *connection.notifies(timeout=0)]
    named = (request.payload.partition("/") for request in requests)
    return {patient for name, _, patient in named if name == source}


_SOURCE, _REFERENCES = bindparam("source", type_=Text), array("references", Text)
_CENSUS = Query(
    select(census.c.reference).where(census.c.source == _SOURCE).order_by(census.c.reference)
)
_REMOVE = Query(
    delete(census).where(
        census.c.source == _SOURCE, func.coalesce(census.c.reference == any_(_REFERENCES), true())
    )
)
_ADD = Query(
    insert(census)
    .from_select(["source", "reference"], select(_SOURCE, func.unnest(_REFERENCES)))
    .on_conflict_do_nothing()
)


def pushed_census(connection: Connection, source: str) -> list[str]:
    """References such as `Patient/123` and `Encounter/456`."""
    return _CENSUS.column(connection, source=source)


def change_census(
    connection: Connection, source: str, add: Iterable[str], remove: Iterable[str] | None
) -> None:
    """`remove=None` removes everything that is not being added."""
    _REMOVE.run(connection, source=source, references=None if remove is None else list(remove))
    _ADD.run(connection, source=source, references=list(add))
