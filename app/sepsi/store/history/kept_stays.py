"""Whole stays, live or archived, with what is kept of their measurements."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from sqlalchemy import BigInteger, Text, any_, bindparam, literal, select, true, union_all

from sepsi.clinical.record.measurements import DECIMALS, HOUR, Flag, Measurements, key_of
from sepsi.clinical.signals import SIGNALS
from sepsi.clinical.stays.stay import BEFORE_ADMISSION, Stay
from sepsi.risk.scored_hours import ScoredHours
from sepsi.store.database import Connection
from sepsi.store.query import Query, array, by_column, unnest
from sepsi.store.record.measurements import load_measurements
from sepsi.store.stay_hours import HOUR as HOUR_COLUMNS
from sepsi.store.stay_hours import scored_table
from sepsi.store.tables import archived_scores, archived_stays, moves, scores, stays

_SHARED = [name for name in archived_stays.c.keys() if name in stays.c]  # noqa: SIM118
ANY_STAY = union_all(
    select(*stays.c[*_SHARED], literal(False).label("archived")),
    select(*archived_stays.c[*_SHARED], literal(True).label("archived")),
).subquery("any_stay")


class KeptStay(NamedTuple):
    pk: int
    source: str
    monitored_since: int  # the hour in which it was first seen
    archived: bool
    stay: Stay


_decode = msgspec.json.Decoder(Stay).decode
_KEPT = select(*ANY_STAY.c[*KeptStay._fields[:-1], "body"]).where(ANY_STAY.c.state != "cancelled")
_NAMED = Query(_KEPT.where(ANY_STAY.c.pk == any_(array("stays", BigInteger))))
_OF_PATIENTS = Query(
    _KEPT.where(ANY_STAY.c.source == bindparam("source"))
    .where(ANY_STAY.c.patients.overlap(array("patients", Text)))
    .order_by(ANY_STAY.c.patient, ANY_STAY.c.started_at)
)
_HOURS = Query(select(*HOUR_COLUMNS).where(scores.c.stay == bindparam("stay")))
_ARCHIVED_HOURS = Query(
    select(*archived_scores.c["hour", "layout", "format", "data"]).where(
        archived_scores.c.stay == bindparam("stay")
    )
)


_asked = unnest("asked", ordinality="number", stay=BigInteger, time=BigInteger)
_latest = (
    select(*moves.c["ward", "setting"])
    .where(moves.c.stay == _asked.c.stay, moves.c.started_at <= _asked.c.time)
    .order_by(moves.c.position.desc())
    .limit(1)
    .lateral("latest")
)
_PLACES = Query(select(_latest).outerjoin_from(_asked, _latest, true()).order_by(_asked.c.number))


def places_at(connection: Connection, asked: Sequence[tuple[int, int]]) -> list[tuple[str, str]]:
    """The ward and care setting of stays at given times. An unknown setting counts as a ward."""
    return [
        (ward or "", "ward" if setting in (None, "unknown") else setting)
        for ward, setting in _PLACES.rows(connection, **by_column(("stay", "time"), asked))
    ]


def kept_stays(connection: Connection, keys: Sequence[int]) -> list[KeptStay]:
    rows = _NAMED.rows(connection, stays=list(keys))
    return [KeptStay._make((*row[:-1], _decode(row[-1]))) for row in rows]


def with_siblings(
    connection: Connection, chosen: Sequence[KeptStay]
) -> tuple[list[KeptStay], Measurements]:
    """All the stays of the same patients, who are of one source, and their measurements."""
    source, patients = chosen[0].source, [each.stay.patient for each in chosen]
    rows = _OF_PATIENTS.rows(connection, source=source, patients=patients)
    found = [KeptStay._make((*row[:-1], _decode(row[-1]))) for row in rows]
    found += [each for each in chosen if not each.stay.patient]
    live = sorted((each.stay for each in found if not each.archived), key=lambda s: -s.start)
    since = {key_of(name): stay.start - BEFORE_ADMISSION for stay in live for name in stay.patients}
    parts = [load_measurements(connection, source, since)] if since else []
    for each in found:
        for table in kept_hours(connection, each) if each.archived else ():
            parts += _as_measurements(each.stay, table)
    return found, Measurements.join(parts)


def kept_hours(connection: Connection, kept: KeptStay) -> list[ScoredHours]:
    """A table for each legend under which the stay was scored."""
    if kept.archived:
        rows = [
            (hour, legend, format, data)
            for hours, legend, format, packed in _ARCHIVED_HOURS.rows(connection, stay=kept.pk)
            for hour, data in zip(hours, packed, strict=True)
        ]
    else:
        rows = _HOURS.rows(connection, stay=kept.pk)
    by_legend = defaultdict(list)
    for row in sorted(rows):
        by_legend[row[1]].append(row)
    return [scored_table(connection, legend, some) for legend, some in by_legend.items()]


def _as_measurements(stay: Stay, table: ScoredHours) -> Iterator[Measurements]:
    """Of each input, an archived stay keeps the last value in every hour, with its time."""
    ages = table.ages
    for column, (name, value) in enumerate(table.inputs.items()):
        known = np.flatnonzero(~np.isnan(value))
        if name not in SIGNALS or not len(known):
            continue
        age = np.rint(ages[name][known].astype(float) * HOUR).astype(np.int64)
        time, first = np.unique(table.hour[known] * HOUR - age, return_index=True)
        rows, kind = known[first], SIGNALS[name].kind
        yield Measurements.of(
            patient=key_of(stay.patient),
            encounter=key_of(stay.id),
            time=time - HOUR * (kind == "infusion"),  # a dose is kept once it has run for an hour
            span=HOUR * (kind != "level"),
            signal=SIGNALS[name].id,
            flags=table.flags[rows, column] & int(Flag.BOUND | Flag.UNKNOWN_DOSE),
            value=value[rows].astype(float).round(DECIMALS),
        )
