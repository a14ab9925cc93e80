"""Measurements, packed into a row per patient, day and Encounter, and each stay's rolling window.

A window is the last few days' rows plus the values carried into them, so a cycle reads the same
amount on a stay's sixtieth day as on its fifth.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from sepsi.clinical.arrays import Bools, Ints, run_starts
from sepsi.clinical.key_set import KeySet
from sepsi.clinical.record.measurements import DAY, Measurements
from sepsi.clinical.stays.stay import TIME_BITS
from sepsi.store.database import Connection, upsert
from sepsi.store.packing.measurements import pack, pack_records, unpack, unpack_records

ALL_TIME = -(2**31) * DAY + 1

_Rows = list[tuple[Any, ...]]  # position, patient, day, Encounter, data, and perhaps records


def day_of(time: Any) -> Any:
    """Day d holds the hours 24d + 1 to 24d + 24."""
    return (time - 1) // DAY


def load_measurements(
    connection: Connection, source: str, since: Mapping[int, int]
) -> Measurements:
    """The measurements of patients, by their keys, each from a time of its own or a bit before."""
    rows = _day_rows(connection, source, since, "data, records")
    return replace(_unpacked(rows), record=unpack_records([row[5] for row in rows]))


def load_windows(
    connection: Connection,
    source: str,
    since: Mapping[int, int],
    carried: Sequence[tuple[int, int, int]],
) -> Callable[[], Measurements]:
    """As `load_measurements`, without record keys, and with what some stays' windows carry.

    `carried` gives each such stay's `pk`, and the keys of its patient and of its Encounter.
    What is returned needs no connection, so another thread can do the unpacking.
    """
    position = {patient: at for at, patient in enumerate(since, 1)}
    query = "SELECT stay, day, carried FROM windows WHERE stay = ANY(%b::int8[])"
    found = connection.execute(query, [[pk for pk, _, _ in carried]], binary=True).fetchall()
    keys = {pk: (patient, encounter) for pk, patient, encounter in carried}
    rows = [(position[keys[pk][0]], keys[pk][0], day, keys[pk][1], data) for pk, day, data in found]
    # In order of patient and time, which spares the timeline its sorting.
    rows = sorted(rows + _day_rows(connection, source, since, "data"), key=itemgetter(0))
    return partial(_unpacked, rows)


def update_measurements(
    connection: Connection,
    source: str,
    loaded: Measurements,
    kept: Bools,
    incoming: Measurements,
    touched: Measurements,
) -> None:
    """Replace what `load_measurements` gave with its `kept` part and the `incoming`.

    `touched` are all that this adds, removes or alters. Only the rows they lie in are written.
    """
    dirty = KeySet(_row_keys(touched))
    staying = loaded[kept & dirty.holds(_row_keys(loaded))]
    content = Measurements.join([staying, incoming[dirty.holds(_row_keys(incoming))]])
    written = save_measurements(connection, source, content)
    if len(emptied := touched[~np.isin(_row_keys(touched), written)]):
        connection.execute(
            """DELETE FROM measurements WHERE source = %s AND (patient, day, encounter) IN
               (SELECT * FROM unnest(%s::int8[], %s::int4[], %s::int8[]))""",
            [
                source,
                emptied.patient.tolist(),
                day_of(emptied.end).tolist(),
                emptied.encounter.tolist(),
            ],
        )


def save_measurements(connection: Connection, source: str, content: Measurements) -> Ints:
    """Make `content` the whole of the rows in which it lies, and return their keys."""
    day, row = day_of(content.end), _row_keys(content)
    # By row, then time, in one key. Stored values come sorted, which a stable sort exploits.
    runs = run_starts(row)
    rank = np.repeat(np.unique(row[runs], return_inverse=True)[1], np.diff(runs, append=len(row)))
    order = np.argsort((rank << TIME_BITS) + content.time, kind="stable")
    content, day, row = content[order], day[order], row[order]
    starts = run_starts(row)
    keys = (column[starts].tolist() for column in (content.patient, day, content.encounter))
    records = pack_records(content.record, starts)
    upsert(
        connection,
        "measurements",
        {"source": "text", "patient": "int8", "day": "int4", "encounter": "int8"},
        {"data": "bytea", "records": "bytea"},
        zip([source] * len(starts), *keys, pack(content, day, starts), records, strict=True),
    )
    return row[starts]


def save_carried(
    connection: Connection, stays: Mapping[int, int], day: Ints, owner: Ints, carried: Measurements
) -> None:
    """`stays` maps indexes of `day`, as used in `owner`, to the `pk` of the stays to be saved."""
    order = np.argsort(owner, kind="stable")
    owner, starts = owner[order], run_starts(owner[order])
    packed = dict(
        zip(owner[starts].tolist(), pack(carried[order], day[owner], starts), strict=True)
    )
    rows = ((pk, int(day[index]), packed.get(index, b"")) for index, pk in stays.items())
    upsert(connection, "windows", {"stay": "int8"}, {"day": "int4", "carried": "bytea"}, rows)


def _row_keys(measurements: Measurements) -> Ints:
    """One number for each measurement's row. The keys that it mixes are random."""
    keys: Ints = measurements.patient ^ (measurements.encounter >> 1) ^ day_of(measurements.end)
    return keys


def _unpacked(rows: _Rows) -> Measurements:
    return unpack([row[1:4] for row in rows], [row[4] for row in rows])


def _day_rows(connection: Connection, source: str, since: Mapping[int, int], columns: str) -> _Rows:
    return connection.execute(
        f"""SELECT position, wanted.patient, found.*
            FROM unnest(%b::int8[], %b::int4[]) WITH ORDINALITY AS wanted (patient, day, position),
            LATERAL (SELECT day, encounter, {columns} FROM measurements WHERE source = %s
                     AND patient = wanted.patient AND day >= wanted.day ORDER BY day) AS found""",
        [list(since), list(map(day_of, since.values())), source],
        binary=True,
    ).fetchall()
