"""Seconds from a Subscription's notification to the alert in the feed.

`sepsi serve` runs as its own processes, on PostgreSQL, against the simulated FHIR server in this
one. Every stay has a day of hourly vital signs, charted evenly through each hour. In each trial one
patient turns septic, the server notifies once per Observation, and a client polls the feed.
"""

import gc
import statistics
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import httpx

from benchmarks.results import Row, duration
from benchmarks.stage import scratch_database
from sepsi.clinical.record.measurements import HOUR
from sepsi.runtime.clock import Clock
from sepsi.simulator import resources
from sepsi.simulator.server import FhirServer
from sepsi.simulator.store import ResourceStore
from sepsi.store.access.keys import create_key
from sepsi.store.database import connect, one
from sepsi.store.record import sources
from tests.support.deployment import SEPTIC, START, WELL
from tests.support.processes import serving, wait_until

HOURS = 24
NOW = START + HOURS * HOUR + 600
_CODES = {
    "pulse": ("8867-4", "/min"),
    "breathing": ("9279-1", "/min"),
    "spo2": ("59408-5", "%"),
    "celsius": ("8310-5", "Cel"),
}


def measure(stays: int = 1000, trials: int = 20) -> Iterator[Row]:
    """For a server that lists everyone's changes, and one that is searched by patient."""
    store = _hospital(stays)
    patients = iter(range(stays))
    for profile, in_cycles in (("generic", False), ("epic", False), ("epic", True)):
        if in_cycles:  # one is due every second, and takes longer
            store.clock = Clock.starting_at(NOW, speed=60)
        with scratch_database() as (_, address):
            seconds = _run(store, address, profile, stays, islice(patients, trials + 1), in_cycles)
        work = f"Notification to alert, {stays:,} stays, profile `{profile}`"
        work += ", during cycles" * in_cycles
        ours = f"median {duration(statistics.median(seconds))}, worst {duration(max(seconds))}"
        yield Row(work, ours, "1 s", max(seconds), at_most=1)


def _hospital(stays: int) -> ResourceStore:
    store = ResourceStore(Clock(NOW, speed=0))
    for number in range(stays):
        patient = resources.patient(f"p{number}", birth_date="1960-01-01")
        store.put(
            patient, resources.encounter(f"s{number}", f"p{number}", START), backdate=NOW - START
        )
    for step in range(stays * HOURS + stays // 6):
        at = START + step * HOUR // stays
        store.put(*_vital_signs(step % stays, at, WELL), backdate=NOW - at)
    return store


def _vital_signs(number: int, at: float, values: dict[str, float]) -> Iterator[dict[str, Any]]:
    where: dict[str, Any] = {"patient": f"p{number}", "encounter": f"s{number}"}
    yield resources.blood_pressure(values["systolic"], values["diastolic"], at, **where)
    for name, (code, unit) in _CODES.items():
        yield resources.observation(code, values[name], unit, at, **where)


def _run(
    store: ResourceStore,
    address: str,
    profile: str,
    stays: int,
    patients: Iterable[int],
    in_cycles: bool,
) -> list[float]:
    with FhirServer(store, profile) as server, connect(address) as db:
        sources.change_census(db, "default", [f"Patient/p{n}" for n in range(stays)], None)
        cycles = "SELECT sum(value) FROM metrics WHERE name = 'sepsi_cycles_total'"
        with serving(
            key=create_key(db, profile, "reader"),
            database_url=address,
            clock=store.clock,
            interval_minutes=1 if in_cycles else 60,
            fhir_url=server.url,
            fhir_profile=profile,
            fhir_census="pushed" if profile == "epic" else "search",
        ) as service:
            wait_until(lambda: one(db, cycles), 900, lambda: service.output)
            state = sources.load_sources(db)["default"]
            assert (state.outcome, state.active_stays) == ("ok", stays), state
            gc.freeze()  # a collection among the server's records would stop it for half a second
            seconds = [_trial(store, service.api, number) for number in patients]
            gc.unfreeze()
    return seconds[1:] if in_cycles else seconds[:-1]  # cycles pause from the first one on


def _trial(store: ResourceStore, api: httpx.Client, number: int) -> float:
    cursor = api.get("/v1/alerts", params={"cursor": "now"}).json()["cursor"]
    observations = list(_vital_signs(number, store.clock.now() - 1, SEPTIC))
    store.put(*observations)

    def alerted() -> bool:
        events = api.get("/v1/alerts", params={"cursor": cursor}).json()["items"]
        return any(event["alert"]["encounter"] == f"s{number}" for event in events)

    started = time.perf_counter()
    for each in observations:
        api.put(f"/v1/notifications/default/Observation/{each['id']}", json=each).raise_for_status()
    wait_until(alerted)
    seconds = time.perf_counter() - started
    time.sleep(0.15 * (number % 10))  # so that trials meet the service both busy and at rest
    return seconds
