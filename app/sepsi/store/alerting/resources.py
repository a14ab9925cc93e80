"""What Flags and RiskAssessments are made from, and which scores a server already has."""

from collections.abc import Callable
from functools import cache
from typing import Literal, NamedTuple

from sqlalchemy import (
    BigInteger,
    Integer,
    LargeBinary,
    Text,
    any_,
    bindparam,
    cast,
    func,
    or_,
    select,
    true,
)
from sqlalchemy.dialects.postgresql import JSONB, insert

from sepsi.alerts.priority import shown
from sepsi.clinical.record.measurements import DAY
from sepsi.risk.scored_hours import ScoredHour
from sepsi.store.database import Connection
from sepsi.store.query import Query, array, replacing
from sepsi.store.stay_hours import (
    HOUR,
    IS_LATEST,
    STAY,
    StayHour,
    of_patient,
    stay_hours,
)
from sepsi.store.tables import alerts, scores, stays, written_risks


class FlaggedAlert(NamedTuple):
    id: int
    uid: str
    ended_at: int | None


class AssessedStay(NamedTuple):
    uid: str
    stay: StayHour
    latest: ScoredHour


@cache
def _matching_query(filters: tuple[str, ...]) -> Query:
    encounter, parts = (
        bindparam("encounter", type_=Text),
        cast(stays.c.body, JSONB).op("->")("parts"),
    )
    conditions = {
        "patient": of_patient("patient"),
        "encounter": or_(stays.c.id == encounter, parts.bool_op("?")(encounter)),
        "source": stays.c.source == bindparam("source"),
    }
    return Query(
        select(stays.c.pk, stays.c.source)
        .where(*(conditions[name] for name in filters))
        .order_by(stays.c.pk.desc())
    )


def matching_stays(
    connection: Connection, patient: str | None, encounter: str | None, source: str | None
) -> list[tuple[int, str]]:
    """Keys and sources, newest first. Merged patients and parts of a stay are found too."""
    named = {"patient": patient, "encounter": encounter, "source": source}
    given = {name: value for name, value in named.items() if value is not None}
    return _matching_query(tuple(given)).rows(connection, **given)


@cache
def _flagged_query(by: str) -> Query:
    ended_at = func.coalesce(alerts.c.closed_at, alerts.c.answered_at)
    return Query(
        select(alerts.c.id, cast(alerts.c.uid, Text), ended_at)
        .where(alerts.c[by] == any_(array("keys", alerts.c[by].type)), ~alerts.c.silent)
        .where(alerts.c.priority == any_(array("priorities", Text)))
        .order_by(alerts.c.id.desc())
    )


def flagged_alerts(
    connection: Connection, by: Literal["stay", "id", "uid"], keys: object, review: bool
) -> list[FlaggedAlert]:
    """Those with any of the keys, newest first."""
    rows = _flagged_query(by).rows(connection, keys=keys, priorities=shown(review))
    return list(map(FlaggedAlert._make, rows))


@cache
def _assessed_query(by: str) -> Query:
    return Query(
        select(cast(stays.c.uid, Text), *STAY, *HOUR)
        .where(IS_LATEST, stays.c[by] == any_(array("keys", stays.c[by].type)))
        .order_by(stays.c.pk.desc())
    )


def assessed_stays(
    connection: Connection, by: Literal["pk", "uid"], keys: object
) -> list[AssessedStay]:
    """The scored stays with any of the keys, newest first."""
    rows = _assessed_query(by).rows(connection, keys=keys)
    found = zip(rows, stay_hours(connection, rows), strict=True)
    return [AssessedStay(row[0], stay, stay.scored) for row, stay in found if stay.scored]


def _unwritten_query() -> Query:
    written, facts = (
        written_risks.c,
        func.concat_ws(" ", scores.c.hour, stays.c.patient, stays.c.state),
    )
    digest = func.sha256(scores.c.data.op("||")(func.convert_to(facts, "UTF8")))
    lately = func.coalesce(stays.c.closed_at > written.tried_at - DAY, true())
    return Query(
        select(stays.c.pk, digest)
        .select_from(stays.join(scores, IS_LATEST).outerjoin(written_risks))
        .where(
            stays.c.source == bindparam("source"),
            stays.c.ward == any_(array("wards", Text)),
            or_(stays.c.state == "active", written.stay.is_not(None) & lately),
            or_(written.tried_at.is_(None), written.tried_at <= bindparam("before")),
            written.digest.is_distinct_from(digest),
        )
        .order_by(written.tried_at.nulls_first(), stays.c.risk.desc().nulls_last())
        .limit(bindparam("limit", type_=Integer))
    )


_UNWRITTEN = _unwritten_query()
_WARDS = Query(select(stays.c.ward).distinct().where(stays.c.source == bindparam("source")))


def unwritten_risks(
    connection: Connection,
    source: str,
    is_silent: Callable[[str], bool],
    tried_before: float,
    limit: int,
) -> list[tuple[int, bytes]]:
    """Stays whose latest scores the server lacks, with the scores' digest, longest waiting first.

    A stay that is no longer active is only brought up to date, never written for the first time.
    """
    wards = [ward for ward in _WARDS.column(connection, source=source) if not is_silent(ward)]
    before = int(tried_before)
    return _UNWRITTEN.rows(connection, source=source, wards=wards, before=before, limit=limit)


_NOTE = Query(
    replacing(
        insert(written_risks).from_select(
            ["stay", "digest", "tried_at"],
            select(
                stays.c.pk,
                bindparam("digest", type_=LargeBinary),
                bindparam("now", type_=BigInteger),
            ).where(stays.c.pk == bindparam("stay")),
        ),
        written_risks.primary_key,
        ["digest", "tried_at"],
    )
)


def note_risk(connection: Connection, stay: int, digest: bytes | None, now: float) -> None:
    """Without a digest, the write failed and what the server holds is not known."""
    _NOTE.run(connection, stay=stay, digest=digest, now=int(now))
