"""What was ordered, given, taken or done. Events last as long as their patient's history."""

from collections.abc import Iterable

import msgspec
from sqlalchemy import Text, any_, bindparam, delete, exists, select

from sepsi.clinical.record.facts import Event
from sepsi.store.database import Connection, storable
from sepsi.store.query import Query, Upsert, array
from sepsi.store.tables import events

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Event).decode

_OF_SOURCE = events.c.source == bindparam("source")
_SAVE = Upsert(events)
_WITHDRAW = Query(delete(events).where(_OF_SOURCE, events.c.id == any_(array("ids", Text))))
_LOAD = Query(
    select(events.c.body)
    .where(_OF_SOURCE, events.c.patient == any_(array("patients", Text)))
    .order_by(events.c.at, events.c.id)
)
_NAMED = Query(select(events.c.body).where(_OF_SOURCE, events.c.id == any_(array("ids", Text))))
_ANY = Query(
    select(
        exists().where(
            _OF_SOURCE,
            events.c.patient == any_(array("patients", Text)),
            events.c.kind == any_(array("kinds", Text)),
        )
    )
)
_IDS = Query(
    select(events.c.id)
    .where(_OF_SOURCE, events.c.patient == any_(array("patients", Text)))
    .where(events.c.at >= bindparam("since"))
    .order_by(events.c.at.desc())
)


def save_events(connection: Connection, source: str, given: Iterable[Event]) -> None:
    """Each replaces the one with its id, or deletes it if it is withdrawn."""
    latest = {event.id: event for event in given}.values()
    withdraw_events(connection, source, [e.id for e in latest if e.status == "withdrawn"])
    _SAVE.run(connection, (_row(source, e) for e in latest if e.status != "withdrawn"))


def withdraw_events(connection: Connection, source: str, ids: Iterable[str]) -> None:
    if ids := list(map(storable, ids)):
        _WITHDRAW.run(connection, source=source, ids=ids)


def load_events(connection: Connection, source: str, patients: Iterable[str]) -> list[Event]:
    """In order of time, with the undated last."""
    return list(map(_decode, _LOAD.column(connection, source=source, patients=list(patients))))


def events_named(connection: Connection, source: str, ids: Iterable[str]) -> list[Event]:
    return list(map(_decode, _NAMED.column(connection, source=source, ids=[*map(storable, ids)])))


def has_events(
    connection: Connection, source: str, patients: Iterable[str], kinds: list[str]
) -> bool:
    return bool(_ANY.value(connection, source=source, patients=list(patients), kinds=kinds))


def event_ids(
    connection: Connection, source: str, patients: Iterable[str], since: int
) -> list[str]:
    """The newest first."""
    return _IDS.column(connection, source=source, patients=list(patients), since=since)


def _row(source: str, event: Event) -> tuple[object, ...]:
    return (
        source,
        *map(storable, (event.id, event.patient, event.encounter, event.kind, event.name)),
        *(event.status, event.time, event.end),
        *(_number(event.amount), storable(event.unit)),
        *(_number(event.rate), storable(event.rate_unit)),
        _encode(event).decode(),
    )


def _number(value: float | None) -> float | None:
    """A list that is sent as an array must not mix integers with floats."""
    return None if value is None else float(value)
