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


def during_a_cycle(stage: Stage, rounds: int = 5) -> Row:
    """The median of several rounds' p99, so that one stall of the disk does not decide it."""

    def p99(done) -> float:
        found = latencies(api.url, api.key, _any_patient(stage), done, connections=1, pause=0.002)
        return np.percentile(found, 99)

    measured = []
    with served(stage) as api:
        p99(after(1))
        for _ in range(rounds):
            stage.render_next_hour()
            os.sync()  # or the audit trail's commits would wait for the pages that we just wrote
            idle, cycle = p99(after(3)), stage.start_cycle()
            measured.append((idle, p99(cycle.ready)))
            cycle.get()
    idle, busy = np.median(measured, axis=0)
    work = "p99 latency of a patient's scores during a cycle"
    return Row(work, duration(busy), f"idle: {duration(idle)}", busy / idle, at_most=3)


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
        end = one(db, "SELECT max(seq) FROM alert_events")
        served_by_default = "SELECT seq FROM alert_events WHERE priority <> 'review'"
        earlier = one(db, f"{served_by_default} ORDER BY seq DESC OFFSET 5 LIMIT 1")
    five = f"/v1/alerts?cursor={earlier}"
    polls = [  # with the goal of each
        ("Polling alerts, none new", lambda: f"/v1/alerts?cursor={end}", 0.5),
        ("Polling alerts, five new", lambda: five, 0.5),
        ("A patient's latest scores and inputs", _any_patient(stage, "?limit=1"), 0.5),
        ("A patient's last 24 hours of scores and inputs", _any_patient(stage), 0.4),
    ]
    with served(stage) as api, _bare_api(stage.address) as url:
        assert len(api.api.get(five).json()["items"]) == 5
        targets = [(url, lambda: "/"), *((api.url, path) for _, path, _ in polls)]
        # In turns, so that whatever else the machine does falls on all alike.
        rounds = [[per_second(url, api.key, path) for url, path in targets] for _ in range(6)]
    bare, *rates = np.median(rounds[1:], axis=0)
    for (work, _, goal), ours in zip(polls, rates, strict=True):
        work = f"{work}, at {stage.population.stays:,} stays"
        yield Row(work, f"{ours:,.0f}/s", f"`SELECT 1`: {bare:,.0f}/s", ours / bare, at_least=goal)
