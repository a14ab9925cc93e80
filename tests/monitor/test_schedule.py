"""A cycle that runs long loses neither the next run nor any data."""

import threading

from sepsi.monitor.schedule import Puller
from sepsi.sources.fhir.pull import fetcher
from tests.support.checks import metric
from tests.support.deployment import SEPTIC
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
