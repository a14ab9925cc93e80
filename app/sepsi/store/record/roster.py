"""The stays being watched, their patients, and the records that describe them."""

from collections.abc import Iterable, Sequence

import msgspec
from sqlalchemy import (
    BigInteger,
    Boolean,
    Integer,
    Text,
    any_,
    bindparam,
    delete,
    func,
    literal,
    or_,
    select,
    union,
    update,
)
from sqlalchemy.dialects import postgresql

from sepsi.clinical.arrays import integers
from sepsi.clinical.record.facts import Place, Record
from sepsi.clinical.stays.stay import Stay
from sepsi.store.database import Connection, storable
from sepsi.store.history import archive
from sepsi.store.query import Query, Upsert, array, by_column, replacing, unnest
from sepsi.store.tables import moves, patients, records, stays
from sepsi.views.scores import StayState

_encode = msgspec.json.Encoder().encode
_decode_stay = msgspec.json.Decoder(Stay).decode
_decode_record = msgspec.json.Decoder(Record).decode

_SOURCE = bindparam("source", type_=Text)
_WATCHED = (
    stays.c.source == _SOURCE,
    or_(stays.c.closed_at.is_(None), stays.c.closed_at >= bindparam("closed_since")),
)
_WATCHED_PATIENTS = select(func.unnest(stays.c.patients)).where(*_WATCHED)


class MonitoredStay(msgspec.Struct, gc=False):
    """A stay and how far its scoring has come. Hours count from the epoch."""

    stay: Stay
    pk: int = 0
    state: StayState = "active"
    closed_at: int | None = None
    ward: str = ""
    bed: str = ""
    name: str = ""
    number: str = ""
    monitored_since: int = 0  # earlier hours are backfill
    synced_hour: int = 0  # of the last complete pull
    scored_hour: int | None = None
    layout: int | None = None
    rescore_from: int | None = None  # the earliest hour whose data changed since it was scored
    corrected: bool = False
    window_day: int | None = None  # measurements before this day are summed up in `windows`
    failed: bool = False  # its last scoring did

    def touch(self, hour: int, corrected: bool = False) -> None:
        self.rescore_from = hour if self.rescore_from is None else min(hour, self.rescore_from)
        self.corrected |= corrected


class Cursor(msgspec.Struct, gc=False):
    """How far one patient's measurements have been read."""

    patient: str
    pulled_from: int  # clinical time
    pulled_at: int  # by the server's clock
    reread_at: int  # when the next re-read is due


_LOAD_STAYS = Query(
    select(*stays.c["body", *MonitoredStay.__struct_fields__[1:]])
    .where(*_WATCHED)
    .order_by(stays.c.pk)
)


def load_stays(connection: Connection, source: str, closed_since: float) -> list[MonitoredStay]:
    rows = _LOAD_STAYS.rows(connection, source=source, closed_since=int(closed_since))
    return [MonitoredStay(_decode_stay(body), *rest) for body, *rest in rows]


_own = stays.alias("own")
_SIBLINGS = Query(
    select(stays.c.body)
    .where(_own.c.pk == bindparam("pk"), stays.c.source == _own.c.source)
    .where(stays.c.patients.contains(postgresql.array([_own.c.patient])))
    .where(stays.c.state != "cancelled")
    .order_by(stays.c.pk != _own.c.pk)
)
_OWN = Query(  # for a stay whose patient is not known
    select(stays.c.body).where(stays.c.pk == bindparam("pk"), stays.c.patient == "")
)


def stay_with_siblings(connection: Connection, pk: int) -> list[Stay]:
    """A stay, and then the same patient's others."""
    bodies = _SIBLINGS.column(connection, pk=pk) or _OWN.column(connection, pk=pk)
    return list(map(_decode_stay, bodies))


_SET_ONCE = ("source", "id", "monitored_since", "synced_hour")
_CHANGEABLE = (
    *("patient", "patients", "body", "state", "closed_at", "ward", "bed", "name", "number"),
    *("rescore_from", "corrected", "started_at", "ended_at", "age", "sex"),
)
_SAVE_STAY = Query(
    replacing(
        postgresql.insert(stays).values({key: bindparam(key) for key in _SET_ONCE + _CHANGEABLE}),
        [stays.c.source, stays.c.id],
        _CHANGEABLE,
    ).returning(stays.c.pk)
)


def save_stays(
    connection: Connection, source: str, monitored_stays: Sequence[MonitoredStay]
) -> None:
    """Write new and changed stays with their moves, and give the new ones their `pk`."""
    if not monitored_stays:
        return
    rows = [
        msgspec.structs.asdict(each)
        | {"source": source, "id": each.stay.id, "body": _encode(each.stay).decode()}
        | {"patient": each.stay.patient, "patients": list(each.stay.patients)}
        | {"started_at": each.stay.start, "ended_at": each.stay.end}
        | {"age": each.stay.age, "sex": each.stay.sex}
        for each in monitored_stays
    ]
    new = [each for each in monitored_stays if not each.pk]
    for monitored, pk in zip(monitored_stays, _SAVE_STAY.each(connection, rows), strict=True):
        monitored.pk = pk
    archive.revive(connection, [each.pk for each in new])
    _save_moves(connection, monitored_stays)


_DELETE_MOVES = Query(delete(moves).where(moves.c.stay == any_(array("stays", BigInteger))))
_SAVE_MOVES = Upsert(moves)


