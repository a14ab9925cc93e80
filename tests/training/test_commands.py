import json
import re
import tarfile
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from sepsi.alerts.replay import score_alerts
from sepsi.errors import InputError
from sepsi.risk.model import Model
from sepsi.site import Site
from sepsi.training.cohorts.loading import load_dataset
from sepsi.training.fitting.fit import train
from sepsi.training.fitting.thresholds import fit_calibration
from sepsi.training.recipes import RECIPES
from tests.sources.fhir.http.support import hospital
from tests.support.cohorts import fhir_stay, write_ndjson, write_psv_files


@pytest.fixture(scope="module")
def data(stays):
    return load_dataset([stays], Site())[0]


def test_training_again_writes_the_same_files(sepsi, stays, model_folder, tmp_path):
    sepsi("train", *sorted(stays.iterdir(), reverse=True), "--recipe", "sepsi", "-o", tmp_path)
    written = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert written == {path.name: path.read_bytes() for path in model_folder.iterdir()}
    assert len(written) == 3 + 5


def test_the_card_describes_the_data(model_folder):
    card = Model.load(model_folder).card
    assert card.reliable
    assert {"lactate", "gcs", "history"} <= set(card.never_saw)
    assert card.results["held_out"]["stays"] == 40
    assert card.results["held_out"]["septic_stays"] == 10
    assert card.results["cross_validation"]["hourly"]["specificity"] == pytest.approx(
        0.987, abs=1e-3
    )
    pressure = card.inputs["systolic_bp"]  # drawn from a normal distribution: 120, SD 9
    assert pressure.deciles[::4] == pytest.approx([108.5, 120, 131.5], abs=0.5)
    assert (pressure.low, pressure.high) == pytest.approx((92.2, 147.8), abs=2.5)
    assert pressure.shares == pytest.approx([0.1] * 10, abs=0.01)


def test_a_recipe_is_judged_only_on_stays_that_it_did_not_fit(data):
    paper, fitted = RECIPES["sepsi"], []

    def fit(examples):
        fitted.append(set(examples.stay))
        return paper.fit(examples)

    recipe = replace(paper, fit=fit, held_out=0, calibrate=fit_calibration)
    card = train(data, recipe).model.card
    *folds, whole = fitted
    assert sorted(stay for fold in folds for stay in whole - fold) == list(range(400))
    assert list(card.results) == ["cross_validation"]
    assert card.calibration.slope != 1


def test_a_model_or_other_files_are_not_overwritten(sepsi, stays, model_folder):
    with pytest.raises(InputError, match="--replace"):
        sepsi("train", stays, "--output", model_folder)
    with pytest.raises(InputError, match="not an empty folder"):
        sepsi("train", stays, "--output", stays, "--replace")


def test_an_export_with_few_cases_gives_an_unreliable_model(sepsi, tmp_path):
    with hospital("generic") as server:
        for n in range(9):
            server.store.put(*fhir_stay(f"e-{n}", ["A41.9" if n < 3 else "I10"], rise=10))
        arguments = (tmp_path / "export", "--export", "default", "--output", tmp_path / "model")
        printed = sepsi("train", *arguments, SEPSI_FHIR_URL=server.url)
    assert "Not reliable: trained on 3 stays with sepsis and 6 without" in printed
    assert "AUROC" not in printed
    assert not Model.load(tmp_path / "model").card.reliable
    assert "**Not reliable" in (tmp_path / "model/README.md").read_text()


def test_evaluation_with_sparser_vital_signs_and_another_threshold(sepsi, stays, tmp_path):
    command = ("evaluate", stays, "--model", "sepsi_plus", "--output", tmp_path / "report.html")
    sepsi(*command, "--vitals-every", 6, "--threshold", 0.000001)
    results = json.loads((tmp_path / "report.json").read_text())
    assert results["data"]["sources"][-1] == "Vital signs were thinned to one hour in 6."
    assert results["hourly"]["scores"]["sepsi_plus"]["specificity"]["value"] == 0
    with pytest.raises(InputError, match="between 0 and 1"):
        sepsi(*command, "--threshold", 5)


def test_data_without_cases_give_no_model_and_no_accuracy(sepsi, tmp_path):
    path = write_ndjson(tmp_path / "all.ndjson", fhir_stay("a", hours=5))
    with pytest.raises(InputError, match="Too few cases to train: 0"):
        sepsi("train", path, "--output", tmp_path / "model")
    printed = sepsi("evaluate", path, "--model", "sepsi", "--output", tmp_path / "report.html")
    assert "Not reliable: evaluated on 0 stays with sepsis and 1 without" in printed
    assert "AUROC" not in printed
    with pytest.raises(InputError, match="needs no labels"):
        sepsi("calibrate", path, "--model", "sepsi", "--output", tmp_path / "model")


