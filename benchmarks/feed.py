"""An HL7 v2 feed: committed messages a second, and seconds from an acknowledgement to the alert.

`sepsi serve` runs as its own processes, on PostgreSQL. Every stay has a day of vital signs, a set
in each message. In each trial one patient turns septic while the others send 20 messages a second.
"""

import socket
import statistics
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import httpx

from benchmarks.results import Row, duration
from benchmarks.stage import scratch_database
from sepsi.runtime.clock import Clock
from sepsi.simulator.feed import exchange
from sepsi.store.access.keys import create_key
from sepsi.store.database import connect, one
from tests.support.messages import SEPTIC, START, WELL, adt, vitals
from tests.support.processes import free_port, serving, wait_until

HOURS = 24
NOW = HOURS + 0.5


def _vitals(stay: int, hour: float, values: dict[str, float] = WELL) -> bytes:
    return vitals(hour, values, patient=f"p{stay}", visit=f"s{stay}").encode()


def _admissions(stays: int) -> list[bytes]:
    return [adt("A01", 0, patient=f"p{n}", visit=f"s{n}").encode() for n in range(stays)]


def _send(port: int, messages: list[bytes], connections: int) -> float:
    """Returns the messages a second."""

    def on_one(own: list[bytes]) -> None:
        with socket.create_connection(("127.0.0.1", port)) as line:
            for each in own:
                assert b"MSA|AA" in exchange(line, each)

    started = time.perf_counter()
    with ThreadPoolExecutor(connections) as pool:
        list(pool.map(on_one, (messages[at::connections] for at in range(connections))))
    return len(messages) / (time.perf_counter() - started)


def live(stays: int = 1000, trials: int = 100) -> Iterator[Row]:
    port, clock = free_port(), Clock(START + NOW * 3600, speed=0)
    with scratch_database() as (_, address), connect(address) as db:
        key = create_key(db, "bench", "reader")
        with serving(key=key, database_url=address, clock=clock, hl7_port=port) as service:

            def catch_up() -> None:
                waiting = "SELECT count(*) FROM pending_messages"
                wait_until(lambda: time.sleep(0.2) or not one(db, waiting), 900)

            _send(port, _admissions(stays), 1)
            for connections, hours, goal in ((1, range(3), 300), (8, range(3, HOURS), 1000)):
                messages = [_vitals(n, hour + n / stays) for hour in hours for n in range(stays)]
                catch_up()
                started, rate = time.perf_counter(), _send(port, messages, connections)
                catch_up()
                applied = len(messages) / (time.perf_counter() - started)
                work = f"HL7 messages committed, {connections} connection{'s' * (connections > 1)}"
                ours = f"{rate:,.0f} a second; {applied:,.0f} applied"
                yield Row(work, ours, f"{goal:,} a second", rate / goal, at_least=1)
            unscored = "SELECT count(*) FROM stays WHERE rescore_from IS NOT NULL"
            wait_until(lambda: not one(db, unscored), 900)
            seconds = _trials(port, service.api, stays, trials)
    p99 = statistics.quantiles(seconds, n=100, method="inclusive")[-1]
    ours = f"median {duration(statistics.median(seconds))}, p99 {duration(p99)}"
    yield Row(f"HL7 acknowledgement to alert, {stays:,} stays", ours, "1 s", p99, at_most=1)


def _trials(port: int, api: httpx.Client, stays: int, trials: int) -> list[float]:
    stop, seconds = threading.Event(), []

    def the_others() -> None:
        with socket.create_connection(("127.0.0.1", port)) as line:
            sent = 0
            while not stop.wait(0.05):
                sent += 1
                exchange(line, _vitals(trials + sent % (stays - trials), HOURS + sent / 7200))

    (others := threading.Thread(target=the_others, daemon=True)).start()
    with socket.create_connection(("127.0.0.1", port)) as line:
        for stay in range(trials):
            since = {"cursor": api.get("/v1/alerts", params={"cursor": "now"}).json()["cursor"]}
            exchange(line, _vitals(stay, NOW - 0.01, SEPTIC))
            started = time.perf_counter()
            while not any(
                (event["alert"]["encounter"], event["alert"]["priority"]) == (f"s{stay}", "high")
                for event in api.get("/v1/alerts", params=since).json()["items"]
            ):
                assert time.perf_counter() < started + 60
                time.sleep(0.02)
            seconds.append(time.perf_counter() - started)
    stop.set()
    others.join()
    return seconds
