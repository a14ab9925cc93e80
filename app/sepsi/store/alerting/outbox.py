"""What each target has yet to be told about alerts.

The feed is the outbox, since it is written in the alert's transaction and ordered by commit. A
target has a cursor into it, and a row in `deliveries` for each event that is on its way.
Times here are real, whatever the service's clock.
"""

from collections.abc import Container, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from sqlalchemy import (
    Boolean,
    Double,
    Text,
    bindparam,
    cast,
    delete,
    exists,
    func,
    literal,
    select,
    union_all,
    update,
)
from sqlalchemy.dialects.postgresql import insert

from sepsi.alerts.priority import HIGH, REVIEW
from sepsi.store import locks
from sepsi.store.database import Connection
from sepsi.store.query import Query, replacing, unnest
from sepsi.store.tables import alert_events, alerts, deliveries, stays, targets

_now, _target = bindparam("now", type_=Double), bindparam("target", type_=Text)
_newest = select(func.coalesce(func.max(alert_events.c.seq), 0)).correlate(None).scalar_subquery()
_review = targets.c.review & (alert_events.c.priority == REVIEW) & ~alert_events.c.silent
_is_wanted = (alert_events.c.priority == HIGH) | _review
_not_taken = (
    targets.join(alert_events, (alert_events.c.seq > targets.c.cursor) & _is_wanted)
    .join(alerts, alerts.c.id == alert_events.c.alert)
    .join(
        stays,
        (stays.c.pk == alerts.c.stay)
        & (stays.c.source == func.coalesce(targets.c.source, stays.c.source)),
    )
)

_new = unnest("new", name=Text, source=Text, review=Boolean)
_ENROL = Query(
    replacing(
        insert(targets).from_select(
            ["name", "source", "review", "cursor", "enrolled_at"],
            select(_new, _newest, _now).order_by(_new.c.name),
        ),
        targets.primary_key,
        ["enrolled_at", "review"],
    )
)
_FORGET = Query(delete(targets).where(targets.c.enrolled_at < bindparam("before")))

_taken = insert(deliveries).from_select(
    ["target", "event", "alert", "queued_at", "due_at"],
    select(targets.c.name, alert_events.c.seq, alert_events.c.alert, _now, literal(0))
    .select_from(_not_taken)
    .where(targets.c.name == _target),
)
_TAKE = Query(
    update(targets)
    .values(cursor=_newest)
    .where(targets.c.name == _target, targets.c.cursor < _newest)
    .add_cte(_taken.cte("taken"))
)

_due, _other = deliveries.c, deliveries.alias("other").c
_same_alert = exists().where(_other.target == _due.target, _other.alert == _due.alert)
_NEXT = Query(
    select(
        cast(_due.id, Text),
        *_due["event", "alert", "attempts", "queued_at"],
        _same_alert.where(_other.event > _due.event),
        exists().where(alerts.c.id == _due.alert, alerts.c.closed_at.is_not(None)),
    )
    .join_from(deliveries, targets)
    .where(_due.target == _target, _due.due_at <= _now, targets.c.paused_until <= _now)
    .where(~_same_alert.where(_other.event < _due.event))
    .order_by(_due.attempts, _due.event)
    .limit(1)
)
_FINISH = Query(delete(deliveries).where(_due.id == bindparam("delivery")))
_POSTPONE = Query(
    update(deliveries)
    .values(attempts=_due.attempts + 1, due_at=bindparam("until"))
    .where(_due.id == bindparam("delivery"))
)
_PAUSE = Query(
    update(targets).values(paused_until=bindparam("until")).where(targets.c.name == _target)
)

_asked = unnest("asked", name=Text)
_unsent = union_all(
    select(_due.target, alert_events.c.at).join_from(deliveries, alert_events),
    select(targets.c.name, alert_events.c.at).select_from(_not_taken),
).subquery()
_BACKLOG = Query(
    select(_asked.c.name, func.count(_unsent.c.at), func.min(_unsent.c.at))
    .outerjoin_from(_asked, _unsent, _unsent.c.target == _asked.c.name)
    .group_by(_asked.c.name)
)


class Delivery(NamedTuple):
    id: str
    event: int
    alert: int
    attempts: int
    queued_at: float
    followed: bool  # a later change to the same alert is waiting
    over: bool  # the alert's episode has ended


def enrol(
    connection: Connection,
    sources: dict[str, str | None],
    now: float,
    reviewing: Container[str] = (),
) -> None:
    """A new target starts at the feed's end. One with a source hears only of that source.

    Those that are `reviewing` hear of `review` alerts as well as `high` ones.
    """
    review = [name in reviewing for name in sources]
    _ENROL.run(
        connection, name=list(sources), source=list(sources.values()), review=review, now=now
    )


def forget_targets(connection: Connection, enrolled_before: float) -> None:
    _FORGET.run(connection, before=enrolled_before)


def turn_to_send(connection: Connection, target: str) -> AbstractContextManager[bool]:
    """False while another replica is sending to the target."""
    return locks.locked_if_free(connection, f"target/{target}")


def take_from_feed(connection: Connection, target: str, now: float) -> None:
    """One statement, so the cursor passes exactly the events that were taken."""
    _TAKE.run(connection, target=target, now=now)


def next_delivery(connection: Connection, target: str, now: float) -> Delivery | None:
    """The oldest change of some alert. What has failed least goes first."""
    row = _NEXT.row(connection, target=target, now=now)
    return Delivery._make(row) if row else None


def finish(connection: Connection, delivery: Delivery) -> None:
    _FINISH.run(connection, delivery=delivery.id)


def postpone(connection: Connection, delivery: Delivery, until: float) -> None:
    _POSTPONE.run(connection, delivery=delivery.id, until=until)


def pause(connection: Connection, target: str, until: float) -> None:
    _PAUSE.run(connection, target=target, until=until)


def backlog(connection: Connection, names: Sequence[str]) -> list[tuple[str, int, int | None]]:
    """Each target's unsent changes, and when the oldest was made, by the service's clock."""
    return _BACKLOG.rows(connection, name=list(names))
