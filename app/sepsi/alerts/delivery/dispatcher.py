"""Takes changes to `high` alerts to one target: at least once, and in order for each alert."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import structlog

from sepsi.clinical.record.measurements import DAY
from sepsi.errors import FhirError, SepsiError
from sepsi.sources.fhir.http.transport import Limits
from sepsi.store import metrics
from sepsi.store.alerting import outbox
from sepsi.store.alerting.outbox import Delivery
from sepsi.store.database import Connection, Unreachable

log = structlog.get_logger(__name__)

# Retries are kept in the database, where they outlive the process and keep nothing waiting.
ONE_ATTEMPT = Limits(attempts=1, throttled_attempts=1)
GIVE_UP_AFTER = DAY
MOST_REFUSALS = 8  # of a change that holds up a later one, which carries the whole alert anyway
LONGEST_WAIT = 60
_PAUSE_AFTER_FAILURE = 1  # so a failing target gets one request a second, whatever its backlog
_OUTCOMES = ("sent", "failed", "abandoned")


@dataclass(frozen=True)
class Failure:
    kind: str
    wait: float  # before the next request to the same target


def attempt(target: str, send: Callable[[], object]) -> Failure | None:
    try:
        send()
    except Unreachable:
        raise
    except FhirError as error:
        log.error("not_delivered", target=target, kind=error.kind, status=error.status)
        asked = getattr(error, "wait", None) or 0
        return Failure(error.kind, min(max(asked, _PAUSE_AFTER_FAILURE), LONGEST_WAIT))
    except SepsiError as error:
        log.error("not_delivered", target=target, problem=str(error))
        return Failure("configuration", _PAUSE_AFTER_FAILURE)
    except Exception:  # a message that cannot be built must not stop the others
        log.exception("not_delivered", target=target)
        return Failure("rejected", _PAUSE_AFTER_FAILURE)
    return None


def count(connection: Connection, target: str, outcome: str) -> None:
    """The other outcomes start at 0, so that their first occurrence is an increase."""
    metrics.add_to_counters(
        connection,
        {
            ("sepsi_deliveries_total", (("target", target), ("outcome", each))): each == outcome
            for each in _OUTCOMES
        },
    )


class Sender(Protocol):
    def send(self, connection: Connection, delivery: Delivery) -> None: ...
    def close(self) -> None: ...


@dataclass(frozen=True)
class Dispatcher:
    target: str
    sender: Sender
    gap: float = 0  # seconds between messages
    now: Callable[[], float] = time.time

    def close(self) -> None:
        self.sender.close()

    def run(self, connection: Connection) -> None:
        """Sends all that is due. A message is struck off only after the target has taken it."""
        with outbox.turn_to_send(connection, self.target) as ours:
            while ours:
                outbox.take_from_feed(connection, self.target, self.now())
                delivery = outbox.next_delivery(connection, self.target, self.now())
                if delivery is None:
                    return
                self._deliver(connection, delivery)
                time.sleep(self.gap)

    def _deliver(self, connection: Connection, delivery: Delivery) -> None:
        failure = attempt(self.target, lambda: self.sender.send(connection, delivery))
        now, outcome = self.now(), "sent"
        with connection.transaction():
            if failure:
                outbox.pause(connection, self.target, now + failure.wait)
                outcome = "abandoned" if _hopeless(delivery, failure, now) else "failed"
            if outcome == "failed":
                outbox.postpone(connection, delivery, now + min(2**delivery.attempts, LONGEST_WAIT))
            else:
                outbox.finish(connection, delivery)
            count(connection, self.target, outcome)
        if outcome == "abandoned":
            log.error("delivery_abandoned", target=self.target, cursor=delivery.event)


def _hopeless(delivery: Delivery, failure: Failure, now: float) -> bool:
    """An outage never costs a change to an open alert, nor the last word on one that is over.

    Attempts count as well as age, since Sepsi may itself have been down for a day.
    """
    refused = failure.kind == "rejected"
    expired = delivery.over and now - delivery.queued_at >= GIVE_UP_AFTER
    needless = (refused and delivery.followed) or (expired and (refused or delivery.followed))
    return needless and delivery.attempts + 1 >= MOST_REFUSALS
