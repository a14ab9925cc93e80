"""Stores what a feed sends, on any replica. The one that leads the source reads it from there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import structlog

from sepsi.errors import DatabaseError
from sepsi.sources.feed import Feed, Received
from sepsi.store import metrics
from sepsi.store.database import Connection, Unreachable, connect
from sepsi.store.postgres.periodic import log_unreachable
from sepsi.store.record import messages

log = structlog.get_logger(__name__)

MESSAGES = "sepsi_messages_total"


@dataclass
class Inbox:
    address: str
    source: str
    now: Callable[[], float]
    _connection: Connection | None = None

    def keep(self, received: Sequence[Received]) -> None:
        """Returns once they are committed."""
        try:
            if self._connection is None:
                self._connection = connect(self.address)
                # A server that is set to commit lazily must not lose what was acknowledged.
                if self._connection.execute("SHOW synchronous_commit").fetchone() == ("off",):
                    self._connection.execute("SET synchronous_commit = on")
            new = messages.keep(self._connection, self.source, received, int(self.now()))
            if refused := sum(each.refusal is not None for each in received):
                self._count(self._connection, "refused", refused)
            if repeated := len(received) - new - refused:
                self._count(self._connection, "repeated", repeated)
        except Exception as error:
            if isinstance(error, (DatabaseError, *Unreachable)):
                log_unreachable(error, job="feed")
            else:
                log.exception("message_not_stored")
            self.close()
            raise

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def _count(self, connection: Connection, outcome: str, amount: int) -> None:
        labels = (("source", self.source), ("outcome", outcome))
        metrics.add_to_counters(connection, {(MESSAGES, labels): amount})


def replay(connection: Connection, source: str, feed: Feed) -> tuple[int, int]:
    """Returns how many of the refused messages can be understood by now, and how many cannot."""
    taken = left = 0
    for each in messages.refused(connection):
        if each.source == source:
            body = messages.refused_body(connection, each.number)
            received = feed.receive(body) if body else None
            if received:
                messages.renew(connection, source, each.number, received)
            if received and received.refusal is None:
                taken += 1
            else:
                left += 1
    return taken, left
