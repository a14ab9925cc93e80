"""The cycle at the scale of a health system."""

import statistics
from collections.abc import Iterator
from pathlib import Path

from benchmarks import polling
from benchmarks.peers import peer_seconds
from benchmarks.population import Population
from benchmarks.results import Row, duration, faster, median_seconds
from benchmarks.stage import Stage, served, staged
from sepsi.store.database import connect, one

FULL_WINDOW = 120  # hours


def _cycles(stage: Stage, count: int) -> tuple[float, int, list[Path]]:
    """The median seconds, the peak memory, and the last hour's pages."""
    times = []
    for _ in range(count):
        pages = stage.render_next_hour()
        stage.rest()
        report, memory = stage.start_cycle().get()
        assert report.values_taken == 11 * stage.population.stays, report
        times.append(report.seconds)
    return statistics.median(times), memory, pages


def _care(stage: Stage) -> str:
    """What the cycles have had to follow, beside the scores."""
    with connect(stage.address) as db:
        alerts = one(db, "SELECT count(*) FROM alerts WHERE closed_at IS NULL")
        bundles = one(db, "SELECT count(*) FROM bundles WHERE stopped_at IS NULL")
    assert alerts and bundles, "The hospital is too small for anyone to be septic."
    return f"{alerts:,} open alerts, {bundles:,} running bundles"


def _pull_of_changes(stage: Stage, cycle_seconds: float) -> Row:
    changed, times = max(stage.population.stays // 100, 1), []
    for _ in range(5):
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
        work = f"A cycle: {stays:,} stays, {10 * stays:,} new Observations, {_care(stage)}"
        work += f" ({memory / 2**20:.0f} MB)"
        yield faster(work, seconds, "fhir.resources", peer_seconds("validate", *pages), 5)
        yield _pull_of_changes(stage, seconds)
        yield polling.during_a_cycle(stage)
        if not larger:
            yield from polling.rates(stage)
    if larger:
        with staged(Population(10 * stays, FULL_WINDOW, seed), score_history=24) as stage:
            longer, memory, _ = _cycles(stage, 3)
            work = f"A cycle: {10 * stays:,} stays, {100 * stays:,} new Observations"
            yield Row(
                work,
                duration(longer),
                f"a tenth: {duration(seconds)}",
                longer / seconds,
                at_most=11,
            )
            yield Row(
                "Its peak memory", f"{memory / 2**20:.0f} MB", "2 GB", memory / 2e9, at_most=1
            )
            yield from polling.rates(stage)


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
