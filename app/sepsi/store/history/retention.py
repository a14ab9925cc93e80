"""Forgets what is past its retention, so that the database levels off."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

import msgspec
from sqlalchemy import (
    BigInteger,
    Double,
    Integer,
    ScalarSelect,
    Table,
    Text,
    any_,
    bindparam,
    delete,
    exists,
    func,
    or_,
    select,
    union_all,
    update,
)
from sqlalchemy.dialects import postgresql

from sepsi.clinical.record.measurements import DAY, HOUR, key_of
from sepsi.clinical.stays.stay import Stay
from sepsi.settings import Settings
from sepsi.store import tables
from sepsi.store.alerting.alerts import lock_feed
from sepsi.store.alerting.bundles import forget_orphans
from sepsi.store.database import Connection
from sepsi.store.history import archive
from sepsi.store.query import Query, array, unnest
from sepsi.store.record.measurements import day_of
from sepsi.store.record.messages import purge_messages
from sepsi.store.record.roster import forget_cursors
from sepsi.store.record.sources import (
    change_census,
    change_version,
    load_sources,
    try_to_exclude_cycles,
)
from sepsi.store.tables import archived_stays, audit, events, measurements, patients, records, stays

_STAYS_AT_A_TIME = 5000
_KEPT_BEFORE_A_STAY = 2 * DAY
_SOURCE = bindparam("source", type_=Text)


class Cutoffs(NamedTuple):
    """What closed before these times goes: from the live tables, and from the archive too."""

    live: float
    history: float


_OLD_AUDIT = Query(
    delete(audit).where(
        audit.c.at
        < func.now() - func.make_interval(0, 0, 0, 0, 0, 0, bindparam("age", type_=Double))
    )
)


def purge_expired(
    connection: Connection, source: str, configured: Collection[str], settings: Settings, now: float
) -> None:
    """A cycle's last step, within a transaction."""
    cutoffs = Cutoffs(now - settings.retention_days * DAY, now - settings.history_days * DAY)
    purge_stays(connection, source, cutoffs)
    purge_removed_sources(connection, configured, cutoffs)
    _purge_archive(connection, cutoffs.history)
    purge_messages(connection, source, cutoffs.live)
    forget_orphans(connection)
    _OLD_AUDIT.run(connection, age=settings.audit_retention_days * DAY)


_CLOSE_ALL = Query(update(stays).where(stays.c.source == _SOURCE).values(closed_at=bindparam("at")))
_HAS_STAYS = Query(select(exists().where(stays.c.source == _SOURCE)))
_FORGET_SOURCE = [
    Query(delete(column.table).where(column == _SOURCE))
    for column in (
        *(records.c.source, patients.c.source, measurements.c.source, tables.census.c.source),
        *(tables.messages.c.source, tables.pending_messages.c.source),
        *(tables.result_ids.c.source, tables.metrics.c.owner, tables.sources.c.name),
    )
]


def purge_removed_sources(
    connection: Connection, configured: Collection[str], cutoffs: Cutoffs
) -> None:
    """Another replica may pull a source that we do not know, so it goes only once long unpulled."""
    for source, state in load_sources(connection).items():
        last_pull = state.attempted_at or state.listed_at or 0
        if source in configured or not try_to_exclude_cycles(connection, source):
            continue
        if last_pull < cutoffs.live:
            _CLOSE_ALL.run(connection, source=source, at=last_pull)
        purge_stays(connection, source, cutoffs)
        if last_pull < cutoffs.live and not _HAS_STAYS.value(connection, source=source):
            for query in _FORGET_SOURCE:
                query.run(connection, source=source)


_other, _HOUR = stays.alias("other"), bindparam("hour", type_=Integer)
_PURGEABLE = (
    select(*stays.c["pk", "body", "state"], archive.CLOSED_AT)
    .where(stays.c.source == _SOURCE)
    .where(~exists().where(tables.reviews.c.stay == stays.c.pk, tables.reviews.c.sepsis.is_(None)))
)
# A dormant stay lasts as long as its patient's others, or the census would bring it back.
_PAST_RETENTION = Query(
    union_all(
        _PURGEABLE.where(stays.c.closed_at < bindparam("before")),
        _PURGEABLE.where(stays.c.state == "dormant", stays.c.scored_hour < _HOUR).where(
            ~exists().where(
                _other.c.source == stays.c.source,
                _other.c.patients.overlap(stays.c.patients),
                or_(_other.c.state != "dormant", _other.c.scored_hour >= _HOUR),
            )
        ),
    ).limit(_STAYS_AT_A_TIME)
)
_DELETE_STAYS = [
    Query(delete(key.table).where(key == any_(array("stays", BigInteger))))
    for key in (stays.c.pk, tables.scores.c.stay, tables.windows.c.stay)
]


