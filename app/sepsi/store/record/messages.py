"""The messages that a feed has sent: those to be read, those that were, and those refused."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    LargeBinary,
    Select,
    Text,
    any_,
    bindparam,
    cast,
    delete,
    exists,
    func,
    select,
    update,
)
from sqlalchemy.dialects.postgresql import ARRAY, insert

from sepsi.clinical.record.measurements import DAY
from sepsi.store.database import Connection
from sepsi.store.query import Query, array, by_column, unnest
from sepsi.store.record.sources import VERSION
from sepsi.store.tables import messages, pending_messages

_MOST_IN_THREADS = 5000  # some senders give all their messages one order number
_SOURCE, _NOW = bindparam("source", type_=Text), bindparam("now", type_=BigInteger)
_OWN, _IDS = messages.c.source == _SOURCE, array("ids", BigInteger)
_FIELDS = ("digest", "body", "subjects", "threads", "refusal")

Fields = tuple[bytes, bytes, Sequence[int], Sequence[int], str | None]  # as in _FIELDS


def _keys(column: Any) -> ColumnElement[Any]:
    """Lists of unequal length travel as text."""
    return cast(column, ARRAY(BigInteger))


def _as_text(row: Fields) -> tuple[object, ...]:
    return *row[:2], *(f"{{{','.join(map(str, keys))}}}" for keys in row[2:4]), row[4]


_new = unnest(
    "new",
    ordinality="position",
    digest=LargeBinary,
    body=LargeBinary,
    **dict.fromkeys(_FIELDS[2:], Text),
)
_kept = (
    insert(messages)
    .from_select(
        ["source", "received_at", "needed_at", *_FIELDS],
        select(
            *(_SOURCE, _NOW.label("received"), _NOW.label("needed"), _new.c.digest, _new.c.body),
            *(_keys(_new.c.subjects), _keys(_new.c.threads), _new.c.refusal),
        ).order_by(_new.c.position),
    )
    .on_conflict_do_nothing()
    .returning(messages.c.id, messages.c.refusal)
    .cte("kept")
)
_KEEP = Query(
    insert(pending_messages)
    .from_select(["source", "id"], select(_SOURCE, _kept.c.id).where(_kept.c.refusal.is_(None)))
    .add_cte(_kept)
)


def keep(connection: Connection, source: str, received: Sequence[Fields], now: int) -> int:
    """In one statement, and so one commit. Returns how many are new and to be read."""
    columns = by_column(_FIELDS, list(map(_as_text, received)))
    return _KEEP.run(connection, source=source, now=now, **columns).rowcount


_WAITING = pending_messages.c.source == _SOURCE
_NEXT = (
    select(pending_messages.c.id)
    .where(_WAITING)
    .order_by(pending_messages.c.id)
    .limit(bindparam("most"))
)
_PENDING = Query(
    select(*messages.c["id", "body", "received_at", "replayed"])
    .where(messages.c.id == any_(func.array(_NEXT.scalar_subquery())))
    .order_by(messages.c.id)
)
_NEWS = Query(select(exists().where(_WAITING), VERSION.scalar_subquery()))
_DONE = Query(delete(pending_messages).where(_WAITING, pending_messages.c.id == any_(_IDS)))
_DESCRIBES = Query(update(messages).where(messages.c.id == any_(_IDS)).values(describes=True))
_REFUSE = Query(
    update(messages).where(messages.c.id == any_(_IDS)).values(refusal=bindparam("why"))
)


class Pending(NamedTuple):
    number: int
    body: bytes
    received_at: int
    replayed: bool


def news(connection: Connection, source: str) -> tuple[bool, str | None]:
    """Whether messages wait, and the source's `version`."""
    waiting, version = _NEWS.rows(connection, source=source)[0]
    return waiting, version


def pending(connection: Connection, source: str, most: int) -> list[Pending]:
    """The oldest that wait."""
    return list(map(Pending._make, _PENDING.rows(connection, source=source, most=most)))


def mark_read(connection: Connection, source: str, ids: list[int], describing: list[int]) -> None:
    with connection.transaction():
        _DONE.run(connection, source=source, ids=ids)
        if describing:
            _DESCRIBES.run(connection, ids=describing)


def refuse(connection: Connection, source: str, number: int, why: str) -> None:
    with connection.transaction():
        _DONE.run(connection, source=source, ids=[number])
        _REFUSE.run(connection, ids=[number], why=why)


