"""What an EHR that polls the API gets, idle and during a cycle."""

import os
import random
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from benchmarks.load import after, latencies, per_second
from benchmarks.results import Row, duration
from benchmarks.stage import Stage, served
from sepsi.service.processes import listen
from sepsi.store.database import connect, one


def _any_patient(stage: Stage, query: str = ""):
    return lambda: f"/v1/patients/p{random.randrange(stage.population.stays)}/scores{query}"


def during_a_cycle(stage: Stage) -> Row:
    def poll(done):
        return latencies(api.url, api.key, _any_patient(stage), done, connections=1, pause=0.005)

    idle, busy = [], []
    with served(stage) as api:
        poll(after(1))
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


def rates(stage: Stage) -> Iterator[Row]:
    with connect(stage.address) as db:
        query = "SELECT seq FROM alert_events ORDER BY seq DESC OFFSET %s LIMIT 1"
        end, earlier = one(db, query, [0]), one(db, query, [5])
    paths = {
        "Polling alerts, none new": lambda: f"/v1/alerts?cursor={end}",
        "Polling alerts, five new": lambda: f"/v1/alerts?cursor={earlier}",
        "A patient's latest scores and inputs": _any_patient(stage, "?limit=1"),
        "A patient's last 24 hours of scores and inputs": _any_patient(stage),
    }
    with served(stage) as api, _bare_api(stage.address) as url:
        targets = [(url, lambda: "/"), *((api.url, path) for path in paths.values())]
        # In turns, so that whatever else the machine does falls on all alike.
        rounds = [[per_second(url, api.key, path) for url, path in targets] for _ in range(6)]
    bare, *rates = np.median(rounds[1:], axis=0)
    for work, ours in zip(paths, rates, strict=True):
        work = f"{work}, at {stage.population.stays:,} stays"
        yield Row(work, f"{ours:,.0f}/s", f"`SELECT 1`: {bare:,.0f}/s", ours / bare, at_least=0.5)