def purge_stays(connection: Connection, source: str, cutoffs: Cutoffs) -> int:
    """Archive or forget stays that closed or went dormant long ago, and delete all that only they
    needed. Returns how many."""
    lock_feed(connection)
    before = int(cutoffs.live)
    rows = _PAST_RETENTION.rows(connection, source=source, before=before, hour=before // HOUR)
    if not rows:
        return 0
    change_version(connection, source)
    closed_at = {pk: time for pk, _, _, time in rows}
    archive.archive(connection, [pk for pk, at in closed_at.items() if at >= cutoffs.history])
    archive.forget(connection, [pk for pk, at in closed_at.items() if at < cutoffs.history])
    for query in _DELETE_STAYS:
        query.run(connection, stays=list(closed_at))
    gone = [(msgspec.json.decode(body, type=Stay), state) for _, body, state, _ in rows]
    # A pushed Patient id is left to the hospital: it may stand for a coming admission.
    ended = [
        name for stay, state in gone if state == "discharged" for name in (stay.id, *stay.parts)
    ]
    change_census(connection, source, (), [f"Encounter/{name}" for name in ended])
    forget_patients(connection, source, {name for stay, _ in gone for name in stay.patients})
    return len(closed_at)


def _purge_archive(connection: Connection, before: float) -> None:
    rows = archive.expired(connection, before, _STAYS_AT_A_TIME)
    archive.forget(connection, [pk for pk, _, _ in rows])
    by_source: defaultdict[str, set[str]] = defaultdict(set)
    for _, source, names in rows:
        by_source[source].update(names)
    for source, names in by_source.items():
        _OLD_EVENTS.run(connection, source=source, name=list(names))


_named = unnest("named", name=Text)


def _first_start(table: Table) -> ScalarSelect[int]:
    has_patient = table.c.patients.contains(postgresql.array([_named.c.name]))
    first = select(func.min(table.c.started_at)).where(table.c.source == _SOURCE, has_patient)
    return first.scalar_subquery()


_KEPT_SINCE = Query(select(_named.c.name, _first_start(stays) - _KEPT_BEFORE_A_STAY))
_old = unnest("old", patient=BigInteger, day=Integer)
_OLD_MEASUREMENTS = Query(
    delete(measurements)
    .where(measurements.c.source == _SOURCE, measurements.c.patient == _old.c.patient)
    .where(or_(_old.c.day.is_(None), measurements.c.day < _old.c.day))
)
_kept = unnest("kept", id=Text, since=BigInteger)
_ADVANCE_CURSORS = Query(
    update(patients)
    .where(patients.c.source == _SOURCE, patients.c.id == _kept.c.id)
    .values(pulled_from=func.greatest(patients.c.pulled_from, _kept.c.since))
)
_DELETE_RECORDS = Query(
    delete(records).where(
        records.c.source == _SOURCE, records.c.patient == any_(array("ids", Text))
    )
)
_DELETE_RESULT_IDS = Query(
    delete(tables.result_ids).where(
        tables.result_ids.c.source == _SOURCE,
        tables.result_ids.c.patient == any_(array("keys", BigInteger)),
    )
)
_since = func.least(_first_start(stays), _first_start(archived_stays)) - _KEPT_BEFORE_A_STAY
_history = select(_named.c.name, _since.label("since")).cte("history").prefix_with("MATERIALIZED")
_OLD_EVENTS = Query(
    delete(events)
    .where(events.c.source == _SOURCE, events.c.patient == _history.c.name)
    .where(
        or_(
            _history.c.since.is_(None),
            func.greatest(events.c.at, events.c.ended_at) < _history.c.since,
        )
    )
)


def forget_patients(connection: Connection, source: str, names: set[str]) -> None:
    """A patient with another stay keeps the measurements from two days before it began, and the
    events even if that stay is archived."""
    since = dict(_KEPT_SINCE.rows(connection, source=source, name=list(names)))
    days = [None if time is None else day_of(time) for time in since.values()]
    _OLD_MEASUREMENTS.run(connection, source=source, patient=list(map(key_of, since)), day=days)
    _ADVANCE_CURSORS.run(connection, source=source, id=list(since), since=list(since.values()))
    _OLD_EVENTS.run(connection, source=source, name=list(names))
    strangers = [name for name, time in since.items() if time is None]
    _DELETE_RECORDS.run(connection, source=source, ids=strangers)
    _DELETE_RESULT_IDS.run(connection, source=source, keys=list(map(key_of, strangers)))
    forget_cursors(connection, source, strangers)
