"""Frees the locks of a process that has frozen, as under SIGSTOP or in a paused container.

Its kernel still answers for it, so PostgreSQL would wait for ever. Each process of the service
gives all its sessions one name and keeps one of them active. Any other ends the sessions of a name
that has gone quiet. Locks are held by the session that writes, so one that wakes can write nothing.
"""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import structlog
from psycopg.conninfo import make_conninfo

from sepsi.store.database import Connection
from sepsi.store.postgres.periodic import PeriodicJob

log = structlog.get_logger(__name__)

FROZEN_AFTER = 30  # seconds
_BEAT = 2
_END_FROZEN = """
    WITH others AS MATERIALIZED (
        SELECT pid, max(state_change) OVER (PARTITION BY application_name) AS last_active
        FROM pg_stat_activity
        WHERE datname = current_database() AND usename = session_user
          AND application_name LIKE 'sepsi process %%'
          AND application_name <> current_setting('application_name')
    )
    SELECT pg_terminate_backend(pid) FROM others
    WHERE last_active < now() - make_interval(secs => %s)
"""


@contextmanager
def watched(address: str) -> Iterator[str]:
    """The address with which this process is to open all its connections."""
    named = make_conninfo(address, application_name=f"sepsi process {secrets.token_hex(8)}")
    stop = threading.Event()
    job = PeriodicJob(named, end_frozen_sessions, stop, _BEAT)
    threading.Thread(target=job.run, name="watchdog", daemon=True).start()
    try:
        yield named
    finally:
        stop.set()


def end_frozen_sessions(connection: Connection, after: float = FROZEN_AFTER) -> int:
    ended = connection.execute(_END_FROZEN, [after]).rowcount
    if ended:
        log.error("frozen_sessions_ended", sessions=ended)
    return ended
