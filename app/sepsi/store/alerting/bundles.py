"""The care bundle's clocks and their items. They last as long as their alert, live or archived."""

import zlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import (
    BigInteger,
    Text,
    any_,
    bindparam,
    delete,
    exists,
    func,
    insert,
    literal,
    select,
    true,
    union,
    union_all,
    update,
)
from sqlalchemy.dialects import postgresql

from sepsi.alerts.bundle.clock import GRACE, RUNS_FOR, Bundle, Clock, Item, ItemName
from sepsi.alerts.priority import HIGH, Severity
from sepsi.clinical.record.measurements import HOUR
from sepsi.clinical.stays.stay import Stay
from sepsi.store.database import Connection
from sepsi.store.query import Query, Upsert, array, by_column, unnest
from sepsi.store.stay_hours import of_patient
from sepsi.store.tables import alerts, archived_alerts, bundle_items, bundles, stays

_POLLED_WHEN_OVERDUE = 3 * HOUR


class Mark(NamedTuple):
    at: int
    by: str
    reason: str


class Tracked(NamedTuple):
    """A clock, with its items as they were last worked out."""

    id: int
    alert: int
    stay: int  # live or archived
    bundle: Bundle
    marks: dict[ItemName, Mark]
    confirmed_at: int | None
    escalated_at: int | None
    read_at: int | None  # the patient's results and doses are known up to then
    weight: float | None
    silent: bool  # its alert is

    def version(self, item: ItemName) -> str:
        """Tells apart the clocks of an alert, and the marks that an item has had."""
        return f"{zlib.crc32(repr((self.id, self.marks.get(item))).encode()):010}"


_CLOCK = ("started_at", "cause", "stopped_at", "ending")
_ITEM = ("name", "state", "due_at", "done_at", "late", "ordered_at", "note")
_MARK = ("marked_at", "marked_by", "reason")
_KEPT = ("confirmed_at", "escalated_at", "read_at", "weight")
_now, _of_source = bindparam("now", type_=BigInteger), stays.c.source == bindparam("source")
_of_alerts, _of_stays = any_(array("alerts", BigInteger)), any_(array("stays", BigInteger))
_of_alert = bundles.c.alert == alerts.c.id
_with_stay = bundles.join(alerts, _of_alert).join(stays)
_is_episode = alerts.c.closed_at.is_(None) & alerts.c.severity.is_not(None)


def _loading(of: Any, *conditions: Any) -> Query:
    return Query(
        select(
            *(bundles.c.id, bundles.c.alert, of.c.stay, bundles.c.guideline),
            *(*bundles.c[_CLOCK], *bundles.c[_KEPT], of.c.silent, *bundle_items.c[_ITEM + _MARK]),
        )
        .select_from(bundles.join(of, of.c.id == bundles.c.alert).outerjoin(bundle_items))
        .where(*conditions)
        .order_by(bundles.c.id, bundle_items.c.position)
    )


def _tracked(rows: Iterable[tuple[Any, ...]]) -> list[Tracked]:
    found: dict[int, Tracked] = {}
    items: dict[int, list[Item]] = {}
    for id, alert, stay, guideline, *row in rows:
        clock, kept, item, mark = row[:4], row[4:9], row[9:16], row[16:]
        if id not in found:
            bundle = Bundle(Clock(*clock), guideline, items.setdefault(id, []))
            found[id] = Tracked(id, alert, stay, bundle, {}, *kept)
        if item[0]:
            items[id].append(Item(*item))
        if mark[0]:
            found[id].marks[item[0]] = Mark(*mark)
    return list(found.values())


_OF_ALERTS = _loading(alerts, alerts.c.id == _of_alerts)
_OF_STAYS = _loading(alerts, alerts.c.stay == _of_stays)
_HISTORY = _loading(
    union_all(
        *(select(*t.c["id", "stay", "silent"]) for t in (alerts, archived_alerts))
    ).subquery(),
    bundles.c.started_at >= bindparam("since"),
    bundles.c.started_at < bindparam("until"),
)


def bundles_of_alerts(connection: Connection, ids: Sequence[int]) -> list[Tracked]:
    """Oldest first, as in the other lists."""
    return _tracked(_OF_ALERTS.rows(connection, alerts=list(ids)))


def bundles_of_stays(connection: Connection, keys: Sequence[int]) -> list[Tracked]:
    return _tracked(_OF_STAYS.rows(connection, stays=list(keys)))


