"""Whether the database takes writes. One that does not cannot record that, so each process asks."""

import secrets
import threading
import time

import psycopg

from sepsi.errors import DatabaseError
from sepsi.store.database import Connection, Unwritable, connect, failure_in_words, one
from sepsi.store.metrics import add_to_counters

_EVERY = 10  # seconds
_PATIENCE = 60
# A row can still fit in its page when the disk is full. This needs about 500 kB of new space.
_GROW = """
    CREATE TEMPORARY TABLE write_probe AS SELECT repeat('x', 1000) FROM generate_series(1, 500);
    DROP TABLE write_probe
"""


def try_writing(connection: Connection) -> None:
    """Raises what a write would, and leaves nothing behind."""
    with connection.transaction(force_rollback=True):
        add_to_counters(connection, {("write_probe", (("id", secrets.token_hex(8)),)): 1})
    if one(connection, "SELECT has_database_privilege(current_database(), 'TEMPORARY')"):
        connection.execute(_GROW)


class WriteProbe:
    """Tries on a new connection each time, since being read-only may apply only to those."""

    def __init__(self, address: str) -> None:
        self._address, self._stop = address, threading.Event()
        self._refusal: str | None = None
        self._passed_at = time.monotonic()
        self._try()
        threading.Thread(target=self._repeat, name="write-probe", daemon=True).start()

    def close(self) -> None:
        self._stop.set()

    @property
    def problem(self) -> str | None:
        if not self._refusal and time.monotonic() - self._passed_at > _PATIENCE:
            return "The database has taken no write for a minute, so no alert is raised."
        return self._refusal

    def _repeat(self) -> None:
        while not self._stop.wait(_EVERY):
            self._try()

    def _try(self) -> None:
        try:
            with connect(self._address) as connection:
                try_writing(connection)
        except Unwritable as error:
            self._refusal = failure_in_words(error)
        except (DatabaseError, psycopg.Error):
            pass  # it may be brief; if it lasts, `problem` says so
        else:
            self._refusal, self._passed_at = None, time.monotonic()
