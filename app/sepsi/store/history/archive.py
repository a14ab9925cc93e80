"""What reports need of a stay whose measurements are purged.

It lies in tables of its own, so that neither a cycle nor the API ever meets such a stay. Moves,
events, labels and summaries stay where they are.
"""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Select,
    Table,
    any_,
    bindparam,
    delete,
    func,
    insert,
    select,
    true,
    update,
)
from sqlalchemy.dialects.postgresql import aggregate_order_by

from sepsi.clinical.record.measurements import HOUR
from sepsi.store.database import Connection
from sepsi.store.query import Query, array
from sepsi.store.tables import (
    alert_events,
    alerts,
    archived_alert_events,
    archived_alerts,
    archived_scores,
    archived_stays,
    moves,
    scores,
    sepsis_labels,
    stays,
    summaries,
)

# When a stay closed or, failing that, went dormant
CLOSED_AT = func.coalesce(stays.c.closed_at, stays.c.scored_hour.cast(BigInteger) * HOUR)

_CHOSEN = any_(array("stays", BigInteger))
_GROUP = archived_scores.primary_key.columns.keys()
_HOURLY = [column.name for column in archived_scores.c if not column.primary_key]


def _copy(table: Table, rows: Select[*tuple[Any, ...]]) -> Query:
    return Query(insert(table).from_select(rows.selected_columns.keys(), rows))


def _in_order(column: Column[Any]) -> Any:
    return func.array_agg(aggregate_order_by(column, scores.c.hour)).label(column.name)


_STAY = [stays.c[column.name] for column in archived_stays.c if column.name != "closed_at"]
_ARCHIVE = (
    _copy(
        archived_stays, select(*_STAY, CLOSED_AT.label("closed_at")).where(stays.c.pk == _CHOSEN)
    ),
    _copy(
        archived_scores,
        select(*scores.c[*_GROUP], *map(_in_order, scores.c[*_HOURLY]))
        .where(scores.c.stay == _CHOSEN)
        .group_by(*scores.c[*_GROUP]),
    ),
    _copy(archived_alerts, select(alerts).where(alerts.c.stay == _CHOSEN)),
    _copy(archived_alert_events, select(alert_events).join(alerts).where(alerts.c.stay == _CHOSEN)),
)
_EXPIRED = Query(
    select(*archived_stays.c["pk", "source", "patients"])
    .where(archived_stays.c.closed_at < bindparam("before"))
    .limit(bindparam("most", type_=BigInteger))
    .with_for_update(skip_locked=True)  # another source's cycle may be reviving one
)
_FORGET = [
    Query(delete(key.table).where(key == _CHOSEN))
    for key in (
        archived_stays.c.pk,
        archived_scores.c.stay,
        archived_alerts.c.stay,
        moves.c.stay,
        sepsis_labels.c.stay,
        summaries.c.stay,
    )
]


def archive(connection: Connection, keys: Sequence[int]) -> None:
    """Copy stays that are about to be deleted."""
    for query in _ARCHIVE if keys else ():
        query.run(connection, stays=list(keys))


def expired(connection: Connection, before: float, most: int) -> list[tuple[Any, ...]]:
    """The key, source and patients of archived stays that closed before a time."""
    return _EXPIRED.rows(connection, before=int(before), most=most)


def forget(connection: Connection, keys: Sequence[int]) -> None:
    for query in _FORGET if keys else ():
        query.run(connection, stays=list(keys))


_OLD, _NEW = bindparam("old", type_=BigInteger), bindparam("new", type_=BigInteger)
_REVIVED = Query(
    select(archived_stays.c.pk, stays.c.pk)
    .where(stays.c.pk == _CHOSEN, archived_stays.c.id == stays.c.id)
    .where(archived_stays.c.source == stays.c.source)
    .where(stays.c.patients.overlap(archived_stays.c.patients))
    .with_for_update(of=archived_stays)
)
_hours = func.unnest(*archived_scores.c[*_HOURLY]).table_valued(*_HOURLY).render_derived("hours")
_RESTORE = (
    _copy(
        scores,
        select(_NEW.label("stay"), *archived_scores.c["layout", "format"], _hours)
        .join_from(archived_scores, _hours, true())
        .where(archived_scores.c.stay == _OLD),
    ),
    Query(
        update(stays)
        .where(stays.c.pk == _NEW, archived_stays.c.pk == _OLD)
        .values(admission_hour=archived_stays.c.admission_hour)
    ),
    Query(update(archived_alerts).where(archived_alerts.c.stay == _OLD).values(stay=_NEW)),
)


def revive(connection: Connection, new_stays: Sequence[int]) -> None:
    """An Encounter that comes back takes over its history, so that reports count it once.

    Its old alerts remain in the archive, where they reach neither the feed nor a new episode.
    """
    for old, new in _REVIVED.rows(connection, stays=list(new_stays)) if new_stays else ():
        for query in _RESTORE:
            query.run(connection, old=old, new=new)
        forget(connection, [old])
