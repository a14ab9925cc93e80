"""Measurements, packed into a row per patient, day and Encounter, and each stay's rolling window.

A window is the last few days' rows plus the values carried into them, so a cycle reads the same
amount on a stay's sixtieth day as on its fifth. The byte layout is part of the stored format.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepsi.clinical.arrays import Ints, run_starts
from sepsi.clinical.record.measurements import DAY, Measurements
from sepsi.clinical.stays.stay import TIME_BITS
from sepsi.store.database import Connection, upsert

EVERY_DAY = -(2**31)
# `end` is in seconds from the start of the row's day. The keys of the FHIR resources, which only
# merging needs, lie in a column of their own.
_PACKED = np.dtype(
    [("value", "<f8"), ("end", "<i4"), ("span", "<i4"), ("signal", "u1"), ("flags", "u1")]
)
_RECORD = np.dtype("<i8")

Rows = list[tuple[Any, ...]]  # position, patient, day, Encounter, data, and perhaps records


def day_of(time: Any) -> Any:
    """Day d holds the hours 24d + 1 to 24d + 24."""
    return (time - 1) // DAY


def load_days(connection: Connection, source: str, since: Mapping[int, int]) -> Measurements:
    """The measurements of patients, by their keys, each from its own first day on."""
    rows = _day_rows(connection, source, since, "data, records")
    return replace(unpack(rows), record=np.frombuffer(b"".join([row[5] for row in rows]), _RECORD))


def load_windows(
    connection: Connection,
    source: str,
    since: Mapping[int, int],
    carried: Sequence[tuple[int, int, int]],
) -> Rows:
    """As `load_days`, without record keys, and with the values carried into some stays' windows.

    `carried` gives each such stay's `pk`, and the keys of its patient and of its Encounter.
    """
    position = {patient: at for at, patient in enumerate(since, 1)}
    query = "SELECT stay, day, carried FROM windows WHERE stay = ANY(%b::int8[])"
    found = connection.execute(query, [[pk for pk, _, _ in carried]], binary=True).fetchall()
    keys = {pk: (patient, encounter) for pk, patient, encounter in carried}
    rows = [(position[keys[pk][0]], keys[pk][0], day, keys[pk][1], data) for pk, day, data in found]
    # In order of patient and time, which spares the timeline its sorting.
    return sorted(rows + _day_rows(connection, source, since, "data"), key=itemgetter(0))


def save_days(
    connection: Connection, source: str, touched: Measurements, content: Measurements
) -> None:
    """Make `content` the whole of the rows in which it, or anything `touched`, lies."""
    day, row = day_of(content.end), row_keys(content)
    # By row, then time, in one key. Stored values come sorted, which a stable sort exploits.
    runs = run_starts(row)
    rank = np.repeat(np.unique(row[runs], return_inverse=True)[1], np.diff(runs, append=len(row)))
    order = np.argsort((rank << TIME_BITS) + content.time, kind="stable")
    content, day, row = content[order], day[order], row[order]
    starts = run_starts(row)
    keys = (column[starts].tolist() for column in (content.patient, day, content.encounter))
    records = _split(content.record.astype(_RECORD), starts)
    upsert(
        connection,
        "measurements",
        {"source": "text", "patient": "int8", "day": "int4", "encounter": "int8"},
        {"data": "bytea", "records": "bytea"},
        zip([source] * len(starts), *keys, _pack(content, day, starts), records, strict=True),
    )
    if len(emptied := touched[~np.isin(row_keys(touched), row[starts])]):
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


def save_carried(
    connection: Connection, stays: Mapping[int, int], day: Ints, owner: Ints, carried: Measurements
) -> None:
    """`stays` maps indexes of `day`, as used in `owner`, to the `pk` of the stays to be saved."""
    order = np.argsort(owner, kind="stable")
    owner, starts = owner[order], run_starts(owner[order])
    packed = dict(
        zip(owner[starts].tolist(), _pack(carried[order], day[owner], starts), strict=True)
    )
    rows = ((pk, int(day[index]), packed.get(index, b"")) for index, pk in stays.items())
    upsert(connection, "windows", {"stay": "int8"}, {"day": "int4", "carried": "bytea"}, rows)


def row_keys(measurements: Measurements) -> Ints:
    """One number for each measurement's row. The keys that it mixes are random."""
    keys: Ints = measurements.patient ^ (measurements.encounter >> 1) ^ day_of(measurements.end)
    return keys


def unpack(rows: Rows) -> Measurements:
    packed = np.frombuffer(b"".join([row[4] for row in rows]), _PACKED)
    counts = np.array([len(row[4]) for row in rows], np.intp) // _PACKED.itemsize
    patient, day, encounter = np.array([row[1:4] for row in rows], np.int64).reshape(-1, 3).T
    ended = Measurements.of(
        patient=np.repeat(patient, counts),
        encounter=np.repeat(encounter, counts),
        time=np.repeat(day * DAY, counts) + packed["end"],
        **{name: packed[name].copy() for name in ("value", "span", "signal", "flags")},
    )
    return replace(ended, time=ended.time - ended.lasts) if ended.span.any() else ended


def _day_rows(connection: Connection, source: str, since: Mapping[int, int], columns: str) -> Rows:
    return connection.execute(
        f"""SELECT position, wanted.patient, found.*
            FROM unnest(%b::int8[], %b::int4[]) WITH ORDINALITY AS wanted (patient, day, position),
            LATERAL (SELECT day, encounter, {columns} FROM measurements WHERE source = %s
                     AND patient = wanted.patient AND day >= wanted.day ORDER BY day) AS found""",
        [list(since), list(since.values()), source],
        binary=True,
    ).fetchall()


def _pack(measurements: Measurements, day: Ints, starts: Ints) -> list[bytes]:
    packed = np.empty(len(measurements), _PACKED)
    for name in _PACKED.names or ():
        packed[name] = getattr(measurements, name) - (day * DAY if name == "end" else 0)
    return _split(packed, starts)


def _split(array: NDArray[Any], starts: Ints) -> list[bytes]:
    data, bounds = array.tobytes(), (np.append(starts, len(array)) * array.itemsize).tolist()
    return [data[start:end] for start, end in pairwise(bounds)]
