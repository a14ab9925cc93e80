"""What a cycle reads and writes of alerts, beside their states. Hold the feed's lock."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import BigInteger, ColumnElement, Integer, bindparam, insert, null, select, update

from sepsi.alerts.priority import INFO, Priority, SeverityLabel
from sepsi.clinical.arrays import integers
from sepsi.store.alerting.alerts import catch_up
from sepsi.store.database import Connection
from sepsi.store.query import Query, by_column, unnest
from sepsi.store.tables import alerts, stays
from sepsi.views.alerts import AlertState, Evidence


class ScoreAlert(NamedTuple):
    """A score's `info` alert, as far as following its crossing needs."""

    id: int
    stay: int
    score: str
    first_hour: int
    last_hour: int
    baseline: float | None
    reference: float
    version: str | None
    threshold: float
    state: AlertState
    closed_at: int | None


class PatientAlert(NamedTuple):
    """An alert of the policy's, as far as following its episode needs."""

    id: int
    stay: int
    episode: str  # JSON
    policy: str | None  # what judged it; None when its grounds cannot be judged again
    comfort_care: bool
    priority: Priority
    state: AlertState
    closed_at: int | None
    synced_at: int | None  # of its stay


class NewAlert(NamedTuple):
    evidence: Evidence
    stay: int
    ward: str
    score: str
    first_hour: int
    last_hour: int
    value: float
    threshold: float
    version: str | None
    baseline: float | None = None
    priority: Priority = INFO
    # The policy's alerts only
    silent: bool = False
    episode: str | None = None
    policy: str | None = None
    severity: SeverityLabel | None = None
    trigger: str | None = None
    triggers: str = ""
    grounds: str | None = None
    comfort_care: bool = False


class Extension(NamedTuple):
    id: int
    last_hour: int
    reference: float


class Course(NamedTuple):
    """How a patient's episode has gone on."""

    id: int
    last_hour: int
    episode: str
    severity: SeverityLabel
    comfort_care: bool


class Worsening(NamedTuple):
    id: int
    triggers: str
    grounds: str | None


_now = bindparam("now", type_=BigInteger)


def _find(*columns: ColumnElement[Any]) -> Any:
    wanted = unnest("wanted", stay=BigInteger, since=Integer)
    lately_resolved = (alerts.c.state == "resolved") & (alerts.c.last_hour >= wanted.c.since)
    return (
        select(*columns)
        .join_from(wanted, alerts, alerts.c.stay == wanted.c.stay)
        .where(alerts.c.closed_at.is_(None) | lately_resolved)
        .order_by(alerts.c.id)
    )


def _rows(names: Sequence[str], ordinality: str | None = None) -> Any:
    kinds: dict[str, Any] = {name: alerts.c[name].type for name in names}
    return unnest("new", ordinality=ordinality, **kinds).c


def _update(names: Sequence[str], **others: Any) -> Query:
    """Of the alerts whose ids come first in the rows."""
    new = _rows(names)
    values = {name: new[name] for name in names[1:]}
    return Query(update(alerts).values(values | others).where(alerts.c.id == new.id))


_SCORE_ALERTS = Query(_find(*alerts.c[ScoreAlert._fields]).where(alerts.c.episode.is_(None)))
_PATIENT_ALERTS = Query(
    _find(*alerts.c[PatientAlert._fields[:-1]], stays.c.synced_at)
    .join(stays, stays.c.pk == alerts.c.stay)
    .where(alerts.c.episode.is_not(None))
)
_new = _rows(NewAlert._fields, "position")
_INSERT = Query(
    insert(alerts)
    .from_select(
        [*NewAlert._fields, "reference", "raised_at", "opened_at"],
        select(
            *_new[NewAlert._fields],
            _new.value.label("reference"),
            _now.label("raised"),
            _now.label("opened"),
        ).order_by(_new.position),
    )
    .returning(alerts.c.id)
)
_RENEW = _update(
    ("id", *NewAlert._fields),
    raised_at=_now,
    opened_at=_now,
    **dict.fromkeys(("answer", "answered_by", "answered_at", "reason"), null()),
)
_UPDATES = {kind: _update(kind._fields) for kind in (Extension, Course, Worsening)}


def score_alerts(connection: Connection, since: dict[int, int]) -> list[ScoreAlert]:
    """Each stay's open alerts, and its resolved ones that held since the given hour."""
    rows = _SCORE_ALERTS.rows(connection, stay=integers(since), since=integers(since.values()))
    return list(map(ScoreAlert._make, rows))


def patient_alerts(connection: Connection, since: dict[int, int]) -> list[PatientAlert]:
    """Chosen like `score_alerts`."""
    rows = _PATIENT_ALERTS.rows(connection, stay=integers(since), since=integers(since.values()))
    return list(map(PatientAlert._make, rows))


def insert_alerts(connection: Connection, new: Sequence[NewAlert], now: float) -> list[int]:
    if not new:
        return []
    catch_up(connection, "alerts_id_seq")
    return sorted(_INSERT.column(connection, now=int(now), **_columns(new)))


def renew_alerts(connection: Connection, new: dict[int, NewAlert], now: float) -> None:
    """A `review` alert that becomes more is raised afresh, under its id and unanswered."""
    if new:
        _RENEW.run(connection, now=int(now), id=list(new), **_columns(list(new.values())))


def update_alerts(connection: Connection, rows: Sequence[Extension | Course | Worsening]) -> None:
    """The rows are all of one kind."""
    if rows:
        _UPDATES[type(rows[0])].run(connection, **by_column(rows[0]._fields, rows))


def _columns(new: Sequence[NewAlert]) -> dict[str, Any]:
    rows = [(msgspec.json.encode(alert.evidence).decode(), *alert[1:]) for alert in new]
    return by_column(NewAlert._fields, rows)
