"""What the queries that read scores share: their columns, and the values made of them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import (
    ColumnElement,
    Text,
    and_,
    bindparam,
    cast,
    func,
    select,
)
from sqlalchemy.dialects.postgresql import array as array_of

from sepsi.risk.scored_hours import Legend, ScoredHour, ScoredHours
from sepsi.store.database import Connection
from sepsi.store.packing.scores import unpack
from sepsi.store.pool import Pool
from sepsi.store.query import Query
from sepsi.store.tables import layouts, scores, stays
from sepsi.views.scores import Problem, StayState

_legends: dict[int, Legend] = {}  # a key is a hash of the content, so this never goes stale

Row = Sequence[Any]


class StayHour(NamedTuple):
    """A stay with one of its stored hours."""

    pk: int
    source: str
    encounter: str
    patient: str
    ward: str
    bed: str
    name: str
    number: str
    state: StayState
    failed: bool
    admission_hour: int | None
    synced_hour: int
    synced_at: int | None
    last_vital: int | None
    age: float | None
    unread: bool
    scored: ScoredHour | None  # None for a stay that has no such hour

    @property
    def problems(self) -> list[Problem]:
        found: dict[Problem, bool] = {
            "unreadable_encounter": self.unread,
            "scoring_failed": self.failed,
            "no_vital_signs": self.last_vital is None and not self.failed and bool(self.patient),
            "unknown_age": self.age is None and bool(self.patient),
        }
        return [name for name, holds in found.items() if holds]

    def is_stale(self, before: float) -> bool:
        """Whether the stay is active and its last vital sign is that old."""
        return self.state == "active" and self.last_vital is not None and self.last_vital <= before


STAY: list[ColumnElement[Any]] = [
    *(stays.c["id" if name == "encounter" else name] for name in StayHour._fields[:-2]),
    (func.strpos(stays.c.body, '"unread":true') > 0).label("unread"),  # quicker than parsing it
]
IS_LATEST = and_(scores.c.stay == stays.c.pk, scores.c.hour == stays.c.scored_hour)
HOUR = [scores.c.hour, scores.c.layout, scores.c.format, scores.c.data]
_HOUR, _LEGEND, _FORMAT, _DATA = range(-len(HOUR), 0)


def of_patient(parameter: str) -> ColumnElement[bool]:
    """Also finds the stays of patients who were merged into this one."""
    return stays.c.patients.contains(array_of([cast(bindparam(parameter), Text)]))


def stay_hours(connection: Connection, rows: Sequence[Row]) -> list[StayHour]:
    """From rows that end with the columns of `STAY` and `HOUR`."""
    return _with_stays(rows, scored_hours(connection, rows))


async def polled_stay_hours(pool: Pool, rows: Sequence[Row]) -> list[StayHour]:
    if _new_legends(rows):
        return await pool.in_thread(stay_hours, rows)
    return _with_stays(rows, _unpacked(rows))


def scored_hours(connection: Connection, rows: Sequence[Row]) -> list[ScoredHour | None]:
    """From rows that end with the columns of `HOUR`, which may be NULL."""
    for key in _new_legends(rows):
        load_legend(connection, key)
    return _unpacked(rows)


def _new_legends(rows: Sequence[Row]) -> set[int]:
    return {row[_LEGEND] for row in rows} - {None, *_legends}


def _with_stays(rows: Sequence[Row], scored: list[ScoredHour | None]) -> list[StayHour]:
    own = slice(_HOUR - len(STAY), _HOUR)
    return [StayHour._make((*row[own], each)) for row, each in zip(rows, scored, strict=True)]


def _unpacked(rows: Sequence[Row]) -> list[ScoredHour | None]:
    by_legend = defaultdict(list)
    for row in rows:
        by_legend[row[_LEGEND]].append(row)
    by_legend.pop(None, None)
    hours = {key: iter(_table(_legends[key], some)) for key, some in by_legend.items()}
    return [None if row[_LEGEND] is None else next(hours[row[_LEGEND]]) for row in rows]


def scored_table(connection: Connection, legend: int, rows: Sequence[Row]) -> ScoredHours:
    """From rows of one legend that end with the columns of `HOUR`."""
    return _table(load_legend(connection, legend), rows)


def _table(legend: Legend, rows: Sequence[Row]) -> ScoredHours:
    hours, formats, data = ([row[at] for row in rows] for at in (_HOUR, _FORMAT, _DATA))
    return unpack(legend, hours, formats, data)


_LOAD_LEGEND = Query(select(layouts.c.body).where(layouts.c.id == bindparam("key")))


def load_legend(connection: Connection, key: int) -> Legend:
    if key not in _legends:
        _legends[key] = msgspec.json.decode(_LOAD_LEGEND.value(connection, key=key), type=Legend)
    return _legends[key]
