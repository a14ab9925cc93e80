"""Stays under review and their labels. A finished review outlives its stay."""

from typing import NamedTuple

from sqlalchemy import (
    BigInteger,
    Text,
    bindparam,
    case,
    delete,
    exists,
    func,
    insert,
    select,
    union_all,
    update,
)
from sqlalchemy.dialects import postgresql
from sqlalchemy.dialects.postgresql import aggregate_order_by

from sepsi.alerts.priority import REVIEW
from sepsi.store.access.people import is_held_by, person_of
from sepsi.store.database import Connection
from sepsi.store.history.kept_stays import ANY_STAY
from sepsi.store.query import Query
from sepsi.store.tables import alerts, archived_stays, review_labels, reviews, stays


class Verdict(NamedTuple):
    sepsis: bool
    onset: int | None


class Review(NamedTuple):
    id: int
    stay: int  # live or archived; 0 once it is forgotten or withdrawn
    source: str
    patient: str
    number: str
    awaits_reviewer: bool


class Outcome(NamedTuple):
    id: int
    source: str
    encounter: str
    patient: str
    alerted: bool | None  # None: it was chosen, and not drawn
    sepsis: bool
    onset: int | None


_DRAW = bindparam("request", type_=Text)


def _sampling() -> Query:
    alerted = exists().where(
        alerts.c.stay == stays.c.pk,
        alerts.c.state != "retracted",
        alerts.c.severity.is_not(None),
        alerts.c.priority != REVIEW,
    )
    queued = exists().where(reviews.c.source == stays.c.source, reviews.c.encounter == stays.c.id)
    candidates = (
        select(stays.c.pk, stays.c.source, stays.c.id, stays.c.patient, alerted.label("alerted"))
        .where(stays.c.state == "discharged", stays.c.last_vital.is_not(None), ~queued)
        .cte("candidates")
    )
    shuffled = select(candidates).order_by(func.random())
    drawn = union_all(
        shuffled.where(candidates.c.alerted).limit(bindparam("with_alert", type_=BigInteger)),
        shuffled.where(~candidates.c.alerted).limit(bindparam("quiet", type_=BigInteger)),
    ).subquery("drawn")
    return Query(
        insert(reviews)
        .from_select(
            ["stay", "source", "encounter", "patient", "alerted", "draw"],
            select(drawn, _DRAW).order_by(func.random()),
        )
        .returning(reviews.c.source, reviews.c.patient, reviews.c.alerted)
    )


_labels = review_labels.c
_NAMED = reviews.c.id == bindparam("review")
_IS_OWN = is_held_by(_labels.reviewer, person_of(bindparam("reviewer", type_=Text)))
_UNLABELLED = reviews.c.sepsis.is_(None) & ~exists().where(_labels.review == reviews.c.id, _IS_OWN)
_SAMPLE = _sampling()
_DRAWN = Query(select(reviews.c.alerted).where(reviews.c.draw == _DRAW))
_LOCK = Query(select(reviews.c.id).where(_NAMED).with_for_update())
_archived = select(func.max(archived_stays.c.pk)).where(
    archived_stays.c.source == reviews.c.source,
    archived_stays.c.id == reviews.c.encounter,
    archived_stays.c.state != "cancelled",
)
_stay = func.coalesce(stays.c.pk, _archived.scalar_subquery(), 0)
_reviews = (
    select(
        reviews.c.id,
        _stay,
        reviews.c.source,
        reviews.c.patient,
        func.coalesce(stays.c.number, ""),
        _UNLABELLED,
    )
    .outerjoin_from(reviews, stays, (stays.c.pk == reviews.c.stay) & (stays.c.state != "cancelled"))
    .order_by(reviews.c.id)
)
_FIND = Query(_reviews.where(_NAMED))
_ids = _reviews.with_only_columns(reviews.c.id)
_WAITING = Query(_ids.where(_UNLABELLED, _stay != 0))
_WITHDRAWN = Query(_ids.where(reviews.c.sepsis.is_(None), _stay == 0))
_OWN = Query(
    select(*_labels[Verdict._fields]).where(_labels.review == bindparam("review"), _IS_OWN)
)
_VERDICT = {name: bindparam(name, type_=reviews.c[name].type) for name in Verdict._fields}
_ADD_LABEL = Query(
    insert(review_labels).values(
        review=bindparam("review"), reviewer=bindparam("reviewer"), **_VERDICT
    )
)
_kept = ANY_STAY.c
_SEND = Query(
    postgresql.insert(reviews)
    .from_select(
        ["stay", "source", "encounter", "patient"],
        select(
            case((~_kept.archived, _kept.pk)),
            *_kept["source", "id", "patient"],
        ).where(_kept.pk == bindparam("key")),
    )
    .on_conflict_do_nothing()
)
_OF_STAY = Query(
    select(*reviews.c["sepsis", "onset"]).where(
        reviews.c.source == bindparam("source"), reviews.c.encounter == bindparam("encounter")
    )
)
_LABELS = Query(
    select(*_labels[Verdict._fields])
    .where(_labels.review == bindparam("review"))
    .order_by(_labels.seq)
)
_FINISH = Query(update(reviews).where(_NAMED).values(_VERDICT))
_DELETE = Query(delete(reviews).where(_NAMED))
_finished = func.count(reviews.c.sepsis)
_COUNT = Query(select(func.count() - _finished, _finished))
_LABELLED_TWICE = Query(
    select(func.array_agg(aggregate_order_by(_labels.sepsis, _labels.seq)))
    .group_by(_labels.review)
    .having(func.count() >= 2)
)
_OUTCOMES = Query(
    select(*reviews.c[Outcome._fields])
    .where(
        reviews.c.sepsis.is_not(None),
        reviews.c.source == func.coalesce(bindparam("source", type_=Text), reviews.c.source),
    )
    .order_by(reviews.c.id)
)