def bundle_history(connection: Connection, since: int, until: int) -> list[Tracked]:
    """Those that started in a period, of live and archived stays."""
    found = _tracked(_HISTORY.rows(connection, since=since, until=until))
    return [each for each in found if each.bundle.items]


# Starting and saving

# One that a discharge stopped goes on if the admission that follows takes up its alert.
_has_clock = exists().where(
    _of_alert, bundles.c.stopped_at.is_(None) | (bundles.c.ending == "discharged")
)
_START = Query(
    insert(bundles).from_select(
        ["alert", "started_at", "cause"],
        select(alerts.c.id, _now, literal("alert"))
        .where(alerts.c.stay == _of_stays, _is_episode, alerts.c.severity != Severity.REVIEW.label)
        .where(alerts.c.state != "dismissed", ~alerts.c.comfort_care, ~_has_clock),
    )
)
_CONFIRM = Query(
    insert(bundles).values(alert=bindparam("of"), started_at=_now, cause="confirmation")
)
_CHANGED = (*_CLOCK[2:], *_KEPT, "guideline", "finished")
_new = unnest(
    "new",
    ordinality=None,
    key=BigInteger,
    **{f"new_{name}": bundles.c[name].type for name in _CHANGED},
)
_SAVE = Query(
    update(bundles)
    .values({name: _new.c[f"new_{name}"] for name in _CHANGED})
    .where(bundles.c.id == _new.c.key)
)
_SAVE_ITEMS = Upsert(bundle_items, "bundle", "position", *_ITEM)
_MARK_ITEM = Query(
    update(bundle_items)
    .values(marked_at=bindparam("at"), marked_by=bindparam("by"), reason=bindparam("why"))
    .where(bundle_items.c.bundle == bindparam("of"), bundle_items.c.name == bindparam("item"))
)
_ESCALATE = Query(
    update(alerts).values(escalated=True, priority=HIGH).where(alerts.c.id == _of_alerts)
)
_FORGET = Query(
    delete(bundles).where(
        *(~exists().where(each.c.id == bundles.c.alert) for each in (alerts, archived_alerts))
    )
)


def start_clocks(connection: Connection, infected: Sequence[int], now: int) -> None:
    """For the `high` alerts of these stays, silent ones too."""
    if infected:
        _START.run(connection, stays=list(infected), now=now)


def start_on_confirmation(connection: Connection, alert: int, at: int) -> None:
    _CONFIRM.run(connection, of=alert, now=at)


def save_bundles(connection: Connection, changed: Sequence[tuple[Tracked, bool]]) -> None:
    """Each with whether it is finished, and need not be looked at again."""
    rows = [
        (
            *(each.id, each.bundle.clock.stop, each.bundle.clock.ending),
            *(getattr(each, name) for name in _KEPT),
            *(each.bundle.guideline, finished),
        )
        for each, finished in changed
    ]
    _SAVE.run(connection, **by_column(_new.c.keys(), rows))


def save_items(connection: Connection, changed: Sequence[Tracked]) -> None:
    rows = ((t.id, at, *item) for t in changed for at, item in enumerate(t.bundle.items))
    _SAVE_ITEMS.run(connection, rows)


def save_mark(connection: Connection, bundle: int, item: ItemName, mark: Mark | None) -> None:
    at, by, why = mark or (None, None, None)
    _MARK_ITEM.run(connection, of=bundle, item=item, at=at, by=by, why=why)


def mark_escalated(connection: Connection, ids: Sequence[int]) -> None:
    """A confirmed `review` alert becomes `high`, or no pager would hear of it."""
    _ESCALATE.run(connection, alerts=list(ids))


def forget_orphans(connection: Connection) -> None:
    _FORGET.run(connection)


# What needs attention


class AlertFacts(NamedTuple):
    id: int
    state: str
    answer: str | None
    answered_at: int | None
    closed_at: int | None
    silent: bool
    source: str
    encounter: str
    ward: str
    stay_state: str
    patients: list[str]


