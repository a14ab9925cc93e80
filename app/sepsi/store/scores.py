"""Hourly scores: written by the cycle, read by the API."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import msgspec
import numpy as np
from sqlalchemy import (
    BigInteger,
    Boolean,
    ColumnElement,
    Integer,
    Text,
    and_,
    bindparam,
    case,
    delete,
    exists,
    func,
    or_,
    select,
    true,
    tuple_,
    update,
)
from sqlalchemy.dialects.postgresql import insert

from sepsi.alerts.priority import HIGH, REVIEW
from sepsi.clinical.arrays import Ints
from sepsi.clinical.record.measurements import key_of
from sepsi.clinical.status import STATUSES
from sepsi.risk.scored_hours import Legend, ScoredHour, ScoredHours
from sepsi.risk.scorer import Scorer
from sepsi.store.database import Connection
from sepsi.store.packing.scores import FORMAT, pack
from sepsi.store.pool import Pool
from sepsi.store.query import Query, Upsert, by_column, unnest
from sepsi.store.record.encounters import root_encounter
from sepsi.store.stay_hours import (
    HOUR,
    IS_LATEST,
    STAY,
    StayHour,
    of_patient,
    polled_stay_hours,
    scored_hours,
    scored_table,
    stay_hours,
)
from sepsi.store.tables import alerts, layouts, scores, stays
from sepsi.views.scores import StayState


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
    in_review: bool | None = None


_SAVE_LEGEND = Query(
    insert(layouts).values(id=bindparam("key"), body=bindparam("json")).on_conflict_do_nothing()
)


def save_legend(connection: Connection, scorer: Scorer, policy_version: str) -> int:
    """Returns a key to store this scorer's hours under.

    Any change of a definition or a trigger alters it, which has each latest hour scored again.
    """
    body = msgspec.json.encode(Legend.of(scorer.definitions.values())).decode()
    key = key_of(body + policy_version)
    _SAVE_LEGEND.run(connection, key=key, json=body)
    return key


_SAVE_SCORES = Upsert(scores)


def save_scores(connection: Connection, legend: int, stays: Ints, scored: ScoredHours) -> None:
    """`stays` has the `pk` of each hour's stay."""
    _SAVE_SCORES.query.run(
        connection,
        stay=stays,
        hour=scored.hour,
        layout=np.full(len(scored), legend),
        data=pack(scored),
        format=np.full(len(scored), FORMAT),
        child=scored.child.tolist(),
        status=[STATUSES[each] for each in scored.status.tolist()],
        risk=scored.risks,
    )


def _progress_query() -> Query:
    kinds: dict[str, Any] = {name: stays.c[name].type for name in Progress._fields}
    rows = unnest("given", **kinds)
    new, old = select(rows).cte("new"), stays.alias("old")
    outside = delete(scores).where(
        old.c.pk == new.c.pk,
        or_(old.c.admission_hour < new.c.admission_hour, old.c.scored_hour > new.c.scored_hour),
        scores.c.stay == new.c.pk,
        ~scores.c.hour.between(new.c.admission_hour, new.c.scored_hour),
    )
    return Query(
        update(stays)
        .where(stays.c.pk == new.c.pk)
        .values({name: new.c[name] for name in Progress._fields if name != "pk"})
        .values(layout=bindparam("legend"), rescore_from=None, corrected=False, failed=False)
        .add_cte(outside.cte("trimmed"))
    )


_SAVE_PROGRESS = _progress_query()


def save_progress(connection: Connection, legend: int, stays: Sequence[Progress]) -> None:
    """Also drops the hours that a changed start or end has put outside the stay."""
    _SAVE_PROGRESS.run(connection, legend=legend, **by_column(Progress._fields, stays))


@cache
def _latest_query(filters: tuple[str, ...]) -> Query:
    stale = and_(stays.c.state == "active", stays.c.last_vital <= bindparam("stale"))
    alerted = exists().where(
        alerts.c.stay == stays.c.pk, alerts.c.closed_at.is_(None), ~alerts.c.silent
    )
    conditions = {
        "state": stays.c.state == bindparam("state"),
        "source": stays.c.source == bindparam("source"),
        "ward": stays.c.ward == bindparam("ward"),
        "patient": of_patient("patient"),
        "status": case((stale, "stale"), else_=stays.c.status) == bindparam("status"),
        "min_risk": stays.c.risk >= bindparam("min_risk"),
        "alerting": alerted.where(alerts.c.priority == HIGH)
        == bindparam("alerting", type_=Boolean),
        "in_review": alerted.where(alerts.c.priority == REVIEW)
        == bindparam("in_review", type_=Boolean),
    }
    return Query(
        select(*STAY, *HOUR)
        .select_from(stays.outerjoin(scores, IS_LATEST))
        .where(stays.c.pk > bindparam("after"), *(conditions[name] for name in filters))
        .order_by(stays.c.pk)
        .limit(bindparam("limit", type_=Integer))
    )


def latest_scores(
    connection: Connection, selection: Selection, stale_before: float, after: int, limit: int
) -> list[StayHour]:
    """In the order in which the stays were first seen, which paging can rely on."""
    given = {name: value for name, value in vars(selection).items() if value is not None}
    rows = _latest_query(tuple(given)).rows(
        connection, **given, after=after, limit=limit, stale=int(stale_before)
    )
    return stay_hours(connection, rows)


def _history_query(match: ColumnElement[bool]) -> Query:
    position = tuple_(bindparam("hour", type_=Integer), bindparam("stay", type_=BigInteger))
    found = (
        select(*HOUR)
        .where(
            scores.c.stay == stays.c.pk,
            scores.c.hour.between(bindparam("first"), bindparam("last")),
            tuple_(scores.c.hour, scores.c.stay) < position,
        )
        .order_by(scores.c.hour.desc())
        .limit(bindparam("limit", type_=Integer))
        .lateral("found")
    )
    source = func.coalesce(bindparam("source", type_=Text), stays.c.source)
    return Query(
        select(*STAY, found)
        .select_from(stays.outerjoin(found, true()))
        .where(match, stays.c.state != "cancelled", stays.c.source == source)
        .order_by(found.c.hour.desc().nulls_last(), stays.c.pk.desc())
    )


_HISTORY = {
    "encounter": _history_query(stays.c.id == bindparam("name")),
    "patient": _history_query(of_patient("name")),
}


async def history(
    pool: Pool,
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
    if by == "encounter":
        name = await pool.in_thread(root_encounter, name, source)
    span = {"first": hours[0], "last": hours[1], "hour": before[0], "stay": before[1]}
    rows = await pool.rows(_HISTORY[by], name=name, source=source, limit=limit, **span)
    return await polled_stay_hours(pool, rows)


_LATEST_HOUR = Query(select(*HOUR).where(IS_LATEST, stays.c.pk == bindparam("stay")))


def latest_hour(connection: Connection, stay: int) -> ScoredHour | None:
    return next(iter(scored_hours(connection, _LATEST_HOUR.rows(connection, stay=stay))), None)


_PRESENT_HOURS = Query(
    select(*HOUR).where(
        IS_LATEST,
        stays.c.source == bindparam("source"),
        stays.c.state == "active",
        scores.c.layout == bindparam("legend"),
    )
)


def present_hours(connection: Connection, source: str, legend: int) -> ScoredHours:
    """The latest hour of every active stay that was scored under this legend."""
    rows = _PRESENT_HOURS.rows(connection, source=source, legend=legend)
    return scored_table(connection, legend, rows)
