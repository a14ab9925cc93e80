import json

import numpy as np
import pytest
from scipy.special import logit

from sepsi.errors import InputError
from sepsi.risk.classifier import Classifier
from sepsi.risk.model import Model
from sepsi.training.variability import classifiers
from sepsi.training.variability.classifiers import CLASSIFIERS, exported, pipeline_of
from tests.support.cohorts import write_psv_files


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_stored_weights_give_scikit_learns_output(name):
    random = np.random.default_rng(0)
    table = random.normal(5, [1, 2, 3, 4], (200, 4))
    used, septic = table[:, [1, 3]], table[:, 1] + random.normal(0, 2, 200) > 5
    pipeline = pipeline_of(name).fit(used[:100], septic[:100])
    stored = Classifier.load(exported(pipeline, [1, 3], 4).save_raw("json"))
    if hasattr(pipeline, "decision_function"):
        expected = pipeline.decision_function(used)
    else:
        expected = logit(pipeline.predict_proba(used)[:, 1])
    assert stored.inplace_predict(table) == pytest.approx(expected, abs=1e-8)


def test_the_study_finds_a_planted_sign(sepsi, tmp_path, monkeypatch):
    """Before sepsis, breathing swings four times as far."""
    monkeypatch.setattr(classifiers, "FOLDS", 2)
    stays, folder = write_psv_files(tmp_path / "stays", 80, septic_every=2), tmp_path / "model"
    for path in stays.iterdir():
        header, rows = path.read_text().split()[0], np.loadtxt(path, delimiter="|", skiprows=1)
        rows[:, 5] = 30 + (rows[:, 5] - 16) * (1 + 3 * rows[-1, -1])
        np.savetxt(path, rows, "%.1f", "|", header=header, comments="")

    sepsi("train", stays, "--recipe", "variability", "--output", folder)

    card, weights = Model.load(folder).card, json.loads((folder / "classifier.json").read_text())
    assert (card.feature_set, card.alerting) == ("variability_60_minutes", "off")
    assert "respiratory_rate_mean_change" in [card.features[at] for at in weights["columns"]]
    assert card.results["cross_validation"]["hourly"]["auroc"] > 0.8
    report = (folder / "report.html").read_text()
    assert all(name in report for name in CLASSIFIERS)
    assert report.count("<img") == 4

    sepsi("calibrate", stays, "--model", folder, "--output", tmp_path / "calibrated")
    after = Model.load(tmp_path / "calibrated").card.results["calibration"]
    assert after["hourly"]["specificity"] >= 0.987


def test_too_few_monitored_stays_are_refused(sepsi, tmp_path):
    stays = write_psv_files(tmp_path / "stays", 12)
    with pytest.raises(InputError, match="3 with sepsis and 9 without"):
        sepsi("train", stays, "--recipe", "variability", "--output", tmp_path / "model")
