"""A process that freezes loses its locks, and can write nothing when it wakes."""

import os
import signal

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from sepsi.store.alerting import alerts
from sepsi.store.database import connect, one
from sepsi.store.postgres.watchdog import end_frozen_sessions, watched
from sepsi.store.record import sources
from tests.support.checks import metric
from tests.support.deployment import HOUR, SEPTIC, START
from tests.support.processes import serving, wait_until


def test_a_frozen_leader_is_replaced_and_its_old_pull_is_not_stored(sepsi):
    sepsi.admit("a")
    charted = sepsi.chart("a", 0.5, SEPTIC)
    sepsi.set_time(START + HOUR)
    slow = sepsi.server.faults.add("slow", resource_type="Observation", seconds=1, times=1)
    settings = {"database_url": sepsi.address, "fhir_url": sepsi.server.url, "clock": sepsi.clock}
    with serving(**settings) as leader, connect(sepsi.address) as standby:
        wait_until(lambda: slow.hits, message=lambda: leader.output)
        os.killpg(leader.popen.pid, signal.SIGSTOP)
        assert not sources.try_to_lead(standby, "default")

        def takes_over():
            end_frozen_sessions(standby, after=1.5)
            return sources.try_to_lead(standby, "default")

        wait_until(takes_over, 30)
        sepsi.store.put(*(each | {"status": "entered-in-error"} for each in charted))
        sepsi.chart("a", 0.6)
        sepsi.cycles["default"].run(standby)
        os.killpg(leader.popen.pid, signal.SIGCONT)
        wait_until(lambda: '"source": "default", "event": "database_unreachable"' in leader.output)

        assert sepsi.events() == []
        assert metric(sepsi.api, "sepsi_cycles_total") == 1
        wait_until(lambda: leader.api.get("/readyz").is_success, 30)


def test_an_open_transaction_is_ended_only_if_its_whole_process_is_quiet(new_database):
    address = new_database()
    with (
        watched(address) as alive,
        connect(alive) as waiting,
        connect(make_conninfo(address, application_name="sepsi process frozen")) as frozen,
        connect(address) as analyst,
        connect(address) as other,
    ):
        for each in (waiting, analyst, frozen):
            each.execute("BEGIN")
        alerts.lock_feed(frozen)

        assert wait_until(lambda: end_frozen_sessions(other, after=3.5), 30) == 1

        alerts.lock_feed(other)
        assert one(waiting, "SELECT 1") == one(analyst, "SELECT 1") == 1
        with pytest.raises(psycopg.OperationalError):
            frozen.execute("COMMIT")
