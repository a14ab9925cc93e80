"""What the board reads about whole wards."""

from typing import NamedTuple

from sqlalchemy import Text, bindparam, func, select

from sepsi.alerts.priority import HIGH, Severity
from sepsi.store.board import IS_OPEN
from sepsi.store.database import Connection
from sepsi.store.query import Query
from sepsi.store.tables import alerts, stays

FEWEST_FOR_A_MEDIAN = 5


class Call(NamedTuple):
    """A `high` alert that nobody has answered."""

    ward: str
    alert: int
    opened_at: int
    shock: bool
    escalated: bool


_OCCUPIED = Query(select(stays.c.ward).distinct().where(IS_OPEN, stays.c.ward != ""))
_KNOWN = Query(
    select(stays.c.ward)
    .where(func.lower(stays.c.ward) == func.lower(bindparam("ward", type_=Text)))
    .limit(1)
)
_CALLS = Query(
    select(
        stays.c.ward,
        *alerts.c["id", "opened_at"],
        alerts.c.severity == Severity.SHOCK.label,
        alerts.c.escalated,
    )
    .join_from(alerts, stays)
    .where(alerts.c.closed_at.is_(None), alerts.c.priority == HIGH, alerts.c.state == "open")
    .where(IS_OPEN, ~alerts.c.silent, ~alerts.c.comfort_care)
)
_MEDIANS = Query(
    select(stays.c.ward, func.percentile_cont(0.5).within_group(stays.c.risk))
    .where(stays.c.state == "active", stays.c.ward != "")
    .group_by(stays.c.ward)
    .having(func.count(stays.c.risk) >= FEWEST_FOR_A_MEDIAN)
)


def occupied_wards(connection: Connection) -> list[str]:
    return sorted(_OCCUPIED.column(connection), key=str.casefold)


def known_ward(connection: Connection, name: str) -> str | None:
    """As it is spelt, if it is the last ward of any stored stay."""
    return next(iter(_KNOWN.column(connection, ward=name)), None)


def calls(connection: Connection) -> list[Call]:
    return [Call._make(row) for row in _CALLS.rows(connection)]


def median_risks(connection: Connection) -> dict[str, float]:
    """Of each ward's adults, where there are enough of them."""
    return dict(_MEDIANS.rows(connection))
