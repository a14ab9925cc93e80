"""Small jobs that every replica repeats, on a connection of their own, until it stops."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

import structlog

from sepsi.errors import DatabaseError
from sepsi.store.database import Connection, Unreachable, connect

log = structlog.get_logger(__name__)

_PAUSE_AFTER_FAILURE = 2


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
            except (DatabaseError, *Unreachable):
                log.error("database_unreachable", job=threading.current_thread().name)
            except Exception:
                log.exception("job_crashed", job=threading.current_thread().name)
            self.stop.wait(_PAUSE_AFTER_FAILURE)