def _save_moves(connection: Connection, monitored_stays: Sequence[MonitoredStay]) -> None:
    _DELETE_MOVES.run(connection, stays=[each.pk for each in monitored_stays])
    rows = (
        (each.pk, at, move.start, move.end, storable(move.ward), storable(move.bed), move.setting)
        for each in monitored_stays
        for at, move in enumerate(each.stay.moves)
    )
    _SAVE_MOVES.run(connection, rows)


_touched = unnest("touched", pk=BigInteger, hour=Integer, corrected=Boolean)
_TOUCH = Query(
    update(stays)
    .where(stays.c.pk == _touched.c.pk)
    .values(rescore_from=_touched.c.hour, corrected=_touched.c.corrected)
)
_MARK_SYNCED = Query(
    update(stays)
    .where(stays.c.pk == any_(array("stays", BigInteger)), ~stays.c.failed)
    .values(synced_hour=bindparam("hour"), synced_at=bindparam("now"))
)
_MARK_FAILED = Query(update(stays).where(stays.c.pk == bindparam("stay")).values(failed=True))


def save_touches(connection: Connection, monitored_stays: Sequence[MonitoredStay]) -> None:
    rows = [(each.pk, each.rescore_from, each.corrected) for each in monitored_stays]
    _TOUCH.run(connection, **by_column(_touched.c.keys(), rows))


def mark_synced(
    connection: Connection, monitored_stays: Sequence[MonitoredStay], hour: int, now: float
) -> None:
    """These stays' data are complete up to now."""
    keys = integers(monitored.pk for monitored in monitored_stays)
    _MARK_SYNCED.run(connection, stays=keys, hour=hour, now=int(now))


def mark_failed(connection: Connection, monitored: MonitoredStay) -> None:
    _MARK_FAILED.run(connection, stay=monitored.pk)
    monitored.failed = True


_NAMES = array("ids", Text)
_records = select(records.c.body).where(records.c.source == _SOURCE)
_LOAD_RECORDS = Query(
    _records.where(records.c.patient.in_(union(_WATCHED_PATIENTS, select(literal("")))))
)
_RECORDS_OF = Query(_records.where(records.c.patient == any_(_NAMES)))
_SAVE_RECORDS = Upsert(records)
_gone = unnest("gone", kind=Text, id=Text)
_DELETE_RECORDS = Query(
    delete(records).where(
        records.c.source == _SOURCE, records.c.kind == _gone.c.kind, records.c.id == _gone.c.id
    )
)


def load_records(connection: Connection, source: str, closed_since: float) -> list[Record]:
    bodies = _LOAD_RECORDS.column(connection, source=source, closed_since=int(closed_since))
    return list(map(_decode_record, bodies))


def records_of(connection: Connection, source: str, names: Iterable[str]) -> list[Record]:
    """As `load_records`, for some patients. Both bring the records that are nobody's."""
    bodies = _RECORDS_OF.column(connection, source=source, ids=["", *names])
    return list(map(_decode_record, bodies))


def save_records(connection: Connection, source: str, owned: Iterable[tuple[Record, str]]) -> None:
    """Each record comes with the id of its patient; a place has none."""
    rows = (
        (source, type(r).__name__, r.id, "" if isinstance(r, Place) else owner, _encode(r).decode())
        for r, owner in owned
    )
    _SAVE_RECORDS.run(connection, rows)


def delete_records(connection: Connection, source: str, gone: Sequence[Record]) -> None:
    kinds, ids = [type(record).__name__ for record in gone], [record.id for record in gone]
    _DELETE_RECORDS.run(connection, source=source, kind=kinds, id=ids)


_cursors = select(*patients.c["id", *Cursor.__struct_fields__[1:]]).where(
    patients.c.source == _SOURCE
)
_OF_NAMED = (patients.c.source == _SOURCE, patients.c.id == any_(_NAMES))
_LOAD_CURSORS = Query(_cursors.where(patients.c.id.in_(_WATCHED_PATIENTS)))
_CURSORS_OF = Query(_cursors.where(patients.c.id == any_(_NAMES)))
_SAVE_CURSORS = Upsert(patients)
_ADVANCE_CURSORS = Query(update(patients).where(*_OF_NAMED).values(pulled_at=bindparam("at")))
_FORGET_CURSORS = Query(delete(patients).where(*_OF_NAMED))


def load_cursors(connection: Connection, source: str, closed_since: float) -> dict[str, Cursor]:
    rows = _LOAD_CURSORS.rows(connection, source=source, closed_since=int(closed_since))
    return {row[0]: Cursor(*row) for row in rows}


def cursors_of(connection: Connection, source: str, names: Iterable[str]) -> dict[str, Cursor]:
    rows = _CURSORS_OF.rows(connection, source=source, ids=list(names))
    return {row[0]: Cursor(*row) for row in rows}


def advance_cursors(connection: Connection, source: str, names: Iterable[str], at: int) -> None:
    _ADVANCE_CURSORS.run(connection, source=source, ids=list(names), at=at)


def save_cursors(connection: Connection, source: str, cursors: Iterable[Cursor]) -> None:
    _SAVE_CURSORS.run(connection, ((source, *msgspec.structs.astuple(each)) for each in cursors))


def forget_cursors(connection: Connection, source: str, names: Iterable[str]) -> None:
    """Makes the next pull read these patients from the start."""
    _FORGET_CURSORS.run(connection, source=source, ids=list(names))