def add_sample(
    connection: Connection, alerted: int, quiet: int, draw: str | None
) -> list[tuple[str, str, bool]]:
    """Queue discharged stays at random. Returns each one's source, patient and whether it alerted.

    They are numbered in a second random order, so that an id does not give away an alert.
    Hold the feed's lock.
    """
    return _SAMPLE.rows(connection, with_alert=alerted, quiet=quiet, request=draw)


def drawn_by(connection: Connection, draw: str | None) -> list[bool]:
    """Whether each of its stays alerted."""
    return _DRAWN.column(connection, request=draw)


def add_stay(connection: Connection, pk: int) -> None:
    """Queue a chosen stay, live or archived, unless it has a review. Hold the feed's lock."""
    _SEND.run(connection, key=pk)


def review_of(connection: Connection, source: str, encounter: str) -> Verdict | None:
    """Its `sepsis` is None until the review is finished."""
    row = _OF_STAY.row(connection, source=source, encounter=encounter)
    return Verdict._make(row) if row else None


def waiting_for(connection: Connection, reviewer: str) -> list[int]:
    return _WAITING.column(connection, reviewer=reviewer)


def without_stay(connection: Connection) -> list[int]:
    """Unfinished reviews whose stay was withdrawn or forgotten, which nobody can finish."""
    return _WITHDRAWN.column(connection)


def own_labels(connection: Connection, id: int, reviewer: str) -> list[Verdict]:
    return list(map(Verdict._make, _OWN.rows(connection, review=id, reviewer=reviewer)))


def find_review(connection: Connection, id: int, reviewer: str) -> Review | None:
    """Within a transaction, it stays locked against other reviewers."""
    _LOCK.run(connection, review=id)
    row = _FIND.row(connection, review=id, reviewer=reviewer)
    return Review._make(row) if row else None


def add_label(connection: Connection, id: int, reviewer: str, verdict: Verdict) -> list[Verdict]:
    """Returns all of the review's labels, oldest first."""
    _ADD_LABEL.run(connection, review=id, reviewer=reviewer, **verdict._asdict())
    return list(map(Verdict._make, _LABELS.rows(connection, review=id)))


def finish(connection: Connection, id: int, verdict: Verdict) -> None:
    _FINISH.run(connection, review=id, **verdict._asdict())


def delete_review(connection: Connection, id: int) -> None:
    _DELETE.run(connection, review=id)


def count_reviews(connection: Connection) -> tuple[int, int]:
    """How many are unfinished, and how many finished."""
    ((unfinished, finished),) = _COUNT.rows(connection)
    return unfinished, finished


def first_two_labels(connection: Connection) -> list[tuple[bool, bool]]:
    return [(labels[0], labels[1]) for labels in _LABELLED_TWICE.column(connection)]


def outcomes(connection: Connection, source: str | None) -> list[Outcome]:
    return list(map(Outcome._make, _OUTCOMES.rows(connection, source=source)))
