"""Hourly scores: written by the cycle, read by the API."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from sepsi.clinical.record.measurements import key_of
from sepsi.risk.scored_hours import Legend, ScoredHour, ScoredHours
from sepsi.risk.scorer import Scorer
from sepsi.store.database import Connection, one, upsert
from sepsi.store.packing.scores import pack, unpack
from sepsi.views.scores import StayState

_legends: dict[int, Legend] = {}  # an id is a hash of the content, so this never goes stale

STAY_HOUR = """s.pk, s.source, s.id, s.patient, s.ward, s.bed, s.name, s.number, s.state, s.failed,
             s.admission_hour, s.synced_hour, s.synced_at, s.last_vital, r.hour, r.layout, r.data"""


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
    scored: ScoredHour | None  # None for a stay that has no such hour

    def is_stale(self, before: float) -> bool:
        """Whether the stay is active and its last vital sign is that old."""
        return self.state == "active" and self.last_vital is not None and self.last_vital <= before


class Progress(NamedTuple):
    """What scoring leaves on a stay."""

    pk: int
    state: StayState
    admission_hour: int
    scored_hour: int
    status: str
    risk: float | None
    last_vital: int | None
    window_day: int | None


@dataclass(frozen=True)
class Selection:
    """Which stays to list; None means any."""

    state: StayState = "active"
    source: str | None = None
    ward: str | None = None
    patient: str | None = None
    status: str | None = None
    min_risk: float | None = None
    alerting: bool | None = None


def save_legend(connection: Connection, scorer: Scorer) -> int:
    """Returns a key to store this scorer's hours under, which any change of a definition alters."""
    body = msgspec.json.encode(Legend.of(scorer.definitions.values())).decode()
    query = "INSERT INTO layouts VALUES (%s, %s) ON CONFLICT DO NOTHING"
    connection.execute(query, [key_of(body), body])
    return key_of(body)


def load_legend(connection: Connection, key: int) -> Legend:
    if key not in _legends:
        body = one(connection, "SELECT body FROM layouts WHERE id = %s", [key])
        _legends[key] = msgspec.json.decode(body, type=Legend)
    return _legends[key]


def save_scores(
    connection: Connection, legend: int, stays: Sequence[int], scored: ScoredHours
) -> None:
    """`stays` has the `pk` of each hour's stay."""
    upsert(
        connection,
        "scores",
        {"stay": "int8", "hour": "int4"},
        {"layout": "int8", "data": "bytea"},
        zip(stays, scored.hour.tolist(), [legend] * len(scored), pack(scored), strict=True),
    )


def save_progress(connection: Connection, legend: int, stays: Sequence[Progress]) -> None:
    """Also drops the hours that a changed start or end has put outside the stay."""
    connection.execute(
        """WITH new AS (
               SELECT * FROM unnest(%b::int8[], %b::text[], %b::int4[], %b::int4[], %b::text[],
                                    %b::float8[], %b::int8[], %b::int4[])
               AS new (pk, state, admission_hour, scored_hour, status, risk, last_vital, window_day)
           ), trimmed AS (
               DELETE FROM scores USING new JOIN stays AS old USING (pk)
               WHERE (old.admission_hour < new.admission_hour OR old.scored_hour > new.scored_hour)
               AND scores.stay = new.pk
               AND scores.hour NOT BETWEEN new.admission_hour AND new.scored_hour
           )
           UPDATE stays SET (state, admission_hour, scored_hour, status, risk, last_vital,
                             window_day, layout, rescore_from, corrected, failed) =
               (new.state, new.admission_hour, new.scored_hour, new.status, new.risk,
                new.last_vital, new.window_day, %s, NULL, false, false)
           FROM new WHERE stays.pk = new.pk""",
        [*map(list, zip(*stays, strict=True)), legend],
    )


