"""The CAN-SOFA classifier: trained on one population, and tried on another."""

import json

import pytest

from sepsi.errors import InputError, ModelError
from sepsi.risk.features.can_sofa import can_sofa_features
from sepsi.risk.model import Model
from sepsi.risk.scorer import Scorer
from sepsi.site import Site
from sepsi.training.fitting.folder import open_model
from tests.support.charts import chart
from tests.support.cohorts import write_psv_files

NAME = "can_sofa_model"


def write_children(folder, count):
    for path in write_psv_files(folder, count, septic_every=2, seed=3).iterdir():
        header, *rows = (line.split("|") for line in path.read_text().split())
        lines = [header, *([*row[:6], "14", *row[7:]] for row in rows)]
        path.write_text("\n".join(map("|".join, lines)))
    return folder


@pytest.fixture(scope="module")
def children(tmp_path_factory):
    return write_children(tmp_path_factory.mktemp("children"), 200)


def threshold(model, site=None):
    return Scorer([model], site or Site()).definitions[NAME].threshold


def test_equal_derangement_gives_equal_features_at_any_age():
    toddler = chart(
        age=3, heart_rate=140, respiratory_rate=44, creatinine=0.9, mean_bp=31, crp=18.6
    )
    adult = chart(age=50, heart_rate=90, respiratory_rate=40, creatinine=2, mean_bp=35, crp=18.6)
    for hours in (toddler, adult):
        found = [feature.compute()[0] for feature in can_sofa_features(hours)][:5]
        assert found == pytest.approx([1, 2, 2.32, 1.5, 2], abs=0.006)  # CRP as in Table 3


def test_the_shipped_model_scores_children_and_never_alerts():
    model = open_model(NAME).model
    assert threshold(model) is threshold(model, Site(thresholds={NAME: 0.01})) is None
    scorer = Scorer([model], Site())
    child, adult = (scorer.score(chart(heart_rate=170, age=age)).results[NAME] for age in (3, 50))
    assert (child.value[0] > 0, adult.value[0] > 0) == (True, False)


def test_only_enough_labelled_children_let_it_be_promoted(
    sepsi, stays, children, tmp_path, new_database
):
    database = {"SEPSI_DATABASE_URL": new_database()}
    with pytest.raises(InputError, match="No child's stay"):
        sepsi("calibrate", stays, "--model", NAME, "-o", tmp_path / "adults")
    sepsi("train", stays, "--recipe", NAME, "-o", tmp_path / "adults")
    few = write_children(tmp_path / "few-stays", 20)
    sepsi("calibrate", few, "--model", tmp_path / "adults", "-o", tmp_path / "few")
    for name in ("adults", "few"):
        with pytest.raises(ModelError, match="unvalidated in children"):
            sepsi("models", "promote", tmp_path / name, "--force", **database)

    sepsi("calibrate", children, "--model", tmp_path / "adults", "-o", tmp_path / "enough")

    assert "is in force" in sepsi("models", "promote", tmp_path / "enough", **database)
    assert threshold(Model.load(tmp_path / "enough")) > 0


def test_training_on_children_and_evaluating_on_adults(sepsi, children, tmp_path):
    adults, folder = write_psv_files(tmp_path / "adults", 20), tmp_path / "model"
    sepsi("train", children, adults, "--recipe", NAME, "--population", "children", "-o", folder)
    card = Model.load(folder).card
    assert (card.trained_on["stays"], card.alerting) == (200, "on")

    found = {}
    for options in ((), ("--population", "adults")):
        sepsi("evaluate", children, adults, "--model", folder, *options, "-o", tmp_path / "r.html")
        results = json.loads((tmp_path / "r.json").read_text())
        found[results["data"]["stays"]] = results["hourly"]["scores"].keys() & {"phoenix", "sofa"}
    assert found == {200: {"phoenix"}, 20: {"sofa"}}
