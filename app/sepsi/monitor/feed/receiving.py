"""Applies a feed's stored messages as they arrive, and scores the patients whom they concern."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import structlog

from sepsi.alerts.bundle_tracking import Tracker
from sepsi.clinical.record.links import is_pushed
from sepsi.errors import MessageError
from sepsi.monitor.counters import Counters
from sepsi.monitor.feed.inbox import MESSAGES
from sepsi.monitor.model_registry import ModelRegistry
from sepsi.monitor.record.held_roster import HeldRoster
from sepsi.monitor.record.ingest import Ingest
from sepsi.monitor.record.roster import Roster
from sepsi.monitor.scoring import Scoring
from sepsi.runtime.clock import Clock
from sepsi.runtime.parallel import batches
from sepsi.site import Site
from sepsi.sources.batch import REVISED, Batch
from sepsi.sources.feed import Feed, FeedReader
from sepsi.store.alerting.bundles import alerts_to_track
from sepsi.store.database import Connection, Unreachable
from sepsi.store.record import messages, sources
from sepsi.store.record.messages import Pending
from sepsi.store.record.roster import Cursor, save_cursors
from sepsi.store.record.sources import SourceState

log = structlog.get_logger(__name__)

_MESSAGES_AT_A_TIME = 1000
_BATCHES_BEFORE_SCORING = 20  # of a backlog, whose later messages may outdate the earlier
_HISTORIES_AT_A_TIME = 100
_NEVER = 2**62


@dataclass
class _Held:
    """What stays in memory between messages, for as long as nobody else writes."""

    roster: Roster
    scoring: Scoring
    tracker: Tracker
    reader: FeedReader
    version: str | None = None
    last_message: int = 0


class Receiver:
    """Every step can be repeated, and a message stays pending until it has been applied."""

    def __init__(
        self,
        name: str,
        feed: Feed,
        site: Site,
        registry: ModelRegistry,
        clock: Clock,
        rosters: HeldRoster,
    ) -> None:
        self._name, self._feed, self._site = name, feed, site
        self._registry, self._clock, self._rosters = registry, clock, rosters
        self._held: _Held | None = None

    def is_due(self, connection: Connection) -> bool:
        waiting, version = messages.news(connection, self._name)
        return waiting or self._held is None or self._held.version != version

    def run(self, connection: Connection, roster: Roster | None = None) -> bool:
        """With the held roster in use. A cycle that is under way passes its own `roster`.

        Returns whether there was anything to do.
        """
        waiting, version = messages.news(connection, self._name)
        if roster and not waiting:
            return False
        now = int(self._clock.now())
        state = sources.load_source(connection, self._name)
        held, self._held = self._held, None  # after a failure, it may be ahead of the database
        is_own, roster = roster is None, roster or self._rosters.current(connection, state, now)
        if is_new := not (
            held
            and held.roster is roster
            and (held.version == version or not is_own)
            and held.scoring.scorer is self._registry.scorer(connection)
        ):
            held = self._hold(connection, roster, now)
        assert held
        work = _Work(held, Ingest(connection, held.roster, self._site, now), self._feed)
        for _ in range(_BATCHES_BEFORE_SCORING):
            if work.read_pending() < _MESSAGES_AT_A_TIME:
                break
        work.read_histories()
        if received_at := work.received_at or (0 if state.quiet_at else now):
            quiet_at = int(received_at + self._feed.quiet_after)
            state = state._replace(quiet_at=max(quiet_at, state.quiet_at or 0))
        if is_new and self._feed.shared and now < (state.quiet_at or 0):
            work.patients |= work.own_patients()  # their hours advance while the server is down
        self._finish(connection, work, state)
        held.version = messages.news(connection, self._name)[1]
        self._held = held
        return True

    def mark_needed(self, connection: Connection, roster: Roster, now: int) -> None:
        people = map(roster.records.people.get, _own(roster.by_patient, self._feed))
        subjects = [key for each in people if each for key in self._feed.subjects(each)]
        messages.mark_needed(connection, self._name, subjects, now)

    def _hold(self, connection: Connection, roster: Roster, now: int) -> _Held:
        scoring = Scoring(connection, roster, self._registry.scorer(connection), now)
        reader = self._feed.reader(messages.StoredMessages(connection, self._name))
        return _Held(roster, scoring, Tracker(self._site, scoring.policy), reader)

    def _finish(self, connection: Connection, work: "_Work", state: SourceState) -> None:
        roster, scoring, ingest = work.held.roster, work.held.scoring, work.ingest
        own = (each for name in work.patients for each in roster.by_patient.get(name, ()))
        stays = list({each.pk: each for each in own}.values())
        scoring.now, scoring.hours_scored = ingest.now, 0
        scoring.run({each.stay.patient for each in stays})
        counters = Counters(self._name)
        counters.add_work(ingest, scoring)
        for outcome in ("accepted", "repeated", "refused"):
            counters.add(MESSAGES, work.outcomes[outcome], outcome=outcome)
        state = state.with_data_at(ingest.newest_data)._replace(active_stays=roster.count_active())
        with connection.transaction():
            roster.mark_synced(connection, stays, ingest.now)
            sources.save_source(connection, state)
            sources.set_quiet_at(connection, self._name, state.quiet_at)
            counters.save(connection)
        if names := {name for each in stays for name in each.stay.patients}:
            tracked = alerts_to_track(connection, self._name, names)
            try:
                read = set(_own(names, self._feed))
                work.held.tracker.update(connection, tracked, ingest.now, read, roster.charts)
            except Unreachable:
                raise
            except Exception:  # the cycle tries again, and reports it
                log.exception("bundles_not_tracked", source=self._name)
        # Where both have a value the server's counts, so it is asked at once for the correction.
        revised = (roster.directory.survivor(name) for name in work.revised if self._feed.shared)
        if pulled := {name for name in revised if not is_pushed(name)}:
            sources.request_pull(connection, self._name, pulled)


def _own(names: Collection[str], feed: Feed) -> list[str]:
    return [name for name in names if not feed.shared or is_pushed(name)]


class _Work:
    """The messages of one run."""

    def __init__(self, held: _Held, ingest: Ingest, feed: Feed) -> None:
        self.held, self.ingest, self._feed = held, ingest, feed
        self._db, self._source = ingest.connection, held.roster.source
        self.patients: set[str] = set()
        self.revised: set[str] = set()
        self.outcomes: Counter[str] = Counter()
        self.received_at = 0

    def own_patients(self) -> set[str]:
        return set(_own(self.held.roster.by_patient, self._feed))

    def read_pending(self) -> int:
        if waiting := messages.pending(self._db, self._source, _MESSAGES_AT_A_TIME):
            self._read_or_refuse(waiting)
            self.received_at = max(self.received_at, *(each.received_at for each in waiting))
        return len(waiting)

    def _read_or_refuse(self, some: Sequence[Pending]) -> None:
        """Messages that fail are halved until only the one to blame is left out."""
        try:
            self._read(some)
        except Unreachable:
            raise
        except Exception as error:
            self._start_over()
            if len(some) > 1:
                self._read_or_refuse(some[: len(some) // 2])
                self._read_or_refuse(some[len(some) // 2 :])
                return
            log.exception("message_not_applied", source=self._source, message=some[0].number)
            internal = f"Internal error ({type(error).__name__}); see the log."
            why = str(error) if isinstance(error, MessageError) else internal
            messages.refuse(self._db, self._source, some[0].number, why)
            self.outcomes["refused"] += 1

    def _start_over(self) -> None:
        self.held.roster.reload(self._db)
        self._forget()

    def _forget(self) -> None:
        self.held.reader = self._feed.reader(messages.StoredMessages(self._db, self._source))

    def _read(self, some: Sequence[Pending]) -> None:
        held = self.held
        # Two replicas may commit out of turn.
        if is_late := some[0].number < held.last_message or any(each.replayed for each in some):
            self._forget()
        held.last_message = max(held.last_message, some[-1].number)
        batch, patients, describing = held.reader.read([each[:2] for each in some])
        self._apply(batch, patients)
        messages.mark_read(self._db, self._source, [each.number for each in some], describing)
        self.outcomes["accepted"] += len(some)
        if (batch.versions.state >= REVISED).any():
            self.revised |= patients
        if is_late:
            held.roster.forget_cursors(self._db, patients)

    def _apply(self, batch: Batch, patients: set[str]) -> None:
        self.ingest.apply(batch, patients)
        self.patients |= patients

    def read_histories(self) -> None:
        """Of patients who were just admitted, and of everyone after a change to the site file."""
        roster = self.held.roster
        counted = self.ingest.rejected.copy()
        for names in batches(
            sorted(self.own_patients() - roster.cursors.keys()), _HISTORIES_AT_A_TIME
        ):
            people = list(filter(None, map(roster.records.people.get, names)))
            try:
                self._apply(self.held.reader.history(people), set(names))
            except Unreachable:
                raise
            except Exception:  # it must not hold up everyone else's messages
                log.exception("history_not_read", source=self._source)
                self._start_over()
            cursors = [Cursor(name, 0, self.ingest.now, _NEVER) for name in names]
            roster.cursors.update(zip(names, cursors, strict=True))
            save_cursors(self._db, self._source, cursors)
        self.ingest.rejected = counted  # as they were when the messages came
