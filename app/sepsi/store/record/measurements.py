"""Measurements, packed into a row per patient, day and Encounter, and each stay's rolling window.

A window is the last few days' rows plus the values carried into them, so a cycle reads the same
amount on a stay's sixtieth day as on its fifth.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import BigInteger, Column, Integer, any_, bindparam, delete, select, true, tuple_

from sepsi.clinical.arrays import Bools, Ints, integers, run_starts
from sepsi.clinical.key_set import KeySet
from sepsi.clinical.record.measurements import DAY, Measurements
from sepsi.clinical.stays.stay import position_of
from sepsi.store.database import Connection
from sepsi.store.packing.measurements import (
    FORMAT,
    pack,
    pack_records,
    require_readable,
    unpack,
    unpack_records,
)
from sepsi.store.query import Query, Upsert, array, unnest
from sepsi.store.tables import measurements as days
from sepsi.store.tables import windows

ALL_TIME = -(2**31) * DAY + 1

_Rows = list[tuple[Any, ...]]  # position, patient, day, Encounter, format, data, perhaps records


def _days_query(*columns: Column[bytes]) -> Query:
    wanted = unnest("wanted", ordinality="position", patient=BigInteger, day=Integer)
    found = (
        select(days.c.day, days.c.encounter, days.c.format, *columns)
        .where(
            days.c.source == bindparam("source"),
            days.c.patient == wanted.c.patient,
            days.c.day >= wanted.c.day,
        )
        .order_by(days.c.day)
        .lateral("found")
    )
    return Query(
        select(wanted.c.position, wanted.c.patient, found).join_from(wanted, found, true())
    )


_DAYS = _days_query(days.c.data)
_DAYS_WITH_RECORDS = _days_query(days.c.data, days.c.records)
_COPIED = {"source": "text", "patient": "int8", "day": "int4", "encounter": "int8"}
_COPIED |= {"data": "bytea", "records": "bytea", "format": "int2"}
_COPY_DAYS = f"COPY {days.name} ({', '.join(_COPIED)}) FROM STDIN (FORMAT BINARY)"
_DELETE_DAYS = Query(
    delete(days).where(
        days.c.source == bindparam("source"),
        tuple_(days.c.patient, days.c.day, days.c.encounter).in_(
            select(unnest("old", patient=BigInteger, day=Integer, encounter=BigInteger))
        ),
    )
)
_CARRIED = Query(
    select(*windows.c["stay", "day", "format", "carried"]).where(
        windows.c.stay == any_(array("stays", BigInteger))
    )
)
_SAVE_CARRIED = Upsert(windows, "stay", "day", "carried", "format")


def day_of(time: Any) -> Any:
    """Day d holds the hours 24d + 1 to 24d + 24."""
    return (time - 1) // DAY


def load_measurements(
    connection: Connection, source: str, since: Mapping[int, int]
) -> Measurements:
    """The measurements of patients, by their keys, each from a time of its own or a bit before."""
    return load_packed(connection, source, since)()


def load_packed(
    connection: Connection, source: str, since: Mapping[int, int]
) -> Callable[[], Measurements]:
    """What is returned needs no connection, so another thread can do the unpacking."""
    rows = _day_rows(_DAYS_WITH_RECORDS, connection, source, since)
    require_readable(row[4] for row in rows)
    return lambda: replace(_unpacked(rows), record=unpack_records([row[6] for row in rows]))


def load_windows(
    connection: Connection,
    source: str,
    since: Mapping[int, int],
    carried: Sequence[tuple[int, int, int]],
) -> Callable[[], Measurements]:
    """As `load_packed`, without record keys, and with what some stays' windows carry.

    `carried` gives each such stay's `pk`, and the keys of its patient and of its Encounter.
    """
    position = {patient: at for at, patient in enumerate(since, 1)}
    keys = {pk: (patient, encounter) for pk, patient, encounter in carried}
    rows = [
        (position[keys[pk][0]], keys[pk][0], day, keys[pk][1], *packed)
        for pk, day, *packed in _CARRIED.rows(connection, stays=integers(keys))
    ]
    # In order of patient and time, which spares the timeline its sorting.
    rows = sorted(rows + _day_rows(_DAYS, connection, source, since), key=itemgetter(0))
    require_readable(row[4] for row in rows)
    return partial(_unpacked, rows)


class Revision(NamedTuple):
    """The stored rows that are to go, and the packed rows that take their place."""

    old: dict[str, Ints]  # their keys, by column
    new: _Rows


def revise(
    loaded: Measurements, kept: Bools, incoming: Measurements, touched: Measurements
) -> Revision:
    """Replace what `load_measurements` gave with its `kept` part and the `incoming`.

    `touched` are all that this adds, removes or alters. Only the rows they lie in are written.
    """
    keys = _row_keys(touched)
    runs = run_starts(keys)
    keys, firsts = np.unique(keys[runs], return_index=True)
    dirty, old = KeySet(keys), touched[runs[firsts]]
    staying = loaded[kept & dirty.holds(_row_keys(loaded))]
    content = Measurements.join([staying, incoming[dirty.holds(_row_keys(incoming))]])
    return Revision(
        {"patient": old.patient, "day": day_of(old.end), "encounter": old.encounter},
        _packed(content),
    )


def save_revision(connection: Connection, source: str, revision: Revision) -> None:
    """Within a transaction. For rows this long, deleting and copying is faster than an upsert."""
    _DELETE_DAYS.run(connection, source=source, **revision.old)
    _copy(connection, source, revision.new)


def insert_measurements(connection: Connection, source: str, content: Measurements) -> None:
    """None of the rows in which they lie may exist yet."""
    _copy(connection, source, _packed(content))


def _packed(content: Measurements) -> _Rows:
    day, row = day_of(content.end), _row_keys(content)
    # By row, then time, in one key. Stored values come sorted, which a stable sort exploits.
    runs = run_starts(row)
    rank = np.repeat(np.unique(row[runs], return_inverse=True)[1], np.diff(runs, append=len(row)))
    order = np.argsort(position_of(rank, content.time), kind="stable")
    content, day, row = content[order], day[order], row[order]
    starts = run_starts(row)
    keys = (column[starts].tolist() for column in (content.patient, day, content.encounter))
    values = pack(content, day, starts), pack_records(content.record, starts)
    return list(zip(*keys, *values, strict=True))


def _copy(connection: Connection, source: str, rows: _Rows) -> None:
    with connection.cursor() as cursor, cursor.copy(_COPY_DAYS) as copy:
        copy.set_types(list(_COPIED.values()))
        for each in rows:
            copy.write_row((source, *each, FORMAT))


def save_carried(
    connection: Connection, stays: Mapping[int, int], day: Ints, owner: Ints, carried: Measurements
) -> None:
    """`stays` maps indexes of `day`, as used in `owner`, to the `pk` of the stays to be saved."""
    order = np.argsort(owner, kind="stable")
    owner, starts = owner[order], run_starts(owner[order])
    packed = dict(
        zip(owner[starts].tolist(), pack(carried[order], day[owner], starts), strict=True)
    )
    rows = ((pk, int(day[index]), packed.get(index, b""), FORMAT) for index, pk in stays.items())
    _SAVE_CARRIED.run(connection, rows)


def _row_keys(measurements: Measurements) -> Ints:
    """One number for each measurement's row. The keys that it mixes are random."""
    keys: Ints = measurements.patient ^ (measurements.encounter >> 1) ^ day_of(measurements.end)
    return keys


def _unpacked(rows: _Rows) -> Measurements:
    patient, day, encounter = (integers(map(itemgetter(at), rows)) for at in (1, 2, 3))
    return unpack(patient, day, encounter, [row[5] for row in rows])


def _day_rows(query: Query, connection: Connection, source: str, since: Mapping[int, int]) -> _Rows:
    first_days = day_of(integers(since.values()))
    return query.rows(connection, source=source, patient=integers(since), day=first_days)
