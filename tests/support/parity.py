"""Compares what the service serves with what `sepsi score` writes for the same resources."""

import csv
import json
from collections import defaultdict
from unittest.mock import patch

import pytest
from typer.testing import CliRunner

from sepsi.cli.main import app
from sepsi.clinical.signals import INPUTS

KINDS = ("Patient", "Encounter", "Condition", "Observation", "MedicationAdministration")
REFERENCED = ("Medication", "Specimen", "Location")


def file_scores(paths, folder, *options):
    """Rows by encounter."""
    output = folder / "scores.csv"
    arguments = ["score", *map(str, paths), "--inputs", "--output", str(output), *options]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    rows = defaultdict(list)
    with output.open(newline="") as stream:
        for row in csv.DictReader(stream):
            rows[row["encounter"]].append(row)
    return rows


def server_file_scores(store, folder, *options):
    """The same for everything that a simulated server now holds."""
    export = folder / "export.ndjson"
    export.write_text(
        "".join(json.dumps(r) + "\n" for kind in KINDS + REFERENCED for r in store.all(kind))
    )
    with patch("sepsi.sources.batch.time", store.clock.now):
        return file_scores([export], folder, *options)


def assert_same_hours(served, written):
    """An open stay is served up to now, and written only up to its last measurement."""
    assert len(served) >= len(written) > 0
    if served[0]["state"] == "discharged":
        assert len(served) == len(written)
    for hour, row in zip(served, written, strict=False):
        place = (row["encounter"], row["hour"])
        assert (hour["hour"], hour["time"], hour["status"]) == (
            int(row["hour"]),
            row["time"],
            row["status"],
        ), place
        scores = {name: score["value"] for name, score in hour["scores"].items()}
        wanted = {name: float(row[name]) if row[name] else None for name in scores}
        assert scores == wanted, (place, scores, wanted)
        inputs = {name: each["value"] for name, each in hour["inputs"].items()}
        expected = {name: float(row[name]) for name in INPUTS if row[name]}
        assert inputs == expected or inputs == pytest.approx(expected, rel=2e-5), place
