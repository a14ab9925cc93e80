import hashlib
import statistics

import numpy as np
import pytest
import xgboost
from msgspec.structs import replace

from sepsi.clinical.hours import Hours
from sepsi.clinical.stays.stay import Stay
from sepsi.errors import ModelError
from sepsi.risk.card import Calibration
from sepsi.risk.features.feature import tabulate
from sepsi.risk.features.paper import paper_features
from sepsi.risk.gapless import Gapless
from sepsi.risk.model import Model, shipped_models
from sepsi.runtime.bundled import bundled
from tests.support.charts import at, chart, measured

SICK = [("heart_rate", 0, 125), ("temperature", 1, 39.2), ("lactate", 2, 4), ("wbc", 2, 19)]


@pytest.fixture(scope="module")
def sepsi():
    return Model.load(bundled("models") / "sepsi")


def features(hours):
    table = tabulate(paper_features, hours)
    return dict(zip(table.names, table.matrix.T, strict=True))


def test_the_papers_statistics_cover_three_hours_of_carried_values():
    found = features(chart(heart_rate={0: 60, 1.2: 99, 1.9: 90, 4: 120}, until=4))
    for hour, window in ((2, [60, 60, 90]), (4, [90, 90, 120])):
        names = ("mean", "std", "median", "min", "max", "last")
        expected = (statistics.mean, statistics.stdev, statistics.median, min, max, lambda w: w[-1])
        assert [found[f"heart_rate_{name}"][hour] for name in names] == pytest.approx(
            [compute(window) for compute in expected]
        )
    assert np.isnan(found["lactate_mean"]).all()


def test_a_comorbidity_counts_from_when_it_was_known():
    stay = Stay("e", "p", at(0), at(2), 70, comorbidities=(("cancer", at(1)),))
    found = features(Hours.of([stay], measured(SICK)))
    assert found["history_cancer"].tolist() == [0, 1, 1]
    assert found["admission_month"].tolist() == [3, 3, 3]


def test_predictors_that_a_shipped_model_never_saw_do_not_move_it():
    unseen = [("gcs", 1, 5), ("pao2", 1, 55), ("urine_output", 2, 10)]
    plain = Stay("e", "p", at(0), at(5), 70, dated=False)
    known = replace(plain, dated=True, comorbidities=(("cancer", at(0)),))
    for model in shipped_models():
        with_them = model.predict(Hours.of([known], measured(SICK + unseen)))
        np.testing.assert_array_equal(with_them, model.predict(Hours.of([plain], measured(SICK))))


def test_a_model_that_differs_from_its_card_is_refused(sepsi):
    with pytest.raises(ModelError, match="checksum"):
        Model(sepsi.card, sepsi.weights + b" ")
    with pytest.raises(ModelError, match="do not fit"):
        Model(replace(sepsi.card, features=sepsi.card.features[1:]), sepsi.weights)
    for later in ({"format": 2}, {"feature_set": "new"}, {"features": ["age", "new"]}):
        with pytest.raises(ModelError, match="Upgrade Sepsi"):
            Model(replace(sepsi.card, **later), sepsi.weights)
    with pytest.raises(ModelError, match="cannot be read"):
        Model(replace(sepsi.card, checksum=hashlib.sha256(b"{junk").hexdigest()), b"{junk")


def test_a_model_computes_only_its_cards_features_in_the_cards_order(sepsi):
    rows = np.array([[60, 70], [60, 140]] * 20)
    trees = xgboost.train({"nthread": 1}, xgboost.DMatrix(rows, rows[:, 1] > 100), 3)
    weights = bytes(trees.save_raw("ubj"))
    card = replace(
        sepsi.card,
        features=["age", "heart_rate_last"],
        checksum=hashlib.sha256(weights).hexdigest(),
    )
    hours, read = chart(heart_rate={0: 70, 1: 140}, lactate=4, until=1), set()
    series = hours.timeline.series
    hours.timeline.series = lambda name: read.add(name) or series(name)

    assert Model(card, weights).margin(hours).tolist() == trees.inplace_predict(rows[:2]).tolist()
    assert read == {"heart_rate"}


def test_a_calibration_moves_the_log_odds(sepsi):
    hours = chart(*SICK, until=5)
    booster = xgboost.Booster(model_file=bytearray(sepsi.weights))
    raw = booster.predict(xgboost.DMatrix(tabulate(paper_features, hours).matrix)).astype(float)
    assert sepsi.predict(hours) == pytest.approx(raw, rel=1e-5)
    halved = Model(replace(sepsi.card, calibration=Calibration(0.5, -2)), sepsi.weights)
    odds = np.sqrt(raw / (1 - raw)) * np.exp(-2)
    assert halved.predict(hours) == pytest.approx(odds / (1 + odds), rel=1e-3)


def test_an_explanation_credits_the_signal_that_decided(sepsi):
    hours = chart(heart_rate={0: 70, 20: 140}, temperature=37, until=39)
    matrix, fast = tabulate(paper_features, hours).matrix, hours.last("heart_rate") > 100
    settings = {"objective": "binary:logistic", "nthread": 1}
    weights = bytes(xgboost.train(settings, xgboost.DMatrix(matrix, fast), 1).save_raw("ubj"))
    model = Model(replace(sepsi.card, checksum=hashlib.sha256(weights).hexdigest()), weights)
    explained, margin = model.explain(hours), model.margin(hours)
    assert explained[0] == []
    assert [(each.about, each.weight) for each in explained[-1]] == [
        ("heart_rate", pytest.approx(margin[-1] - margin.mean(), abs=1e-3))
    ]


def test_contributors_come_largest_first(sepsi):
    hours = chart(*SICK, until=5)
    weights = [each.weight for each in sepsi.explain(hours)[-1]]
    assert len(weights) > 1
    assert weights == sorted(weights, reverse=True)
    assert sepsi.explain(hours[np.arange(0)]) == []


def test_only_extreme_values_are_unusual(sepsi):
    unusual = sepsi.unusual(chart(heart_rate={1: 80, 2: 230, 3: 25}, until=3))
    assert unusual["heart_rate"].tolist() == [False, False, True, True]
    assert not unusual["lactate"].any()


@pytest.mark.parametrize("model", shipped_models(), ids=lambda model: model.card.name)
def test_an_hour_has_the_same_risk_among_its_repeats_as_alone(model):
    hours = chart(heart_rate={1: 80, 9: 130, 17: 95}, temperature={1: 37, 9: 39.5}, until=30)
    alone = [model.predict(hours[np.array([row])])[0] for row in range(len(hours))]
    np.testing.assert_array_equal(model.predict(hours), alone)


def test_trees_without_gaps_give_exactly_the_same_margins():
    random = np.random.default_rng(0)
    matrix = random.normal(size=(5000, 6)).astype(np.float32)
    label = matrix[:, 0] * matrix[:, 1] + random.normal(size=5000) > 0
    matrix[random.random(matrix.shape) < 0.2 + 0.2 * label[:, None]] = np.nan
    booster = xgboost.train({"max_depth": 7, "nthread": 1}, xgboost.DMatrix(matrix, label), 20)

    expected = booster.inplace_predict(matrix, predict_type="margin")

    assert (Gapless(booster).margin(matrix) == expected).all()
