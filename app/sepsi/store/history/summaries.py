"""What the programme report needs of each discharged stay, so that it reads no hourly rows."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from sqlalchemy import BigInteger, Text, any_, bindparam, exists, func, select, update

from sepsi.clinical.infection.label import Definition
from sepsi.store.database import Connection
from sepsi.store.history.kept_stays import ANY_STAY
from sepsi.store.query import Query, Upsert, array
from sepsi.store.tables import reviews, sepsis_labels, stays, summaries, summary_legends


class Summary(msgspec.Struct, frozen=True, gc=False):
    """`reports/programme/summary.py` describes the bytes."""

    legend: int
    first_hour: int
    wards: str  # a JSON array
    runs: bytes
    risks: bytes


_SAVE = Upsert(summary_legends)
_COLUMNS = ("stay", *Summary.__struct_fields__, "outdated")
_LEGENDS = Query(select(summary_legends))
_OUTDATE = Query(
    update(summaries)
    .where(summaries.c.stay == any_(array("stays", BigInteger)), ~summaries.c.outdated)
    .values(outdated=True)
)
_AWAITING = Query(
    select(stays.c.pk)
    .where(stays.c.source == bindparam("source"), stays.c.state == "discharged")
    .where(~exists().where(summaries.c.stay == stays.c.pk, ~summaries.c.outdated))
    .order_by(stays.c.closed_at.desc())
    .limit(bindparam("most", type_=BigInteger))
)
_SAVE_SUMMARIES = Upsert(summaries, *_COLUMNS)


def save_summaries(
    connection: Connection, legends: dict[int, str], found: Iterable[tuple[int, Summary]]
) -> None:
    with connection.transaction():
        _SAVE.run(connection, legends.items())
        _SAVE_SUMMARIES.run(
            connection, ((pk, *msgspec.structs.astuple(summary), False) for pk, summary in found)
        )


def outdate_summaries(connection: Connection, keys: Sequence[int]) -> None:
    """They are served as they are until they have been worked out again."""
    _OUTDATE.run(connection, stays=list(keys))


def awaiting_summary(connection: Connection, source: str, most: int) -> list[int]:
    return _AWAITING.column(connection, source=source, most=most)


def load_legends(connection: Connection) -> dict[int, str]:
    return dict(_LEGENDS.rows(connection))


_stay = ANY_STAY.c
_SINCE, _UNTIL = bindparam("since", type_=BigInteger), bindparam("until", type_=BigInteger)
_DISCHARGED = Query(
    select(
        *_stay["pk", "source", "id", "patient", "ended_at", "age", "sex", "monitored_since"],
        sepsis_labels.c.body,
        *reviews.c["id", "alerted", "sepsis", "onset"],
        *summaries.c[Summary.__struct_fields__],
    )
    .select_from(ANY_STAY)
    .outerjoin(summaries, summaries.c.stay == _stay.pk)
    .outerjoin(
        sepsis_labels,
        (sepsis_labels.c.stay == _stay.pk)
        & (sepsis_labels.c.definition == bindparam("definition", type_=Text)),
    )
    .outerjoin(reviews, (reviews.c.source == _stay.source) & (reviews.c.encounter == _stay.id))
    .where(_stay.state == "discharged", _stay.ended_at >= _SINCE, _stay.ended_at < _UNTIL)
)
_UNDISCHARGED = Query(
    select(func.count()).where(_stay.state.in_(("active", "dormant")), _stay.started_at < _UNTIL)
)
_FIRST_WATCHED = Query(select(func.min(_stay.monitored_since)))


def discharged(
    connection: Connection, since: int, until: int, definition: Definition
) -> list[tuple[Any, ...]]:
    """Eight columns of the stay, its label, four of its review, and then its `Summary`."""
    rows = _DISCHARGED.rows(connection, since=since, until=until, definition=definition)
    return sorted(rows, key=lambda row: row[0])


def count_undischarged(connection: Connection, until: int) -> int:
    count: int = _UNDISCHARGED.value(connection, until=until)
    return count


def first_watched_hour(connection: Connection) -> int | None:
    hour: int | None = _FIRST_WATCHED.value(connection)
    return hour
