"""Which labels training and evaluation go by."""

import json

import pytest

from sepsi.errors import InputError
from tests.support.care import infected
from tests.support.charts import at, observed
from tests.support.cohorts import fhir_stay, write_ndjson


def evaluated(sepsi, tmp_path, stays, *options):
    path, report = write_ndjson(tmp_path / "stays.ndjson", *stays), tmp_path / "report.html"
    sepsi("evaluate", path, "--model", "sepsi_plus", "--output", report, *options)
    return json.loads(report.with_suffix(".json").read_text())


def labels(tmp_path, *rows):
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    return "--labels", tmp_path / "labels.csv"


def test_a_definition_replaces_the_codes(sepsi, tmp_path):
    stays = [fhir_stay(name, rise=30) + infected(f"p-{name}", at(28), name) for name in "ab"]
    stays.append(fhir_stay("coded", ["A41.9"], rise=30))
    assert evaluated(sepsi, tmp_path, stays)["data"]["septic_stays"] == 1
    data = evaluated(sepsi, tmp_path, stays, "--definition", "sepsis3")["data"]
    assert (data["septic_stays"], "Sepsis-3" in data["sources"][0]) == (2, True)


@pytest.mark.parametrize("command", ["train", "calibrate"])
def test_a_definition_that_can_judge_nobody_says_why(sepsi, stays, command, tmp_path):
    model = ["--model", "sepsi_plus"] * (command == "calibrate")
    with pytest.raises(InputError, match="No medication orders or doses"):
        sepsi(command, stays, *model, "--output", tmp_path / "new", "--definition", "ase")


def shocked(name):
    own = {"patient": f"p-{name}", "encounter": name}
    return fhir_stay(name) + [observed("8480-6", 70, "mm[Hg]", hour, **own) for hour in (9, 9.5)]


def test_a_review_sample_stands_alone_and_is_weighted_back(sepsi, tmp_path):
    stays = [*map(shocked, ("a1", "a2", "a3", "a4")), *(fhir_stay(f"q{n}") for n in range(20))]
    rows = ["a1,1,12,1", "a2,0,,1", "q0,1,12,0", "q1,0,,0", "q2,0,,0", "q3,0,,0"]
    sample = labels(tmp_path, "encounter,sepsis,onset,alerted", *rows)
    results = evaluated(sepsi, tmp_path, stays, *sample)
    # An alerted stay stands for 4 / 2, and another for 20 / 4.
    overall = results["policy"]["settings"]["all"]
    assert (results["data"]["stays"], results["data"]["weighted"]) == (6, True)
    assert overall["septic_stays_high"]["value"] == pytest.approx(2 / (2 + 5))
    assert overall["other_stays_high"]["value"] == pytest.approx(2 / (2 + 15))
    # Ten of a septic stay's 16 hours are septic, and the other stays have 73.
    observed_share = results["hourly"]["calibration"]["observed"]
    assert observed_share == pytest.approx(7 * 10 / (7 * 16 + 17 * 73))

    alone = evaluated(sepsi, tmp_path, stays[:2] + stays[4:8], *sample)
    assert any("cannot be weighted back" in warning for warning in alone["warnings"])


def test_corrections_say_how_many_stays_were_not_reviewed(sepsi, tmp_path):
    corrections = labels(tmp_path, "encounter,sepsis,onset", "a,1,12")
    data = evaluated(sepsi, tmp_path, list(map(fhir_stay, "abc")), *corrections)["data"]
    assert data["stays"] == 3
    assert "holds for 2 stays without a review" in (tmp_path / "report.html").read_text()
