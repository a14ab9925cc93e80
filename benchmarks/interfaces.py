"""How long a person waits for pages and commands, on small and large inputs."""

import random
import uuid
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path

import httpx

from benchmarks.files import sepsi
from benchmarks.load import waits
from benchmarks.population import Population
from benchmarks.results import Row, by_size, duration, median_seconds
from benchmarks.service import FULL_WINDOW
from benchmarks.stage import served, staged
from sepsi.sources.files import find_files
from sepsi.store.database import connect, one
from tests.support.processes import run
from tests.triage.emergencies import visit_table


def pages(seed: int, stays: int) -> Iterator[Row]:
    yield from by_size("stays", {size: _pages(seed, size) for size in (100, stays)})


def _pages(seed: int, stays: int) -> dict[str, float]:
    with staged(Population(stays, FULL_WINDOW, seed), score_history=24) as stage:
        stage.render_next_hour()
        stage.start_cycle().get()
        with connect(stage.address) as db:
            sickest = "SELECT {} FROM stays ORDER BY risk DESC LIMIT 1"
            pk, patient = one(db, sickest.format("pk")), one(db, sickest.format("patient"))
            ongoing = (
                "SELECT array_agg(id) FROM alerts WHERE priority = 'high' AND closed_at IS NULL"
            )
            high = one(db, ongoing)
        with served(stage) as process:
            api = process.api
            assert api.post("/sign-in", data={"key": process.key}).status_code == 303
            call = {
                "hook": "patient-view",
                "hookInstance": str(uuid.uuid4()),
                "context": {"patientId": patient, "userId": "Practitioner/1"},
            }
            requests = {
                "The board": lambda: api.get("/"),
                "The board, one ward": lambda: api.get("/?ward=Ward 1"),
                "A patient's page": lambda: api.get(f"/chart/{pk}"),
                "A CDS Hooks call": lambda: api.post("/cds-services/sepsis-alert", json=call),
                "`GET /v1/scores`, up to 500": lambda: api.get("/v1/scores"),
                "`GET /metrics`": lambda: api.get("/metrics"),
            }
            return waits(requests, 9) | _care(api, high)


def _care(api: httpx.Client, alerts: list[int]) -> dict[str, float]:
    """Every `high` alert is acknowledged, and then confirmed, which starts its care bundle."""
    times = {}
    for action, work in (("acknowledge", "Acknowledging"), ("confirm", "Confirming")):
        sent = (api.post(f"/v1/alerts/{id}/{action}") for id in alerts)
        times |= waits({f"{work} an alert": partial(next, sent)}, len(alerts))
    bundle = f"/v1/alerts/{alerts[0]}/care-bundle"
    reasons = ({"reason": f"Reason {number}"} for number in count())
    requests = {
        "`GET /v1/care-bundles`, up to 200": lambda: api.get("/v1/care-bundles"),
        "An alert's care bundle": lambda: api.get(bundle),
        "Marking one of its items": lambda: api.put(
            f"{bundle}/antibiotics/not-indicated", json=next(reasons)
        ),
        "The board, with those clocks running": lambda: api.get("/"),
    }
    return times | waits(requests, 9)


def triage(folder: Path, seed: int) -> Iterator[Row]:
    times = {}
    for size in (2_500, 100_000):
        table, model = folder / "visits.csv", folder / f"triage-{size}"
        visit_table(size, seed).to_csv(table, index=False)
        arguments = ("train", table, "--recipe", "triage", "--output", model)
        times[size] = {
            "`sepsi train --recipe triage`": median_seconds(lambda a=arguments: sepsi(*a), 1)
        }
    yield from by_size("visits", times)
    with (
        staged(Population(1, FULL_WINDOW, seed), score_history=1) as stage,
        served(stage) as process,
    ):
        assert run("models", "promote", model, "--force", database_url=stage.address)[0] == 0
        child = {"age": 7, "heart_rate": 168, "temperature": 39.6}
        seconds = median_seconds(
            lambda: process.api.post("/v1/triage", json=child).raise_for_status(), 21
        )
    yield Row("`POST /v1/triage`", duration(seconds))


def commands(folder: Path, seed: int, physionet: Path | None) -> Iterator[Row]:
    yield Row("`sepsi --help`", duration(median_seconds(lambda: sepsi("--help"), 5)))
    if physionet:
        (files,) = find_files([physionet]).values()
        random.Random(seed).shuffle(files)
        yield from by_size(
            "stays", {len(some): _commands(folder, some) for some in (files[:500], files[:6000])}
        )


def _commands(folder: Path, files: list[Path]) -> dict[str, float]:
    out = folder / str(len(files))
    arguments = {
        "score": ("--output", out / "scores.csv"),
        "evaluate": ("--model", "sepsi_plus", "--output", out / "report.html"),
        "train": ("--output", out / "model"),
    }
    return {
        f"`sepsi {name}`, PhysioNet": median_seconds(lambda a=(name, *files, *rest): sepsi(*a), 1)
        for name, rest in arguments.items()
    }
