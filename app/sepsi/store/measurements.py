"""Measurements, packed into one row per patient and day, and each stay's rolling window.

A window is the last few days' rows plus the values carried into them, so a cycle reads the same
amount on a stay's sixtieth day as on its fifth. The byte layout is part of the stored format.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from sepsi.clinical.arrays import Ints, run_starts
from sepsi.clinical.measurements import DAY, Measurements
from sepsi.store.database import Connection, upsert

EVERY_DAY = -(2**31)
_PACKED = np.dtype(
    [
        ("record", "<i8"),
        ("encounter", "<i8"),
        ("time", "<i8"),
        ("span", "<i4"),
        ("value", "<f8"),
        ("signal", "u1"),
        ("flags", "u1"),
    ]
)


def day_of(time: Any) -> Any:
    """Day d holds the hours 24d + 1 to 24d + 24."""
    return (time - 1) // DAY


def load_days(connection: Connection, source: str, since: Mapping[int, int]) -> Measurements:
    """The measurements of patients, by their keys, each from its own first day on."""
    rows = connection.execute(
        """SELECT wanted.patient, found.data
           FROM unnest(%b::int8[], %b::int4[]) AS wanted (patient, day),
           LATERAL (SELECT data FROM measurements WHERE source = %s AND patient = wanted.patient
                    AND day >= wanted.day ORDER BY day) AS found""",
        [list(since), list(since.values()), source],
        binary=True,
    ).fetchall()
    return _unpack(rows)


def save_days(
    connection: Connection, source: str, days: set[tuple[int, int]], content: Measurements
) -> None:
    """Make `content` the whole of these (patient, day) rows."""
    day = day_of(content.end)
    order = np.lexsort((content.time, day, content.patient))
    content, day = content[order], day[order]
    starts = run_starts(content.patient, day)
    filled = list(zip(content.patient[starts].tolist(), day[starts].tolist(), strict=True))
    upsert(
        connection,
        "measurements",
        {"source": "text", "patient": "int8", "day": "int4"},
        {"data": "bytea"},
        ((source, *key, data) for key, data in zip(filled, _pack(content, starts), strict=True)),
    )
    if emptied := days.difference(filled):
        connection.execute(
            """DELETE FROM measurements USING unnest(%s::int8[], %s::int4[]) AS gone (patient, day)
               WHERE source = %s AND measurements.patient = gone.patient
               AND measurements.day = gone.day""",
            [*map(list, zip(*emptied, strict=True)), source],
        )


def load_carried(connection: Connection, stays: Sequence[int]) -> Measurements:
    """The values carried into these stays' windows; `patient` is the position in `stays`."""
    rows = connection.execute(
        """SELECT position - 1, carried
           FROM unnest(%b::int8[]) WITH ORDINALITY AS w (stay, position)
           JOIN windows USING (stay) ORDER BY position""",
        [list(stays)],
        binary=True,
    ).fetchall()
    return _unpack(rows)


def save_carried(
    connection: Connection, stays: Mapping[int, int], owner: Ints, carried: Measurements
) -> None:
    """`stays` maps the indexes used in `owner` to the stays' keys; other values are left out."""
    order = np.argsort(owner, kind="stable")
    starts = run_starts(owner[order])
    packed = dict(zip(owner[order][starts].tolist(), _pack(carried[order], starts), strict=True))
    rows = ((pk, packed.get(index, b"")) for index, pk in stays.items())
    upsert(connection, "windows", {"stay": "int8"}, {"carried": "bytea"}, rows)


def _pack(measurements: Measurements, starts: Ints) -> list[bytes]:
    packed = np.empty(len(measurements), _PACKED)
    for name in _PACKED.names or ():
        packed[name] = getattr(measurements, name)
    data, bounds = packed.tobytes(), (np.append(starts, len(packed)) * _PACKED.itemsize).tolist()
    return [data[start:end] for start, end in pairwise(bounds)]


def _unpack(rows: list[tuple[Any, ...]]) -> Measurements:
    packed = np.frombuffer(b"".join([data for _, data in rows]), _PACKED)
    counts = np.array([len(data) for _, data in rows], np.intp) // _PACKED.itemsize
    return Measurements(
        patient=np.repeat(np.array([key for key, _ in rows], np.int64), counts),
        **{name: np.ascontiguousarray(packed[name]) for name in _PACKED.names or ()},
    )