def latest_scores(
    connection: Connection, selection: Selection, stale_before: float, after: int, limit: int
) -> list[StayHour]:
    """In the order in which the stays were first seen, which paging can rely on."""
    conditions = {
        "state": "s.state = %(state)s",
        "source": "s.source = %(source)s",
        "ward": "s.ward = %(ward)s",
        "patient": "s.patients @> ARRAY[%(patient)s]",
        "status": """%(status)s = CASE WHEN s.state = 'active' AND s.last_vital <= %(stale)s
                                  THEN 'stale' ELSE s.status END""",
        "min_risk": "s.risk >= %(min_risk)s",
        "alerting": """%(alerting)s = EXISTS (SELECT FROM alerts WHERE stay = s.pk
                                              AND closed_at IS NULL AND priority = 'high')""",
    }
    given = {name: value for name, value in vars(selection).items() if value is not None}
    rows = connection.execute(
        f"""SELECT {STAY_HOUR} FROM stays AS s
            LEFT JOIN scores AS r ON r.stay = s.pk AND r.hour = s.scored_hour
            WHERE s.pk > %(after)s AND {" AND ".join(conditions[name] for name in given)}
            ORDER BY s.pk LIMIT %(limit)s""",
        given | {"after": after, "limit": limit, "stale": int(stale_before)},
        binary=True,
    )
    return stay_hours(connection, rows.fetchall())


def history(
    connection: Connection,
    by: str,
    name: str,
    source: str | None,
    hours: tuple[int, int],
    before: tuple[int, int],
    limit: int,
) -> list[StayHour]:
    """The hours of an "encounter" or a "patient", newest first, before an (hour, stay) position.

    A stay with no such hour gives one row without scores. Every stay gives up to `limit` rows.
    """
    match = {"encounter": "s.id = %(name)s", "patient": "s.patients @> ARRAY[%(name)s]"}[by]
    rows = connection.execute(
        f"""SELECT {STAY_HOUR} FROM stays AS s LEFT JOIN LATERAL (
                SELECT hour, layout, data FROM scores WHERE stay = s.pk
                AND hour BETWEEN %(first)s AND %(last)s AND (hour, stay) < (%(hour)s, %(stay)s)
                ORDER BY hour DESC LIMIT %(limit)s
            ) AS r ON true
            WHERE {match} AND s.state != 'cancelled' AND s.source = coalesce(%(source)s, s.source)
            ORDER BY r.hour DESC NULLS LAST, s.pk DESC""",
        {"name": name, "source": source, "limit": limit}
        | {"first": hours[0], "last": hours[1], "hour": before[0], "stay": before[1]},
        binary=True,
    )
    return stay_hours(connection, rows.fetchall())


def latest_hour(connection: Connection, stay: int) -> ScoredHour | None:
    rows = connection.execute(
        """SELECT hour, scores.layout, data FROM stays
           JOIN scores ON stay = pk AND hour = scored_hour WHERE pk = %s""",
        [stay],
    )
    return next(iter(scored_hours(connection, rows.fetchall())), None)


def present_hours(connection: Connection, source: str, legend: int) -> ScoredHours:
    """The latest hour of every active stay that was scored under this legend."""
    rows = connection.execute(
        """SELECT hour, scores.layout, data FROM stays
           JOIN scores ON stay = pk AND hour = scored_hour
           WHERE source = %s AND state = 'active' AND scores.layout = %s""",
        [source, legend],
        binary=True,
    )
    return _table(connection, legend, rows.fetchall())


def stay_hours(connection: Connection, rows: Sequence[Sequence[Any]]) -> list[StayHour]:
    """From rows that end with the columns of `STAY_HOUR`."""
    own = slice(-3 - len(StayHour._fields) + 1, -3)
    scored = scored_hours(connection, rows)
    return [StayHour._make((*row[own], each)) for row, each in zip(rows, scored, strict=True)]


def scored_hours(connection: Connection, rows: Sequence[Sequence[Any]]) -> list[ScoredHour | None]:
    """From rows that end with an hour, its legend's key and its bytes, or with NULLs."""
    by_legend = defaultdict(list)
    for row in rows:
        by_legend[row[-2]].append(row)
    by_legend.pop(None, None)
    hours = {key: iter(_table(connection, key, some)) for key, some in by_legend.items()}
    return [None if row[-2] is None else next(hours[row[-2]]) for row in rows]


def _table(connection: Connection, legend: int, rows: Sequence[Sequence[Any]]) -> ScoredHours:
    hours, data = [row[-3] for row in rows], [row[-1] for row in rows]
    return unpack(load_legend(connection, legend), hours, data)
