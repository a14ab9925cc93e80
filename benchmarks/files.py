"""Reading FHIR, `sepsi score`, and the lead model on PhysioNet stays."""

import random
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.peers import peer_seconds
from benchmarks.population import Population
from benchmarks.results import Row, faster, median_seconds
from sepsi.clinical.hours import Hours
from sepsi.clinical.stays.cohort import Cohort
from sepsi.risk.model import shipped_models
from sepsi.risk.scorer import Scorer
from sepsi.runtime.parallel import in_parallel
from sepsi.site import Site
from sepsi.sources.fhir.reading.reader import Reader
from sepsi.sources.files import find_files, load


def sepsi(*arguments: object) -> None:
    command = [sys.executable, "-m", "sepsi", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)


def reading(folder: Path, seed: int) -> Iterator[Row]:
    for stays, repeats, goal in ((2, 51, 5), (100, 3, 10)):
        body, path = Population(stays, 50, seed).bundle(), folder / "bundle.json"
        path.write_bytes(body)

        def read(body: bytes = body, stays: int = stays) -> None:
            reader = Reader(Site())
            reader.add_json(body)
            assert len(reader.batch().measurements) == stays * 550

        ours, work = median_seconds(read, 2 * repeats + 1), f"Read {stays * 500:,} Observations"
        yield faster(
            work, ours, "HealthChain", peer_seconds("healthchain", path, repeats=repeats), goal
        )
        theirs = peer_seconds("validate", path, repeats=min(repeats // 3, 5))
        yield faster(work, ours, "fhir.resources", theirs, 40)


def score_command(folder: Path, seed: int) -> Iterator[Row]:
    path = folder / "bundle.json"
    path.write_bytes(Population(300, 100, seed).bundle())
    ours = median_seconds(lambda: sepsi("score", path, "--output", folder / "scores.csv"), 3)
    work = "`sepsi score`, 300,000 Observations, whole process"
    yield faster(work, ours, "fhir.resources", peer_seconds("validate", path), 10)


def lead_model(folder: Path, seed: int, physionet: Path) -> Iterator[Row]:
    (files,) = find_files([physionet]).values()
    random.Random(seed).shuffle(files)
    held_out = len(files) // 4
    fitting, listing = folder / "fitting", folder / "scored"
    fitting.write_text("\n".join(str(path.resolve()) for path in files[held_out:][:12_000]))
    scorer = Scorer(shipped_models(), Site())
    predict = scorer.models[scorer.lead].predict
    for stays in (500, 5000):
        scored = files[:held_out][:stays]
        listing.write_text("\n".join(str(path.resolve()) for path in scored))
        (cohort,) = load(scored, Site())

        def risks(cohort: Cohort = cohort) -> np.ndarray:
            batches = Hours.batches(cohort.stays, cohort.measurements)
            return np.concatenate(list(in_parallel(predict, batches)))

        hours, ours = np.isfinite(risks()).sum(), median_seconds(risks, 7)
        theirs = peer_seconds("prodrome", fitting, listing, repeats=7)
        work = f"Features and `{scorer.lead}`, {hours:,} PhysioNet hours"
        yield faster(work, ours, "prodrome", theirs, 2)
