"""The cycle and the API at the scale of a health system."""

import os
import random
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks.load import after, latencies, per_second
from benchmarks.peers import peer_seconds
from benchmarks.population import NOW, Population
from benchmarks.results import Row, duration, faster, median_seconds
from benchmarks.stage import Stage, staged
from sepsi.clinical.record.measurements import HOUR
from sepsi.runtime.clock import Clock
from sepsi.service.processes import listen
from sepsi.store.access.keys import create_key
from sepsi.store.database import connect, one
from tests.support.processes import serving

FULL_WINDOW = 120  # hours


def _cycles(stage: Stage, count: int) -> tuple[float, int, list[Path]]:
    """The median seconds, the peak memory, and the last hour's pages."""
    times = []
    for _ in range(count):
        pages = stage.render_next_hour()
        report, memory = stage.start_cycle().get()
        assert report.values_taken == 11 * stage.population.stays, report
        times.append(report.seconds)
    return statistics.median(times), memory, pages


def _pull_of_changes(stage: Stage, cycle_seconds: float) -> Row:
    changed, times = max(stage.population.stays // 100, 1), []
    for _ in range(3):
        stage.render_changes(changed)
        report, _ = stage.start_cycle(full=False).get()
        assert report.values_taken == 11 * changed, report
        times.append(report.seconds)
    seconds, baseline = statistics.median(times), f"the cycle: {duration(cycle_seconds)}"
    work = "A pull of changes, with new Observations for 1% of the stays"
    return Row(work, duration(seconds), baseline, seconds / cycle_seconds, at_most=0.1)


def scale(seed: int, stays: int, larger: bool = True) -> Iterator[Row]:
    with staged(Population(stays, FULL_WINDOW, seed), score_history=24) as stage:
        seconds, memory, pages = _cycles(stage, 3)
        work = (
            f"A cycle: {stays:,} stays, {10 * stays:,} new Observations ({memory / 2**20:.0f} MB)"
        )
        yield faster(work, seconds, "fhir.resources", peer_seconds("validate", *pages), 4)
        yield _pull_of_changes(stage, seconds)
        with served(stage) as api:
            yield _latency_during_a_cycle(stage, api)
            if not larger:
                yield from _polling(stage, api)
    if larger:
        with staged(Population(10 * stays, FULL_WINDOW, seed), score_history=24) as stage:
            longer, memory, _ = _cycles(stage, 3)
            work = f"A cycle: {10 * stays:,} stays, {100 * stays:,} new Observations"
            yield Row(
                work,
                duration(longer),
                f"a tenth: {duration(seconds)}",
                longer / seconds,
                at_most=12,
            )
            yield Row(
                "Its peak memory", f"{memory / 2**20:.0f} MB", "2 GB", memory / 2e9, at_most=1
            )
            with served(stage) as api:
                yield from _polling(stage, api)


def age(seed: int, stays: int) -> Iterator[Row]:
    seconds = {}
    for days in (3, 60):
        with staged(Population(stays, 24 * days, seed), score_history=24 * days) as stage:
            seconds[days] = _cycles(stage, 5)[0]
    work = f"A cycle: {stays:,} stays, 60 days old"
    baseline = f"3 days old: {duration(seconds[3])}"
    yield Row(work, duration(seconds[60]), baseline, seconds[60] / seconds[3], at_most=1.3)


def one_bundle(folder: Path, seed: int) -> Iterator[Row]:
    path = folder / "stay.json"
    path.write_bytes(body := Population(1, 50, seed).bundle())
    with staged(Population(1, FULL_WINDOW, seed), score_history=1) as stage, served(stage) as api:
        ours = median_seconds(
            lambda: api.api.post("/v1/score", content=body).raise_for_status(), 31
        )
    work = "`POST /v1/score`, one stay of 500 Observations"
    yield faster(work, ours, "fhir.resources", peer_seconds("validate", path, repeats=15), 2)


@contextmanager
def served(stage: Stage):
    with connect(stage.address) as db:
        key = create_key(db, "benchmark", "clinician")
    clock = Clock(NOW + stage.hour * HOUR, speed=0)
    with serving("--no-pull", key=key, database_url=stage.address, clock=clock) as process:
        process.key = key
        yield process


def _any_patient(stage: Stage, query: str = ""):
    return lambda: f"/v1/patients/p{random.randrange(stage.population.stays)}/scores{query}"


def _latency_during_a_cycle(stage: Stage, api) -> Row:
    def poll(done):
        return latencies(api.url, api.key, _any_patient(stage), done, connections=1, pause=0.005)

    poll(after(1))
    idle, busy = [], []
    for _ in range(3):
        stage.render_next_hour()
        idle += poll(after(3))
        busy += poll(stage.start_cycle().ready)
    idle_p99, busy_p99 = np.percentile(idle, 99), np.percentile(busy, 99)
    work = "p99 latency of a patient's scores during a cycle"
    return Row(
        work, duration(busy_p99), f"idle: {duration(idle_p99)}", busy_p99 / idle_p99, at_most=3
    )


@contextmanager
def _bare_api(address: str) -> Iterator[str]:
    with listen("127.0.0.1", 0) as listener:
        command = [sys.executable, "-m", "uvicorn", "benchmarks.bare_api:app", "--log-level=error"]
        with subprocess.Popen(
            [*command, f"--fd={listener.fileno()}"],
            env=os.environ | {"DATABASE_URL": address},
            pass_fds=[listener.fileno()],
        ) as server:
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            finally:
                server.terminate()


def _polling(stage: Stage, api) -> Iterator[Row]:
    with connect(stage.address) as db:
        query = "SELECT seq FROM alert_events ORDER BY seq DESC OFFSET %s LIMIT 1"
        end, earlier = one(db, query, [0]), one(db, query, [5])
    paths = {
        "Polling alerts, none new": lambda: f"/v1/alerts?cursor={end}",
        "Polling alerts, five new": lambda: f"/v1/alerts?cursor={earlier}",
        "A patient's latest scores and inputs": _any_patient(stage, "?limit=1"),
        "A patient's last 24 hours of scores and inputs": _any_patient(stage),
    }
    with _bare_api(stage.address) as url:
        targets = [(url, lambda: "/"), *((api.url, path) for path in paths.values())]
        # In turns, so that whatever else the machine does falls on all alike.
        rounds = [[per_second(url, api.key, path) for url, path in targets] for _ in range(6)]
    bare, *rates = np.median(rounds[1:], axis=0)
    for work, ours in zip(paths, rates, strict=True):
        work = f"{work}, at {stage.population.stays:,} stays"
        yield Row(work, f"{ours:,.0f}/s", f"`SELECT 1`: {bare:,.0f}/s", ours / bare, at_least=0.5)