_FACTS = Query(
    select(*alerts.c[AlertFacts._fields[:6]], *stays.c["source", "id", "ward", "state", "patients"])
    .join_from(alerts, stays)
    .where(alerts.c.id == _of_alerts, alerts.c.severity.is_not(None))
)
_unfinished = select(bundles.c.alert).select_from(_with_stay).where(_of_source, ~bundles.c.finished)
_unclocked = (
    select(alerts.c.id)
    .join_from(alerts, stays)
    .where(_of_source, _is_episode, alerts.c.state == "confirmed")
    .where(~exists().where(_of_alert, bundles.c.stopped_at.is_(None)))
)
_of_patients = func.coalesce(stays.c.patients.overlap(array("patients", Text)), true())
_TO_TRACK = Query(union(_unfinished.where(_of_patients), _unclocked.where(_of_patients)))
_names = func.unnest(stays.c.patients)
_running = _unfinished.with_only_columns(_names).where(bundles.c.stopped_at.is_(None))
_TRACKED = Query(_running)
_WATCHED = Query(
    union(_running, select(_names).join_from(alerts, stays).where(_of_source, _is_episode))
)
_item, _read_at = bundle_items.c, func.coalesce(bundles.c.read_at, 0)
_grace_is_over = (bundles.c.confirmed_at + GRACE).between(_read_at + 1, _now)
_TO_READ = Query(
    _running.join(bundle_items, _item.bundle == bundles.c.id).where(
        _item.state.in_(["due", "overdue"]),
        _item.due_at > _now - _POLLED_WHEN_OVERDUE,
        (_read_at < bindparam("before", type_=BigInteger))
        | ((_item.due_at < _now) & (_read_at <= _item.due_at))
        | ((_item.name == "antibiotics") & (_item.state == "overdue") & _grace_is_over),
    )
)
# One look-up for each: an overlap with hundreds of names is planned as a scan of every stay.
_named = unnest("named", name=Text)
_of_named = stays.c.patients.contains(postgresql.array([_named.c.name]))
_BODIES = Query(
    select(stays.c.body).where(_of_source, _of_named, stays.c.state != "cancelled").distinct()
)


def alert_facts(connection: Connection, ids: Sequence[int]) -> list[AlertFacts]:
    """Of the policy's alerts among these."""
    return list(map(AlertFacts._make, _FACTS.rows(connection, alerts=list(ids))))


def stays_of(connection: Connection, source: str, patients: Iterable[str]) -> list[Stay]:
    bodies = _BODIES.column(connection, source=source, name=list(patients))
    return [msgspec.json.decode(body, type=Stay) for body in bodies]


def alerts_to_track(connection: Connection, source: str, patients: set[str] | None) -> list[int]:
    """Of some patients, or of all."""
    return sorted(_TO_TRACK.column(connection, source=source, patients=patients and list(patients)))


def tracked_patients(connection: Connection, source: str) -> set[str]:
    return set(_TRACKED.column(connection, source=source))


def watched_patients(connection: Connection, source: str) -> set[str]:
    """Those with a running clock or an episode."""
    return set(_WATCHED.column(connection, source=source))


def patients_to_read(connection: Connection, source: str, now: int, before: int) -> set[str]:
    """Those who wait for an item and were last read `before` a time, or before it fell due."""
    return set(_TO_READ.column(connection, source=source, now=now, before=before))


# What is served

_HEADING = ("source", "encounter", "patient", "ward", "bed")
IS_RUNNING = bundles.c.stopped_at.is_(None) & (bundles.c.started_at > _now - RUNS_FOR)
_RUNNING = Query(
    select(bundles.c.id, bundles.c.alert, *stays.c["source", "id", "patient", "ward", "bed"])
    .select_from(_with_stay)
    .where(~bundles.c.finished, IS_RUNNING, bundles.c.id > bindparam("after"))
    .where(
        *(func.coalesce(stays.c[n] == bindparam(n, type_=Text), true()) for n in ("ward", "source"))
    )
)
_CONFIRMED = _loading(
    alerts,
    alerts.c.stay.in_(select(stays.c.pk).where(_of_source, of_patient("patient"))),
    IS_RUNNING & bundles.c.confirmed_at.is_not(None) & ~alerts.c.silent,
)


def running_bundles(
    connection: Connection, now: int, after: int, ward: str | None, source: str | None
) -> list[tuple[Tracked, dict[str, str]]]:
    """Each with its stay's heading."""
    rows = _RUNNING.rows(connection, now=now, after=after, ward=ward, source=source)
    headings = {row[0]: dict(zip(_HEADING, row[2:], strict=True)) for row in rows}
    found = bundles_of_alerts(connection, [row[1] for row in rows])
    return [(each, headings[each.id]) for each in found if each.id in headings]


def confirmed_bundles(connection: Connection, source: str, patient: str, now: int) -> list[Tracked]:
    """The running clocks of a patient whose sepsis is confirmed, outside silent mode."""
    return _tracked(_CONFIRMED.rows(connection, source=source, patient=patient, now=now))
