"""What the ward board reads."""

from collections.abc import Sequence
from math import inf, isnan
from typing import Literal, get_args

from sqlalchemy import (
    BigInteger,
    Text,
    any_,
    bindparam,
    case,
    func,
    or_,
    select,
    true,
)
from sqlalchemy.dialects.postgresql import aggregate_order_by

from sepsi.alerts.priority import HIGH, Severity, shown
from sepsi.risk.scored_hours import ScoredHour
from sepsi.store.database import Connection
from sepsi.store.query import Query, array
from sepsi.store.record.encounters import root_encounter
from sepsi.store.stay_hours import HOUR, IS_LATEST, STAY, StayHour, scored_hours, stay_hours
from sepsi.store.tables import alerts, bundle_items, bundles, scores, stays

Group = Literal[
    "unanswered",
    "confirmed",
    "review",
    "answered",
    "comfort",
    "unscored",
    "children",
    "ranked",
    "dormant",
]


IS_OPEN = stays.c.state.in_(["active", "dormant"])


def _groups_query() -> Query:
    waiting = (alerts.c.state == "open") & ~alerts.c.comfort_care
    called = (
        select(
            alerts.c.stay,
            func.bool_or(waiting & (alerts.c.priority == HIGH)).label("unanswered"),
            func.bool_or(waiting).label("waiting"),
            func.bool_or(waiting & alerts.c.escalated).label("escalated"),
            func.bool_or(alerts.c.severity == Severity.SHOCK.label).label("shock"),
            func.bool_or(alerts.c.comfort_care).label("comfort_care"),
            func.bool_or(alerts.c.state == "confirmed").label("confirmed"),
        )
        .where(
            alerts.c.closed_at.is_(None),
            alerts.c.priority.in_(shown(review=True)),
            ~alerts.c.silent,
        )
        .where((alerts.c.state != "dismissed") | alerts.c.comfort_care)
        .group_by(alerts.c.stay)
        .cte("called")
    )
    late = (bundle_items.c.name == "antibiotics") & (bundle_items.c.state == "overdue")
    treated = (
        select(alerts.c.stay, func.bool_or(late & ~bundles.c.finished).label("late"))
        .select_from(bundles.join(alerts, alerts.c.id == bundles.c.alert).join(bundle_items))
        .where(bundles.c.started_at > bindparam("since"), bundles.c.confirmed_at.is_not(None))
        .where(bundles.c.stopped_at.is_(None), ~alerts.c.silent)
        .group_by(alerts.c.stay)
        .cte("treated")
    )
    # The limit keeps this a look-up for each stay without a risk, and not a join of all scores.
    child = (
        select(*HOUR).where(stays.c.risk.is_(None), IS_LATEST, scores.c.child).limit(1).lateral()
    )
    out_of_date = or_(
        stays.c.failed,
        stays.c.status == "withheld",
        stays.c.last_vital <= bindparam("stale"),
        func.coalesce(stays.c.synced_at, 0) < bindparam("overdue"),
    )
    group = case(
        (called.c.unanswered, "unanswered"),
        (stays.c.state == "dormant", "dormant"),
        (called.c.comfort_care, "comfort"),
        (called.c.waiting, "review"),
        (called.c.confirmed | treated.c.stay.is_not(None), "confirmed"),
        (called.c.stay.is_not(None), "answered"),
        (out_of_date, "unscored"),
        (child.c.hour.is_not(None), "children"),
        (stays.c.risk.is_(None), "unscored"),
        else_="ranked",
    )
    return Query(
        select(stays.c.pk, group, child)
        .select_from(
            stays.outerjoin(called, called.c.stay == stays.c.pk)
            .outerjoin(child, true())
            .outerjoin(treated, treated.c.stay == stays.c.pk)
        )
        .where(IS_OPEN, stays.c.ward == func.coalesce(bindparam("ward", type_=Text), stays.c.ward))
        .order_by(
            called.c.escalated.is_(true()).desc(),
            treated.c.late.is_(true()).desc(),
            called.c.shock.is_(true()).desc(),
            stays.c.risk.desc().nulls_first(),
            stays.c.pk,
        )
    )


_GROUPS = _groups_query()


def grouped_stays(
    connection: Connection,
    ward: str | None,
    stale_before: float,
    overdue_before: float,
    confirmed_since: float,
) -> dict[Group, list[int]]:
    """Every open stay, the most urgent of each group first."""
    rows = _GROUPS.rows(
        connection,
        ward=ward,
        stale=int(stale_before),
        overdue=int(overdue_before),
        since=int(confirmed_since),
    )
    groups: dict[Group, list[int]] = {name: [] for name in get_args(Group)}
    for row in rows:
        groups[row[1]].append(row[0])
    # A child has no risk to be sorted by.
    children = [row for row in rows if row[1] == "children"]
    points = map(_lead_points, scored_hours(connection, children))
    by_stay = dict(zip(groups["children"], points, strict=True))
    groups["children"].sort(key=lambda pk: -by_stay[pk])
    return groups


def _lead_points(scored: ScoredHour | None) -> float:
    """What could not be scored comes first."""
    points = scored.value(scored.lead) if scored and scored.lead else inf
    return inf if isnan(points) else points


_NAMED = Query(
    select(stays.c.pk).where(
        stays.c.id == bindparam("encounter"),
        stays.c.source == func.coalesce(bindparam("source", type_=Text), stays.c.source),
    )
)


def stays_named(connection: Connection, encounter: str, source: str | None) -> list[int]:
    root = root_encounter(connection, encounter, source)
    return _NAMED.column(connection, encounter=root, source=source)


def _recent_query() -> Query:
    last = stays.c.scored_hour
    found = (
        select(*HOUR)
        .where(scores.c.stay == stays.c.pk, scores.c.hour.between(last - bindparam("hours"), last))
        .order_by(scores.c.hour)
        .lateral("found")
    )
    return Query(
        select(*STAY, found)
        .select_from(stays.outerjoin(found, true()))
        .where(stays.c.pk == any_(array("stays", BigInteger)), stays.c.state != "cancelled")
        .order_by(found.c.hour)
    )


_RECENT = _recent_query()


def recent_hours(
    connection: Connection, stays: Sequence[int], hours: int
) -> dict[int, list[StayHour]]:
    """Each stay's last scored hours, oldest first; one row without scores if it has none."""
    found: dict[int, list[StayHour]] = {}
    for row in stay_hours(connection, _RECENT.rows(connection, stays=list(stays), hours=hours)):
        found.setdefault(row.pk, []).append(row)
    return found


_recent = (
    select(
        func.array_agg(aggregate_order_by(scores.c.hour, scores.c.hour)).label("hours"),
        func.array_agg(aggregate_order_by(scores.c.risk, scores.c.hour)).label("risks"),
    )
    .where(scores.c.stay == stays.c.pk, scores.c.hour >= bindparam("since"))
    .where(scores.c.risk.is_not(None))
    .lateral("recent")
)
_RISKS = Query(
    select(stays.c.pk, _recent)
    .join_from(stays, _recent, _recent.c.hours.is_not(None))
    .where(stays.c.pk == any_(array("stays", BigInteger)))
)


def risks_since(
    connection: Connection, stays: Sequence[int], hour: int
) -> dict[int, tuple[list[int], list[float]]]:
    """The hours and the lead model's risks, which need no unpacking."""
    rows = _RISKS.rows(connection, stays=list(stays), since=hour)
    return {pk: (hours, risks) for pk, hours, risks in rows}
