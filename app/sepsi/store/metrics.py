"""Counters and gauges kept in PostgreSQL, so that every worker and replica reports the same."""

from collections.abc import Mapping, Sequence

from sqlalchemy import bindparam, case, delete, exists, func, select, update
from sqlalchemy.dialects.postgresql import insert

from sepsi.store.alerting.bundles import IS_RUNNING
from sepsi.store.database import Connection
from sepsi.store.query import Query, replacing
from sepsi.store.tables import alerts, bundle_items, bundles, metrics, restore_mark, stays

# A sample's name and its labels, as (label, value) pairs.
Sample = tuple[str, tuple[tuple[str, str], ...]]

_RESTORE = "/restore"  # owns the row that notes the mark; no source can have this name
_new = insert(metrics).values(
    {name: bindparam(name) for name in ("name", "labels", "owner", "value")}
)
_ADD = Query(
    _new.on_conflict_do_update(
        metrics.primary_key, set_={"value": metrics.c.value + _new.excluded.value}
    )
)
_SET = Query(replacing(_new, metrics.primary_key, ["value"]))
_DELETE = Query(delete(metrics).where(metrics.c.owner == bindparam("owner")))
_MARK = Query(select(restore_mark.c.id))
_noted = metrics.alias("noted").c
_ZERO_IF_RESTORED = Query(
    update(metrics)
    .values(value=0)
    .where(metrics.c.owner == "")
    .where(exists().where(_noted.owner == _RESTORE, _noted.name != bindparam("mark")))
)
_SAMPLES = Query(
    select(metrics.c.name, metrics.c.labels, metrics.c.value).order_by(*metrics.primary_key)
)
_status = case(
    (stays.c.failed, "failed"),
    (stays.c.state == "dormant", "dormant"),
    (stays.c.last_vital <= bindparam("stale_before"), "stale"),
    else_=stays.c.status,
).label("shown_status")
_STAY_COUNTS = Query(
    select(stays.c.source, _status, func.count())
    .where(stays.c.closed_at.is_(None))
    .group_by(stays.c.source, _status)
)
_ALERT_COUNTS = Query(
    select(alerts.c.score, alerts.c.priority, func.count())
    .where(alerts.c.closed_at.is_(None))
    .group_by(alerts.c.score, alerts.c.priority)
)
_item = (stays.c.source, bundle_items.c.name, bundle_items.c.state)
_ITEM_COUNTS = Query(
    select(*_item, func.count())
    .select_from(
        bundle_items.join(bundles).join(alerts, alerts.c.id == bundles.c.alert).join(stays)
    )
    .where(~bundles.c.finished, IS_RUNNING)
    .group_by(*_item)
)


def observation(
    histogram: str, labels: tuple[tuple[str, str], ...], buckets: Sequence[float], value: float
) -> dict[Sample, float]:
    """What one value adds to a histogram's counters."""
    amounts: dict[Sample, float] = {
        (f"{histogram}_bucket", (*labels, ("le", str(float(edge))))): value <= edge
        for edge in buckets
    }
    amounts[f"{histogram}_bucket", (*labels, ("le", "+Inf"))] = 1
    return amounts | {(f"{histogram}_count", labels): 1, (f"{histogram}_sum", labels): value}


def add_to_counters(connection: Connection, amounts: Mapping[Sample, float]) -> None:
    _write(connection, amounts, "", _ADD)


def replace_gauges(connection: Connection, owner: str, values: Mapping[Sample, float]) -> None:
    """These become all the gauges of their owner, such as a source."""
    _DELETE.run(connection, owner=owner)
    _write(connection, values, owner, _SET)


def zero_counters_if_restored(connection: Connection) -> None:
    """Prometheus takes a counter that steps back to have gained all that it then holds."""
    with connection.transaction():
        mark = str(_MARK.value(connection))
        _ZERO_IF_RESTORED.run(connection, mark=mark)
        replace_gauges(connection, _RESTORE, {(mark, ()): 1})


def stored_samples(connection: Connection) -> list[tuple[str, dict[str, str], float]]:
    return [(name, dict(labels), value) for name, labels, value in _SAMPLES.rows(connection)]


def stay_counts(connection: Connection, stale_before: float) -> list[tuple[str, str, int]]:
    """Open stays by source and status."""
    return _STAY_COUNTS.rows(connection, stale_before=int(stale_before))


def open_alert_counts(connection: Connection) -> list[tuple[str, str, int]]:
    """By score and priority."""
    return _ALERT_COUNTS.rows(connection)


def bundle_item_counts(connection: Connection, now: float) -> dict[tuple[str, str, str], int]:
    """Of the running clocks, by source, item and state."""
    return {row[:3]: row[3] for row in _ITEM_COUNTS.rows(connection, now=int(now))}


def _write(
    connection: Connection, values: Mapping[Sample, float], owner: str, query: Query
) -> None:
    with connection.cursor() as cursor:
        cursor.executemany(
            query.sql,
            # Sorted, so that two writers lock shared rows in the same order.
            [
                {
                    "name": name,
                    "labels": list(map(list, labels)),
                    "owner": owner,
                    "value": float(value),
                }
                for (name, labels), value in sorted(values.items())
            ],
        )
