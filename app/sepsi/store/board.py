"""What the ward board reads."""

import json
from collections.abc import Sequence
from math import inf, isnan
from typing import Any, Literal, NamedTuple, get_args

from sepsi.risk.scored_hours import ScoredHour
from sepsi.store.database import Connection
from sepsi.store.scores import STAY_HOUR, StayHour, scored_hours, stay_hours

Group = Literal["unanswered", "answered", "unscored", "children", "ranked", "dormant"]


class Change(NamedTuple):
    alert: int
    change: str
    at: int
    detail: dict[str, Any]


def grouped_stays(
    connection: Connection, ward: str | None, stale_before: float, overdue_before: float
) -> dict[Group, list[int]]:
    """Every open stay, the most urgent of each group first."""
    rows = connection.execute(
        """WITH called AS (
               SELECT stay, bool_or(state = 'open') AS unanswered,
                      bool_or(state = 'open' AND escalated) AS escalated
               FROM alerts WHERE closed_at IS NULL AND priority = 'high' AND state != 'dismissed'
               GROUP BY stay
           )
           SELECT s.pk, CASE
                   WHEN unanswered THEN 'unanswered'
                   WHEN NOT unanswered THEN 'answered'
                   WHEN s.state = 'dormant' THEN 'dormant'
                   WHEN s.failed OR s.status = 'withheld' OR s.last_vital <= %(stale)s
                        OR coalesce(s.synced_at, 0) < %(overdue)s THEN 'unscored'
                   WHEN child.data IS NOT NULL THEN 'children'
                   WHEN s.risk IS NULL THEN 'unscored'
                   ELSE 'ranked' END, child.hour, child.layout, child.data
           FROM stays AS s LEFT JOIN called ON called.stay = s.pk
           LEFT JOIN LATERAL (
               SELECT hour, layout, data FROM scores
               WHERE s.risk IS NULL AND stay = s.pk AND hour = s.scored_hour
               AND get_byte(data, length(data) - 1) = 1 LIMIT 1  -- a row's last byte: see Layout
           ) AS child ON true
           WHERE s.state IN ('active', 'dormant') AND s.ward = coalesce(%(ward)s, s.ward)
           ORDER BY escalated IS TRUE DESC, s.risk DESC NULLS FIRST, s.pk""",
        {"ward": ward, "stale": int(stale_before), "overdue": int(overdue_before)},
        binary=True,
    ).fetchall()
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


def wards(connection: Connection) -> list[str]:
    query = """SELECT DISTINCT ward FROM stays WHERE state IN ('active', 'dormant') AND ward != ''
               ORDER BY ward"""
    return [ward for (ward,) in connection.execute(query).fetchall()]


def stays_named(connection: Connection, encounter: str, source: str | None) -> list[int]:
    query = "SELECT pk FROM stays WHERE id = %s AND source = coalesce(%s, source)"
    return [pk for (pk,) in connection.execute(query, [encounter, source]).fetchall()]


def recent_hours(
    connection: Connection, stays: Sequence[int], hours: int
) -> dict[int, list[StayHour]]:
    """Each stay's last scored hours, oldest first; one row without scores if it has none."""
    rows = connection.execute(
        f"""SELECT {STAY_HOUR} FROM stays AS s LEFT JOIN LATERAL (
                SELECT hour, layout, data FROM scores WHERE stay = s.pk
                AND hour BETWEEN s.scored_hour - %s AND s.scored_hour ORDER BY hour
            ) AS r ON true
            WHERE s.pk = ANY(%b::int8[]) AND s.state != 'cancelled' ORDER BY r.hour""",
        [hours, list(stays)],
        binary=True,
    )
    found: dict[int, list[StayHour]] = {}
    for row in stay_hours(connection, rows.fetchall()):
        found.setdefault(row.pk, []).append(row)
    return found


def alert_changes(connection: Connection, alerts: Sequence[int]) -> list[Change]:
    rows = connection.execute(
        """SELECT alert, change, at, detail FROM alert_events
           WHERE alert = ANY(%b::int8[]) ORDER BY seq""",
        [list(alerts)],
    )
    return [Change(alert, change, at, json.loads(text)) for alert, change, at, text in rows]
