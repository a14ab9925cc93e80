"""Decides whose treatment to ask a source for, and notes what kinds of care it shows."""

import time
from dataclasses import dataclass, field
from itertools import filterfalse

from sepsi.clinical.record.links import is_pushed, pushed_among
from sepsi.clinical.record.measurements import DAY
from sepsi.monitor.polling.pull import Pull
from sepsi.runtime.clock import Clock
from sepsi.sources.batch import Batch
from sepsi.sources.source import TreatmentQuery, TreatmentSession
from sepsi.store.alerting.bundles import patients_to_read, tracked_patients, watched_patients
from sepsi.store.database import Connection
from sepsi.store.record.events import event_ids, has_events
from sepsi.store.record.sources import TreatmentState

_READ_AGAIN_FOR = 14 * DAY
_VERIFIED_FOR = 3 * DAY
_MOST_VERIFIED = 500
# Among this many inpatients someone has had a dose, a fluid and a culture. If the source has never
# shown one, it does not have them.
_TELLING_CENSUS = 20
_SHOWN_BY = {"doses": "dose", "fluids": "fluid", "cultures": "culture"}  # kinds of event
_CURRENT_FOR = 6 * 60  # seconds; the usual pulls of changes come just sooner
_RETRY_AFTER = 60


@dataclass
class Treatment:
    pull: Pull
    state: TreatmentState  # changed in place
    full: bool
    only: set[str] | None = None  # the patients of a pull that is not for everyone
    _listed: set[str] = field(default_factory=set)  # ids of the events that this pull has met

    def __post_init__(self) -> None:
        self._ingest = self.pull.ingest
        self.pull.on_events = self._note

    def read(self, before_alerts: bool = False) -> None:
        session, state = self.pull.session, self.state
        if not isinstance(session, TreatmentSession):
            self._look_for_care()
            state.known = state.seen
            return
        session.treatment(self._query(before_alerts), self._apply)
        if self.full and not before_alerts:
            self._look_for_care()
        state.known = session.readable_care(state.read_to.keys() - state.unread)
        if len(self._ingest.roster.by_patient) >= _TELLING_CENSUS:
            state.known &= state.seen
        if pushed := list(pushed_among(self._ingest.roster.by_patient)):
            state.known |= self._shown_for(pushed, _SHOWN_BY.keys() - state.known)

    def verify(self) -> None:
        """Ask after the events under a running clock, and those that a re-read no longer lists."""
        if not isinstance(session := self.pull.session, TreatmentSession):
            return
        db, source = self._ingest.connection, self._ingest.roster.source
        now = self._ingest.now
        tracked = set(tracked_patients(db, source)) - self.pull.by_feed
        stored = event_ids(db, source, tracked, now - DAY)
        stored += event_ids(db, source, self.pull.read_again, now - _VERIFIED_FOR)
        pulled = filterfalse(is_pushed, dict.fromkeys(stored))
        if unlisted := [name for name in pulled if name not in self._listed]:
            self._apply(session.verify_events(unlisted[:_MOST_VERIFIED], self.state.unread))

    def _query(self, before_alerts: bool) -> TreatmentQuery:
        pull, roster, state = self.pull, self._ingest.roster, self.state
        cursors, oldest = roster.cursors, self._ingest.now - _READ_AGAIN_FOR
        pushed = pushed_among(cursors)
        since = {
            name: each.pulled_from if name in pull.new else max(each.pulled_from, oldest)
            for name, each in cursors.items()
            if name in roster.by_patient and name not in pushed
        }
        watched = watched_patients(self._ingest.connection, roster.source) & since.keys()
        watched -= pull.by_feed
        return TreatmentQuery(
            since,
            (pull.new | pull.read_again) & since.keys(),
            watched if self.only is None else watched & self.only,
            state.read_to,
            state.unread,
            self.full,
            before_alerts,
        )

    def _apply(self, batch: Batch) -> None:
        stated = self._ingest.roster.records.diagnoses
        flags = [stated[name] for name in batch.deleted if name in stated]
        self._ingest.apply(Batch(batch.records, withdrawn=flags, deleted=batch.deleted))
        self._note(batch)
        if self.pull.pause:
            self.pull.pause()

    def _note(self, batch: Batch) -> None:
        self._listed.update(batch.records.events)

    def _look_for_care(self) -> None:
        unseen = _SHOWN_BY.keys() - self.state.seen
        self.state.seen |= self._shown_for(list(self._ingest.roster.by_patient), unseen)

    def _shown_for(self, patients: list[str], kinds: set[str]) -> set[str]:
        db, source = self._ingest.connection, self._ingest.roster.source
        return {name for name in kinds if has_events(db, source, patients, [_SHOWN_BY[name]])}


@dataclass
class WaitingForCare:
    """Who to read between cycles: a patient with an item to do, often and as it falls due."""

    source: str
    clock: Clock
    _look_at: float = 0
    _tried: dict[str, int] = field(default_factory=dict)

    def due(self, connection: Connection) -> set[str]:
        if time.monotonic() < self._look_at:
            return set()
        self._look_at, now = time.monotonic() + 1, int(self.clock.now())
        self._tried = {name: at for name, at in self._tried.items() if now - at < _RETRY_AFTER}
        found = patients_to_read(connection, self.source, now, now - _CURRENT_FOR)
        found -= self._tried.keys()
        self._tried |= dict.fromkeys(found, now)
        return found
