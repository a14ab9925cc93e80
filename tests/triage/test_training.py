import json

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from sepsi.errors import InputError, ModelError
from sepsi.risk.card import read_folder
from sepsi.site import Site
from sepsi.training.cohorts.columns import ColumnMap
from sepsi.training.cohorts.dataset import silently
from sepsi.triage.model import TriageModel, choose
from sepsi.triage.training import fitting
from sepsi.triage.training.dataset import load_visits
from sepsi.triage.training.evaluation import class_rates
from tests.support.charts import bundle, stay
from tests.support.cohorts import write_ndjson
from tests.triage.emergencies import emergency, visit_table

WELL = {"age": 5, "systolic_bp": 105, "spo2": 98, "temperature": 37, "earlier_carbapenem": False}


def load(path, labels=None):
    return load_visits([path], Site(), labels, ColumnMap(), silently)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("visits") / "visits.csv"
    visit_table().to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def folder(sepsi, table):
    sepsi("train", table, "--recipe", "triage", "--search", 2, "--output", table.parent / "model")
    return table.parent / "model"


@pytest.fixture(scope="module")
def model(folder):
    return TriageModel(*read_folder(folder))


@pytest.mark.parametrize(
    ("probabilities", "chosen"),
    [
        ([0.0066, 0.9, 0, 0, 0.0934], 0),  # at the paper's threshold, it outranks death
        ([0.0065, 0.02, 0.9, 0, 0.0735], 1),
        ([0.006, 0.019, 0.5, 0.1, 0.375], 2),
        ([0.006, 0.019, 0.1, 0.5, 0.375], 3),
        ([0.006, 0.019, 0.3, 0.3, 0.375], 4),
    ],
)
def test_the_stepwise_choice(probabilities, chosen):
    classes = {"severe": 0.0066, "death": 0.02, "other": None, "bacteraemia": None, "none": None}
    assert choose(np.array([probabilities]), classes).tolist() == [chosen]


def test_number_needed_and_relative_risk():
    counts = [10, 140, 5, 9995]  # true and false positives, false and true negatives
    truth, called = (np.repeat(each, counts) == 1 for each in ([1, 0, 1, 0], [1, 1, 0, 0]))
    found = class_rates(truth, called)
    assert found["number_needed_to_evaluate"] == pytest.approx(15)
    assert found["relative_risk"] == pytest.approx((10 / 150) / (5 / 10_000))


def test_the_split_keeps_children_whole_and_thresholds_come_from_validation(model, table):
    visits = load(table)
    parts = fitting.split(visits, model.classes)
    assert [rows.mean() for rows in parts] == pytest.approx([0.5, 0.15, 0.35], abs=0.005)
    assert sum(len(set(visits.patient[rows])) for rows in parts) == 1250
    assert model.classes == ["severe_sepsis", "death", "other_sepsis", "bacteraemia", "none"]
    validation = visits.select(parts[1])
    risk = model.predict(validation.matrix(model.card.features))
    for at, name in enumerate(model.classes[:2]):
        others, threshold = risk[validation.outcome != name, at], model.card.classes[name]
        assert (others < threshold).mean() >= 0.995 > (others < threshold - 2e-6).mean()


def test_test_visits_do_not_shape_the_model(model, table):
    visits = load(table)
    visits.variables["systolic_bp"][fitting.split(visits, model.classes)[2]] = 100
    again = fitting.train(visits, 2).card
    assert (again.checksum, again.classes) == (model.card.checksum, model.card.classes)
    assert again.results["test"]["classes"]["severe_sepsis"]["auroc"]["value"] < 0.8


def test_the_report_uses_only_test_visits_and_finds_each_sign(sepsi, model, folder, table):
    sepsi("evaluate", table, "--model", folder, "--output", table.with_suffix(".html"))
    results = json.loads(table.with_suffix(".json").read_text())
    visits = load(table)
    test = visits.select(fitting.split(visits, model.classes)[2])
    risk = model.predict(test.matrix(model.card.features))
    assert results["visits"] == len(risk) == np.sum(list(results["confusion"].values()))
    assert [each["auroc"]["value"] for each in results["classes"].values()] == pytest.approx(
        [
            roc_auc_score(test.outcome == name, risk[:, at])
            for at, name in enumerate(results["classes"])
        ]
    )
    leading = [next(iter(summary)) for summary in results["shap"].values()]
    assert leading == ["systolic_bp", "spo2", "temperature", "earlier_carbapenem"]
    assert "Number needed to evaluate" in table.with_suffix(".html").read_text()


