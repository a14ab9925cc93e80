"""Who read which patients' data, and who changed what."""

import asyncio
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cache
from typing import NamedTuple

import msgspec
from sqlalchemy import JSON, Column, Integer, Text, bindparam, exists, func, insert, or_, select

from sepsi.errors import NotFoundError
from sepsi.store.access.people import accounts_of, is_key, person_of
from sepsi.store.access.sessions import Identity
from sepsi.store.database import Connection, storable
from sepsi.store.pool import Pool
from sepsi.store.query import Query, array
from sepsi.store.tables import audit

Actor = Identity | str  # a bare name is its own account, as "command line" is


class AuditEntry(NamedTuple):
    id: int
    at: datetime
    actor: str
    action: str
    patients: list[str]  # each as source/id
    detail: str
    account: str | None
    person: str | None


_GIVEN = ("actor", "account", "action", "patients", "detail")
_entries = (
    func.json_to_recordset(bindparam("entries", type_=Text).cast(JSON))
    .table_valued(*(Column(name, audit.c[name].type) for name in _GIVEN))
    .render_derived("entries", with_types=True)
)
_RECORD = Query(insert(audit).from_select(_GIVEN, select(_entries)).returning(audit.c.id))

_actor = bindparam("actor", type_=Text)
_BY_ACTOR = or_(
    audit.c.actor == _actor,
    audit.c.account == _actor,
    func.lower(func.substr(audit.c.actor, func.strpos(audit.c.actor, ":") + 1))
    == func.lower(_actor),
    func.coalesce(audit.c.account, audit.c.actor).in_(accounts_of(_actor)),
)
_HAS_ACTED = Query(select(exists().where(_BY_ACTOR)))


@cache
def _reading(by_actor: bool, by_patient: bool, newest_first: bool) -> Query:
    rows = select(*audit.c[AuditEntry._fields[:-1]], person_of(audit.c.account))
    if by_actor:
        rows = rows.where(_BY_ACTOR)
    if by_patient:
        rows = rows.where(audit.c.patients.overlap(array("patients", Text)))
    if newest_first:
        rows = rows.where(audit.c.id < bindparam("cursor")).order_by(audit.c.id.desc())
    else:
        rows = rows.where(audit.c.id > bindparam("cursor")).order_by(audit.c.id)
    return Query(rows.limit(bindparam("limit", type_=Integer)))


def record(
    connection: Connection,
    actor: Actor,
    action: str,
    patients: Iterable[tuple[str, str]] = (),
    detail: str = "",
) -> None:
    """`patients` are (source, id) pairs."""
    _RECORD.run(connection, entries=f"[{_entry(actor, action, patients, detail)}]")


class Trail:
    """For requests on the event loop. Entries that arrive during a commit share the next."""

    def __init__(self, pool: Pool) -> None:
        self._pool, self._writing = pool, asyncio.Lock()
        self._waiting: list[str] = []
        self._commit: asyncio.Task[None]

    async def record(self, actor: Actor, action: str, patients: Iterable[tuple[str, str]]) -> None:
        """Returns once the entry is committed, so that nothing is shown without one."""
        self._waiting.append(_entry(actor, action, patients, ""))
        if len(self._waiting) == 1:
            self._commit = asyncio.create_task(self._write())
        await asyncio.shield(self._commit)

    async def _write(self) -> None:
        async with self._writing:
            entries, self._waiting = self._waiting, []
            await self._pool.rows(_RECORD, entries=f"[{','.join(entries)}]")


def _entry(actor: Actor, action: str, patients: Iterable[tuple[str, str]], detail: str) -> str:
    """As JSON that PostgreSQL takes, so that one entry cannot fail those that are sent with it."""
    names = sorted({storable(f"{source}/{patient}") for source, patient in patients})
    account = actor if isinstance(actor, str) else actor.subject
    values = (storable(str(actor)), storable(account), action, names, storable(detail))
    return msgspec.json.encode(dict(zip(_GIVEN, values, strict=True))).decode()


def read_audit(
    connection: Connection,
    cursor: int,
    actor: str | None,
    patients: Sequence[str] | None,
    limit: int,
    newest_first: bool = False,
) -> list[AuditEntry]:
    """The entries beyond `cursor`. `actor` is a name, an account or a person."""
    query = _reading(bool(actor), patients is not None, newest_first)
    rows = query.rows(connection, cursor=cursor, actor=actor, patients=patients, limit=limit)
    return list(map(AuditEntry._make, rows))


def check_actor(connection: Connection, actor: str) -> None:
    """So that a mistyped name does not read as someone who did nothing."""
    known = is_key(connection, actor.removeprefix("key:")) or _HAS_ACTED.value(
        connection, actor=actor
    )
    if not known:
        raise NotFoundError("No key, and nobody in the audit trail, has this name or account.")