@pytest.mark.parametrize("goal", ["specificity", "sensitivity"])
def test_calibration_meets_its_goal(goal, sepsi, stays, data, model_folder, tmp_path):
    sepsi("calibrate", stays, "--model", model_folder, f"--{goal}", 0.9, "--output", tmp_path)
    old, new = Model.load(model_folder), Model.load(tmp_path)
    risk = new.predict(data.hours)
    right = (risk.round(6) >= new.card.threshold) == data.label
    assert 0.9 <= right[data.label == (goal == "sensitivity")].mean() < 0.92
    assert risk.mean() == pytest.approx(1000 / 12000, rel=0.01)
    assert new.weights == old.weights
    assert new.card.version != old.card.version


def test_a_budget_needs_no_labels(sepsi, model_folder, tmp_path):
    folder = write_psv_files(tmp_path / "stays", 200, seed=1)
    for path in folder.iterdir():
        path.write_text(path.read_text().replace("SepsisLabel", "Other"))
    output = tmp_path / "model"
    sepsi("calibrate", folder, "--model", model_folder, "--alerts-per-100-days", 24, "-o", output)
    model, hours = Model.load(output), load_dataset([folder], Site())[0].hours
    risk = model.predict(hours).round(6)
    alerts, _ = score_alerts(hours.stay, risk, risk >= model.card.threshold)
    assert 50 <= len(alerts) <= 60  # 250 patient-days
    assert model.card.reliable
    assert model.card.calibration == Model.load(model_folder).card.calibration


def test_the_report_agrees_with_independent_calculations(sepsi, model_folder, tmp_path):
    folder = write_psv_files(tmp_path / "<b>ward", 60, seed=2)
    sepsi("evaluate", folder, "--model", model_folder, "--output", tmp_path / "report.html")
    results = json.loads((tmp_path / "report.json").read_text())
    data = load_dataset([folder], Site())[0]

    auroc = results["hourly"]["scores"]["sepsi"]["auroc"]
    expected = roc_auc_score(data.label, Model.load(model_folder).predict(data.hours))
    assert auroc["low"] < auroc["value"] == pytest.approx(expected)
    adult_rules = {"sofa", "qsofa", "sirs", "mews", "news2"}  # those that have a threshold
    assert results["hourly"]["scores"].keys() == {"sepsi", "clock", *adult_rules}
    assert results["paper"]["fold_models"] == 5
    assert results["paper"]["table_3"]["at_paper_specificity"]["specificity"]["min"] >= 0.987
    assert not results["reliable"]

    tested = [row for row in results["paper"]["cohort"] if row["p"] is not None]
    ordered = np.sort([row["unadjusted_p"] for row in tested])
    scaled = ordered * len(ordered) / np.arange(1, len(ordered) + 1)
    adjusted = [scaled[rank:].min() for rank in range(len(scaled))]
    assert sorted(row["p"] for row in tested) == pytest.approx(adjusted)

    page = (tmp_path / "report.html").read_text()
    assert "Not reliable: evaluated on 15 stays" in page
    assert "&lt;b&gt;ward" in page
    assert set(re.findall(r'(?:src|href)="(data:|.)', page)) == {"data:", "#"}
    assert "s2-" not in page


def test_the_shipped_model_holds_its_figures_on_real_stays(sepsi, test_data, tmp_path):
    with tarfile.open(test_data / "physionet2019/test.tar.xz", "r|xz") as archive:
        for member in islice(filter(tarfile.TarInfo.isfile, archive), 1000):
            (tmp_path / Path(member.name).name).write_bytes(archive.extractfile(member).read())
    sepsi("evaluate", tmp_path, "--model", "sepsi", "--output", tmp_path / "report.html")
    results = json.loads((tmp_path / "report.json").read_text())
    assert results["paper"]["table_3"]["sepsi"]["auroc"]["mean"] > 0.95
    assert results["hourly"]["scores"]["sepsi"]["auroc"]["value"] > 0.62
    assert results["hourly"]["scores"]["sepsi"]["specificity"]["value"] > 0.975


def test_mimics_demo_has_too_few_cases(sepsi, test_data, tmp_path):
    printed = sepsi("train", test_data / "mimic-demo-fhir", "--site", "mimic", "-o", tmp_path)
    card = Model.load(tmp_path).card
    assert "Not reliable" in printed
    assert not card.reliable
    assert {"gcs", "pao2", "urine_output"} <= card.inputs.keys()