def test_fhir_outcomes_yield_to_a_labels_file(tmp_path):
    path = write_ndjson(
        tmp_path / "all.ndjson",
        emergency("a", ["A41.9"]),
        emergency("b"),
        emergency("c", ()),
        emergency("d", ()),
        emergency("adult", born="1990-01-01"),
    )
    assert load(path).outcome.tolist() == ["other_sepsis", "none"]
    labels = tmp_path / "labels.csv"
    labels.write_text("Encounter ID;Outcome\nEncounter/a;None\nc;Severe sepsis\nd;\n")
    assert load(path, labels).outcome.tolist() == ["none", "none", "severe_sepsis"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"temperature": 99.5}, "Many values of temperature lie outside 20 to 45"),
        ({"outcome": "sepssis"}, "line 2, column outcome: the outcome must be one of"),
        ({"age": 40}, "No visit is left"),
        ({}, "Each outcome needs 10 patients"),
    ],
)
def test_unusable_tables_are_refused(change, message, tmp_path):
    visit_table(60).assign(**change).to_csv(tmp_path / "visits.csv", index=False)
    with pytest.raises(InputError, match=message):
        fitting.train(load(tmp_path / "visits.csv"))


def test_a_sampled_search_estimates_the_same_loss(model, table, monkeypatch):
    monkeypatch.setattr(fitting, "MOST_UNEVENTFUL", 300)
    visits = load(table)
    for values in visits.variables.values():
        values[:] = np.arange(len(values)) % 2  # so that the best loss is the classes' entropy
    shares = np.unique(visits.outcome, return_counts=True)[1] / len(visits.outcome)
    (tried,) = fitting.train(visits, 1).card.trained_on["search"]
    assert tried["log_loss"] == pytest.approx(-shares @ np.log(shares), abs=0.06)


def test_changed_weights_are_refused(model):
    with pytest.raises(ModelError, match="checksum"):
        TriageModel(model.card, model.weights + b" ")


def test_the_api_answers_once_a_model_is_promoted(sepsi, deploy, folder, model):
    service = deploy()
    database = {"SEPSI_DATABASE_URL": service.address}

    def ask(**body):
        return service.api.post("/v1/triage", **body)

    assert service.client().post("/v1/triage", json=WELL).status_code == 401
    refusal = ask(json=WELL)
    assert refusal.status_code == 409
    assert "No triage model is installed" in refusal.json()["detail"]
    with pytest.raises(ModelError, match="shadow"):
        sepsi("models", "shadow", folder, **database)
    sepsi("models", "promote", folder, "--force", **database)
    assert f"triage@{model.card.version}" in sepsi("models", "list", **database)

    for change, outcome in [
        ({}, "none"),
        ({"systolic_bp": 62}, "severe_sepsis"),
        ({"spo2": 77}, "death"),
        ({"temperature": 40}, "other_sepsis"),
        ({"earlier_carbapenem": True}, "bacteraemia"),
    ]:
        (visit,) = ask(json=WELL | {"heart_rate": 110} | change).json()["visits"]
        assert visit["outcome"] == outcome
        assert not change or visit["contributors"][0]["about"] in change
    for body, reason in [({"age": 5}, "no_vital_signs"), (WELL | {"age": 18}, "adult")]:
        (visit,) = ask(json=body).json()["visits"]
        assert (visit["outcome"], visit["reason"]) == (None, reason)
    for bad in ({"temperature": 101}, {"pulse": 150}, {"spo2": "low"}, {"resourceType": "Bundle"}):
        assert ask(json=WELL | bad).status_code == 422

    earlier = stay(-999, -990, "before", "p-e", class_code="EMER")
    (visit,) = ask(content=bundle(earlier, *emergency(systolic=62, end=None))).json()["visits"]
    assert (visit["encounter"], visit["outcome"]) == ("e", "severe_sepsis")
    assert visit["values"]["earlier_stays"] == 1
    assert "spo2" in visit["missing"]
    (visit,) = ask(content=bundle(*emergency(), stay(99, None, "now", "p-e"))).json()["visits"]
    assert visit["reason"] == "not_the_latest_stay"

    service.admit("a")
    service.chart("a", 1)
    service.cycle(2)
    assert "triage" not in service.history("a")[-1]["scores"]
    sepsi("models", "rollback", "triage", **database)
    assert ask(json=WELL).status_code == 409
