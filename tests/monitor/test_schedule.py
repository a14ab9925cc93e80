"""A cycle that runs long loses neither the next run nor any data."""

import threading
from contextlib import contextmanager

from sepsi.monitor.schedule import Puller, run_monitor
from sepsi.runtime.clock import Clock
from sepsi.simulator.store import ResourceStore
from sepsi.sources.fhir.pull import fetcher
from tests.support.checks import metric
from tests.support.deployment import HOUR, SEPTIC, START
from tests.support.processes import wait_until


def test_a_tick_during_a_cycle_gives_another_cycle(sepsi):
    slow, stop = sepsi.server.faults.add("slow", seconds=0.5, times=1), threading.Event()
    puller = Puller(sepsi.cycles["default"], sepsi.address, stop)
    thread = threading.Thread(target=puller.run)
    thread.start()
    try:
        wait_until(lambda: slow.hits)
        puller.due.set()
        wait_until(lambda: metric(sepsi.api, "sepsi_cycles_total", outcome="ok") == 2, 30)
    finally:
        stop.set()
        thread.join()

    assert metric(sepsi.api, "sepsi_cycles_total") == 2
    assert metric(sepsi.api, "sepsi_last_success_timestamp_seconds") > 0


def test_a_pull_ends_at_its_deadline_and_the_next_carries_on(sepsi, monkeypatch):
    sepsi.admit("a")
    sepsi.chart("a", 0.5, SEPTIC)
    sepsi.server.faults.add("slow", resource_type="Observation", seconds=30, times=1)
    with monkeypatch.context() as patch:
        patch.setattr(fetcher, "LONGEST_PULL", 1)
        assert "time allowed ran out" in sepsi.cycle(1, expect="failed").problem
    sepsi.server.faults.clear()

    sepsi.cycle(2)

    assert sepsi.changes("qsofa") == [("a", "raised")]


@contextmanager
def monitoring(sepsi, **settings):
    sepsi.get("/readyz")  # first, since Python 3.11 cannot parse source in two threads at once
    stop, changed = threading.Event(), sepsi.settings.model_copy(update=settings)
    thread = threading.Thread(target=run_monitor, args=[changed, sepsi.address, stop])
    thread.start()
    try:
        wait_until(lambda: metric(sepsi.api, "sepsi_cycles_total", outcome="ok"))
        yield
    finally:
        stop.set()
        thread.join()


def test_after_a_stop_only_those_still_here_escalate(sepsi):
    for name in ("here", "left"):
        sepsi.admit(name)
        sepsi.chart(name, 0.5, SEPTIC)
    sepsi.cycle(1)
    sepsi.discharge("left", 2)
    sepsi.set_time(START + 3 * HOUR)
    sepsi.server.faults.add("slow", seconds=0.5, times=1)

    def escalated():
        return [name for name, change in sepsi.changes(None) if change == "escalated"]

    with monitoring(sepsi):
        assert wait_until(escalated, 30) == ["here"]


def test_changes_are_pulled_between_cycles(deploy):
    sepsi = deploy(store=ResourceStore(Clock(START + HOUR, speed=0)))
    assert sepsi.settings.changes_minutes == 5

    with monitoring(sepsi, changes_minutes=0.005):
        sepsi.admit("a", 0.5)
        sepsi.chart("a", 0.9, SEPTIC)

        assert wait_until(lambda: sepsi.changes("qsofa"), 30) == [("a", "raised")]


def test_a_pull_of_changes_takes_few_requests_however_many_stays_there_are(sepsi):
    for number in range(60):
        sepsi.admit(f"s{number}")
        sepsi.chart(f"s{number}", 0.5)
    sepsi.cycle(1.01)
    sepsi.cycle(1.2, full=False)
    sepsi.set_time(START + 1.25 * HOUR)
    sepsi.chart("s7", 1.25, SEPTIC)

    report = sepsi.cycle(1.3, full=False)

    # The clock, the server's identity, planned Encounters, and the changes to each of ten types
    assert (report.requests, report.hours_scored) == (13, 1)
    assert sepsi.changes("qsofa") == [("s7", "raised")]
