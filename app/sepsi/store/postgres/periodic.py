"""Small jobs that every replica repeats, on a connection of their own, until it stops."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

import structlog

from sepsi.errors import DatabaseError
from sepsi.store.database import Connection, Unreachable, connect, failure_in_words

log = structlog.get_logger(__name__)

_PAUSE_AFTER_FAILURE = 2


def log_unreachable(error: Exception, **where: str) -> None:
    problem = str(error) if isinstance(error, DatabaseError) else failure_in_words(error)
    log.error("database_unreachable", problem=problem, **where)


@dataclass(frozen=True)
class PeriodicJob:
    address: str
    work: Callable[[Connection], object]
    stop: threading.Event
    pause: float = 1.0  # seconds between rounds

    def run(self) -> None:
        while not self.stop.is_set():
            try:
                with connect(self.address) as connection:
                    while not self.stop.is_set():
                        self.work(connection)
                        self.stop.wait(self.pause)
            except (DatabaseError, *Unreachable) as error:
                log_unreachable(error, job=threading.current_thread().name)
            except Exception:
                log.exception("job_crashed", job=threading.current_thread().name)
            self.stop.wait(_PAUSE_AFTER_FAILURE)
