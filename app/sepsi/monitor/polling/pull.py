"""Decides what to ask a source for each patient, and keeps track of how far each has been read."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import filterfalse

import numpy as np

from sepsi.clinical.hours import LONGEST_STAY
from sepsi.clinical.key_set import KeySet
from sepsi.clinical.record.links import is_pushed, pulled_part, pushed_among
from sepsi.clinical.record.measurements import DAY, HOUR, key_of
from sepsi.clinical.stays.stay import BEFORE_ADMISSION
from sepsi.monitor.polling.alert_results import results_under_alerts
from sepsi.monitor.record.ingest import Ingest
from sepsi.runtime.parallel import batches
from sepsi.sources.batch import Batch
from sepsi.sources.source import PATIENTS_PER_PAUSE, Pulled, Session
from sepsi.store.record import roster as stored
from sepsi.store.record.result_ids import expire_ids
from sepsi.store.record.roster import Cursor, MonitoredStay


@dataclass
class Pull:
    session: Session
    ingest: Ingest
    reread_every: float  # seconds
    synced: set[str] = field(default_factory=set)  # patients whose results are up to date
    unfinished: set[str] = field(default_factory=set)  # patients to re-read on the next cycle
    new: set[str] = field(default_factory=set)  # those read from the start of their stay
    read_again: set[str] = field(default_factory=set)
    complete: set[str] = field(default_factory=set)  # those whose doses are up to date too
    by_feed: set[str] = field(default_factory=set)  # those whom a feed keeps up to date
    on_events: Callable[[Batch], None] = lambda _: None
    meanwhile: Callable[[], None] = lambda: None  # what must not wait for a long pull
    pause: Callable[[], None] | None = None  # the same, for which the pull goes in short steps

    def __post_init__(self) -> None:
        self._db, self._roster = self.ingest.connection, self.ingest.roster
        self._now = self.ingest.now

    def changes(self, patients: Collection[str]) -> None:
        """What is new for the patients we know, then the whole stay of those we do not."""
        cursors, stays = self._roster.cursors, self._roster.by_patient
        pushed = pushed_among(patients)  # the server knows none of them
        oldest = self._now - LONGEST_STAY * HOUR
        new: dict[str, int] = {}
        known: dict[str, int] = {}
        for name in filterfalse(pushed.__contains__, patients):
            since = max(min([each.stay.start for each in stays[name]]), oldest) - BEFORE_ADMISSION
            if (cursor := cursors.get(name)) is None or cursor.pulled_from > since:
                new[name] = since
            elif name not in self.by_feed:
                known[name] = cursor.pulled_at

        def advance(names: set[str]) -> None:
            stored.advance_cursors(self._db, self._roster.source, names, now := self.session.now)
            for cursor in self._cursors(names):
                cursor.pulled_at = now

        def begin(names: set[str]) -> None:
            for name in names:
                # Spread the re-reads over their interval, so that no one cycle bears them all.
                due = self._now + self.reread_every * (1 + key_of(name) % 1000) / 1000
                self._roster.cursors[name] = Cursor(name, new[name], self.session.now, int(due))
            self._save_cursors(names)

        current = pushed | (self.by_feed - new.keys())
        self.synced |= current
        self.complete |= current
        self.new.update(new)
        for some in self._in_steps(known):
            self.session.changes(some, partial(self._apply, advance))
        self._history(new, begin)
        self._verify_unlisted()

    def start_over(self) -> None:
        """Read every stay from its start, as when the source begins to offer more."""
        self._roster.forget_cursors(self._db, set(self._roster.cursors))
        self.unfinished.update(self._roster.by_patient)
        self.changes(self._roster.by_patient)

    def reread(self, patients: Iterable[str]) -> None:
        """Read whole windows again, to find what was missed and what is no longer listed."""
        cursors, window = self._roster.cursors, self.ingest.reread_window
        since = {
            name: max(self._now - window, cursors[name].pulled_from)
            for name in sorted(patients)
            if name in self._roster.by_patient and name in cursors and not is_pushed(name)
        }

        def put_off(names: set[str]) -> None:
            self._reread_at(names, int(self._now + self.reread_every))
            self.read_again |= names

        self._history(since, put_off)
        self._verify_unlisted()

    def check_alerts(self, just_read: set[str]) -> None:
        """Ask after the results under open alerts. One that is gone may not be the only one."""
        if not (window := self.ingest.reread_window):
            return
        source, since = self._roster.source, self._now - window
        self.ingest.corrected.clear()
        listed = KeySet(np.concatenate(self.ingest.listed))
        skipped = just_read | self.by_feed
        self._verify(results_under_alerts(self._db, self._roster, since, skipped, listed))
        self.reread(set(self.ingest.corrected))
        expire_ids(self._db, source, since - DAY)

    def _history(self, since: dict[str, int], move_cursors: Callable[[set[str]], None]) -> None:
        known = pulled_part(self._roster.records)
        for some in self._in_steps(since):
            self.session.history(some, known, partial(self._apply, move_cursors))

    def _in_steps(self, times: dict[str, int]) -> Iterator[dict[str, int]]:
        """The earliest first. A pause comes only once a step is stored, so that it cannot be
        overwritten with what was read before it."""
        if not self.pause:
            yield times
            return
        for some in batches(sorted(times, key=times.__getitem__), PATIENTS_PER_PAUSE):
            yield {name: times[name] for name in some}
            self.pause()

    def _verify_unlisted(self) -> None:
        """Searches lose records now and then, so absence from one deletes nothing by itself."""
        unlisted, self.ingest.unlisted = self.ingest.unlisted, {}
        problems = len(self.session.problems)
        self._verify(unlisted)
        if len(self.session.problems) > problems:
            self._reread_at(unlisted.keys(), self._now)

    def _verify(self, ids: Mapping[str, Collection[str]]) -> None:
        if ids:
            since = self._now - self.ingest.reread_window - DAY
            self.session.verify(ids, lambda got: self.ingest.apply(got.batch, got.patients, since))

    def mark_synced(self) -> list[MonitoredStay]:
        """Once they are scored, note which stays' data are complete up to now, and return them."""
        synced = [each for each in self._roster.live if each.stay.patient in self.synced]
        self._roster.mark_synced(self._db, synced, self._now)
        return synced

    def _apply(self, move_cursors: Callable[[set[str]], None], pulled: Pulled) -> None:
        """A cursor moves only after the values are stored, so a crash between loses nothing."""
        self.ingest.apply(pulled.batch, pulled.patients)
        self.on_events(pulled.batch)
        self.synced |= pulled.synced
        self.complete |= pulled.complete
        if pulled.complete:
            with self._db.transaction():
                move_cursors(pulled.complete)
                self._reread_at(pulled.complete & self.unfinished, self._now)
        self.meanwhile()

    def _reread_at(self, names: Collection[str], time: int) -> None:
        for cursor in self._cursors(names):
            cursor.reread_at = time
        self._save_cursors(names)

    def _save_cursors(self, names: Iterable[str]) -> None:
        stored.save_cursors(self._db, self._roster.source, self._cursors(names))

    def _cursors(self, names: Iterable[str]) -> Iterator[Cursor]:
        """Without those that a message has had forgotten since the pull began."""
        return filter(None, map(self._roster.cursors.get, names))
