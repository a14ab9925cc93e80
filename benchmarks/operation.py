"""The simulated hospital over time: what a cycle asks of its server, and a month's footprint."""

import multiprocessing
from collections.abc import Iterator
from contextlib import closing, contextmanager

from benchmarks.results import Row
from benchmarks.stage import monitor_cycle, scratch_database
from sepsi.simulator.hospital import Hospital
from sepsi.store.database import one
from tests.support.deployment import HOUR, START, Deployment

RETENTION_DAYS = 5


@contextmanager
def _hospital(beds: int, seed: int, **options) -> Iterator[tuple[Deployment, Hospital]]:
    with scratch_database() as (_, address), closing(Deployment(address, **options)) as sepsi:
        yield sepsi, Hospital(sepsi.store, beds, seed)


def _advance(sepsi: Deployment, hospital: Hospital, hour: int) -> None:
    sepsi.set_time(START + hour * HOUR + 60)
    hospital.advance(sepsi.clock.now())


def requests(seed: int, beds: int = 200) -> Iterator[Row]:
    census = {"census": "Group/inpatients"}
    for profile, fhir in (("generic", {}), ("oracle", census), ("epic", census)):
        with _hospital(beds, seed, profile=profile, fhir=fhir) as (sepsi, hospital):
            counts = []
            for hour in range(7):
                _advance(sepsi, hospital, hour)
                counts.append(sepsi.cycle().requests)
        steady = sum(counts[1:]) / len(counts[1:])
        work = f"FHIR requests for {beds} beds, profile `{profile}`"
        yield Row(work, f"{steady:,.0f} a cycle, {counts[0]:,} in the first")


def soak(seed: int, beds: int = 60) -> Iterator[Row]:
    """Hourly cycles for 30 days. They take minutes, so autovacuum's work is done by hand daily."""
    sizes, memory = {}, {}
    with (
        _hospital(beds, seed) as (sepsi, hospital),
        multiprocessing.get_context("spawn").Pool(1) as monitor,
    ):
        for hour in range(30 * 24 + 1):
            _advance(sepsi, hospital, hour)
            settings = {
                "source_groups": {"fhir": {"url": sepsi.server.url}},
                "retention_days": RETENTION_DAYS,
            }
            _, peak = monitor.apply(monitor_cycle, (sepsi.address, sepsi.clock.now(), settings))
            if hour % 24 == 0:
                sepsi.db.execute("VACUUM")
                sizes[hour // 24] = one(sepsi.db, "SELECT pg_database_size(current_database())")
                memory[hour // 24] = peak
    for name, by_day in (("Database size", sizes), ("The monitor's peak memory", memory)):
        figures = ", ".join(f"{by_day[day] / 2**20:.0f}" for day in range(5, 31, 5))
        work = f"{name} on days 5, 10, ... 30: {beds} beds, {RETENTION_DAYS} days' retention"
        yield Row(work, f"{figures} MB", "day 20", by_day[30] / by_day[20])
