"""Keeps a source's roster in memory between pulls, for as long as nobody else writes."""

from collections.abc import Iterator
from contextlib import contextmanager

from sepsi.clinical.record.measurements import HOUR
from sepsi.monitor.record.roster import AFTER_DISCHARGE, Roster
from sepsi.store.database import Connection
from sepsi.store.record import sources
from sepsi.store.record.sources import SourceState

_KEPT_FOR = 2 * HOUR  # a cycle's roster reaches back to the listing before it


class HeldRoster:
    def __init__(self, source: str) -> None:
        self._source = source
        self._roster: Roster | None = None
        self._left: tuple[Connection, str] | None = None  # with the version that we left behind

    @contextmanager
    def in_use(self, connection: Connection) -> Iterator[None]:
        """Around all work on the roster, with the cycle's lock held."""
        left, self._left = self._left, None  # after an error, it may be ahead of the database
        if left != (connection, sources.version(connection, self._source)):
            self.drop()
        yield
        if version := sources.version(connection, self._source):
            self._left = connection, version

    def drop(self) -> None:
        self._roster = None

    def current(self, connection: Connection, state: SourceState, now: int) -> Roster:
        """As it is stored, except that a discharged stay may be on it a little longer."""
        # After an outage, the stays that ended during it are still caught up on.
        closed_since = min(now, state.listed_at or now) - AFTER_DISCHARGE
        if self._roster and 0 <= closed_since - self._roster.closed_since <= _KEPT_FOR:
            self._roster.resume(connection, state.listed_at)
            return self._roster
        self.drop()
        # Before the first write, so that others let go of theirs even if we are killed.
        sources.change_version(connection, self._source)
        self._roster = Roster.load(connection, self._source, closed_since, state.listed_at)
        return self._roster
