"""The simulated hospital over time: what a cycle asks of its server, and a month's footprint."""

import multiprocessing
import statistics
from collections.abc import Iterator
from contextlib import closing, contextmanager

from benchmarks.results import Row
from benchmarks.stage import monitor_cycle, scratch_database
from sepsi.runtime.clock import Clock
from sepsi.simulator.feed import FeedStore
from sepsi.simulator.hospital import Hospital
from sepsi.store.database import one
from tests.support.deployment import HOUR, START, Deployment
from tests.support.feed import FeedDeployment

RETENTION_DAYS = 5
# Six hours' re-reads fall due together at hour 30, so the counted hours have their share.
_FIRST_DAY, _COUNTED_HOURS = (0, 6, 12, 18, 23, 24), range(25, 31)


@contextmanager
def _hospital(
    beds: int, seed: int, kind: type[Deployment] = Deployment, **options
) -> Iterator[tuple[Deployment, Hospital]]:
    with scratch_database() as (_, address), closing(kind(address, **options)) as sepsi:
        yield sepsi, Hospital(sepsi.store, beds, seed)


def _advance(sepsi: Deployment, hospital: Hospital, hour: int) -> None:
    sepsi.set_time(START + hour * HOUR + 60)
    hospital.advance(sepsi.clock.now())


def requests(seed: int, beds: int = 200) -> Iterator[Row]:
    """After a first day, when discharges and re-reads have reached their usual number."""
    listed = {"census": "Group/inpatients"}
    for profile, fhir, with_feed, goal in (
        ("generic", {}, False, None),
        ("oracle", listed, False, None),
        ("epic", listed, False, 700),
        ("epic", listed, True, 100),
    ):
        store = FeedStore(Clock(START, speed=0))
        options = {"profile": profile, "fhir": fhir, "store": store}
        if with_feed:
            options |= {"with_fhir": True, "hl7": {"complete": True}}
        kind = FeedDeployment if with_feed else Deployment
        with _hospital(beds, seed, kind, **options) as (sepsi, hospital):
            counts = []
            for hour in (*_FIRST_DAY, *_COUNTED_HOURS):
                _advance(sepsi, hospital, hour)
                if with_feed:
                    sepsi.send(*store.outbox)
                store.outbox.clear()
                counts.append(sepsi.cycle().requests)
        hourly = statistics.mean(counts[-len(_COUNTED_HOURS) :])
        work = f"FHIR requests for {beds} beds, `{profile}`{' beside a complete feed' * with_feed}"
        ours = f"{hourly:,.0f} an hour, {counts[0]:,} in the first"
        yield Row(work, ours, f"{goal}", hourly / goal, at_most=1) if goal else Row(work, ours)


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
