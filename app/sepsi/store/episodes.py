"""The episodes behind the alerts, as a cycle reads and writes them. Hold the feed's lock."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from sqlalchemy import BigInteger, Double, Integer, bindparam, insert, select, update

from sepsi.alerts.priority import Priority
from sepsi.store.alerts import catch_up
from sepsi.store.database import Connection
from sepsi.store.query import Query, by_column, unnest
from sepsi.store.tables import alerts
from sepsi.views.alerts import Evidence


class Known(NamedTuple):
    """A stored alert, as far as following its episode needs."""

    id: int
    stay: int
    score: str
    first_hour: int
    last_hour: int
    baseline: float | None
    reference: float
    version: str | None
    threshold: float
    closed_at: int | None


class NewAlert(NamedTuple):
    stay: int
    ward: str
    score: str
    priority: Priority
    silent: bool
    first_hour: int
    last_hour: int
    baseline: float | None
    value: float
    threshold: float
    version: str | None
    evidence: Evidence


_wanted = unnest("wanted", stay=BigInteger, since=Integer)
_lately_resolved = (alerts.c.state == "resolved") & (alerts.c.last_hour >= _wanted.c.since)
_KNOWN = Query(
    select(*alerts.c[Known._fields])
    .join_from(_wanted, alerts, alerts.c.stay == _wanted.c.stay)
    .where(alerts.c.closed_at.is_(None) | _lately_resolved)
    .order_by(alerts.c.id)
)

_now = bindparam("now", type_=BigInteger)
_new = unnest(
    "new", ordinality="position", **{name: alerts.c[name].type for name in NewAlert._fields}
)
_INSERT = Query(
    insert(alerts)
    .from_select(
        [*NewAlert._fields, "reference", "raised_at", "opened_at"],
        select(
            *_new.c[NewAlert._fields],
            _new.c.value.label("reference"),
            _now.label("raised"),
            _now.label("opened"),
        ).order_by(_new.c.position),
    )
    .returning(alerts.c.id)
)

_longer = unnest("longer", alert=BigInteger, hour=Integer, announced=Double)
_EXTEND = Query(
    update(alerts)
    .values(last_hour=_longer.c.hour, reference=_longer.c.announced)
    .where(alerts.c.id == _longer.c.alert)
)


def known_alerts(connection: Connection, stays: Sequence[int], since: Sequence[int]) -> list[Known]:
    """Each stay's open alerts, and its resolved ones that held since the given hour."""
    return list(map(Known._make, _KNOWN.rows(connection, stay=list(stays), since=list(since))))


def insert_alerts(connection: Connection, new: Sequence[NewAlert], now: float) -> list[int]:
    if not new:
        return []
    rows = [(*alert[:-1], msgspec.json.encode(alert.evidence).decode()) for alert in new]
    catch_up(connection, "alerts_id_seq")
    return sorted(_INSERT.column(connection, now=int(now), **by_column(NewAlert._fields, rows)))


def extend_alerts(connection: Connection, longer: Sequence[tuple[int, int, float]]) -> None:
    """Set the last hour and the reference value of (id, hour, value) triples."""
    if longer:
        _EXTEND.run(connection, **by_column(_longer.c.keys(), longer))