_ABOUT = messages.c.subjects.overlap(array("subjects", BigInteger))
_read: Select[Any] = select(messages.c.id, messages.c.body).where(
    _OWN,
    _ABOUT,
    messages.c.refusal.is_(None),
    ~exists().where(_WAITING, pending_messages.c.id == messages.c.id),
)
_READ = Query(_read)
_DESCRIBING = Query(_read.where(messages.c.describes))
_IN_THREADS = Query(_read.where(messages.c.threads.overlap(array("threads", BigInteger))))


@dataclass(frozen=True)
class StoredMessages:
    """Those that have been read, in order of arrival."""

    connection: Connection
    source: str

    def describing(self, subjects: Collection[int]) -> list[tuple[int, bytes]]:
        return self._rows(_DESCRIBING, subjects=list(subjects))

    def in_threads(
        self, subjects: Collection[int], threads: Collection[int]
    ) -> list[tuple[int, bytes]]:
        found = self._rows(_IN_THREADS, subjects=list(subjects), threads=list(threads))
        return found[-_MOST_IN_THREADS:]

    def about(self, subjects: Collection[int]) -> list[tuple[int, bytes]]:
        return self._rows(_READ, subjects=list(subjects))

    def _rows(self, query: Query, **keys: list[int]) -> list[tuple[int, bytes]]:
        # Not prepared: a plan that was made while the table was small would read all of it.
        parameters = {"source": self.source, **keys}
        return sorted(self.connection.execute(query.sql, parameters, binary=True, prepare=False))


_STILL_NEEDED = Query(
    update(messages)
    .where(_OWN, messages.c.describes, _ABOUT, messages.c.needed_at < _NOW - DAY // 2)
    .values(needed_at=_NOW)
)
_EXPIRED = Query(
    delete(messages).where(
        _OWN,
        messages.c.needed_at < bindparam("before"),
        ~exists().where(_WAITING, pending_messages.c.id == messages.c.id),
    )
)


def mark_needed(connection: Connection, source: str, subjects: list[int], now: int) -> None:
    """What describes a monitored patient's stay outlasts the retention, however long the stay."""
    _STILL_NEEDED.run(connection, source=source, subjects=subjects, now=now)


def purge_messages(connection: Connection, source: str, before: float) -> None:
    _EXPIRED.run(connection, source=source, before=int(before))


class Refused(NamedTuple):
    number: int
    source: str
    received_at: int
    reason: str


_IS_REFUSED, _ID = messages.c.refusal.is_not(None), messages.c.id == bindparam("number")
_REFUSED = Query(
    select(*messages.c["id", "source", "received_at", "refusal"])
    .where(_IS_REFUSED)
    .order_by(messages.c.id)
)
_BODY = Query(select(messages.c.body).where(_ID, _IS_REFUSED))
_FORGET = Query(delete(messages).where(_ID))
_HAS_TWIN = Query(select(exists().where(_OWN, messages.c.digest == bindparam("digest"), ~_ID)))
_RENEW = Query(
    update(messages)
    .where(_ID)
    .values(replayed=True)
    .values({name: bindparam(name) for name in ("digest", "refusal")})
    .values({name: array(name, BigInteger) for name in ("subjects", "threads")})
)
_QUEUE = Query(
    insert(pending_messages).values(source=_SOURCE, id=bindparam("number")).on_conflict_do_nothing()
)
_COUNTS = {
    state: Query(select(table.c.source, func.count()).where(*where).group_by(table.c.source))
    for state, table, *where in (("pending", pending_messages), ("refused", messages, _IS_REFUSED))
}


def refused(connection: Connection) -> list[Refused]:
    return list(map(Refused._make, _REFUSED.rows(connection)))


def refused_body(connection: Connection, number: int) -> bytes | None:
    body: bytes | None = _BODY.value(connection, number=number)
    return body


def renew(connection: Connection, source: str, number: int, received: Fields) -> None:
    """Judges a refused message anew. It keeps its place in the order, unless it was sent again."""
    digest, _, subjects, threads, refusal = received
    which = {"source": source, "number": number, "digest": digest}
    with connection.transaction():
        if _HAS_TWIN.value(connection, **which):
            _FORGET.run(connection, number=number)
            return
        keys = {"subjects": list(subjects), "threads": list(threads)}
        _RENEW.run(connection, refusal=refusal, **which, **keys)
        if refusal is None:
            _QUEUE.run(connection, **which)


def message_counts(connection: Connection) -> dict[tuple[str, str], int]:
    """Those that are pending and those that are refused, by source and state."""
    return {
        (source, state): count
        for state, query in _COUNTS.items()
        for source, count in query.rows(connection)
    }
