"""The shipped `sepsi_plus`: no clock, a memory of 72 hours, and clinical sense."""

import numpy as np
import pytest

from sepsi.clinical.hours import Hours
from sepsi.clinical.signals import SIGNALS
from sepsi.clinical.stays.stay import Stay
from sepsi.risk.card import Calibration
from sepsi.risk.explanations import in_words
from sepsi.risk.features.feature import tabulate
from sepsi.risk.features.plus import plus_features
from sepsi.risk.model import Contributor, Model
from sepsi.runtime.bundled import bundled
from tests.support.charts import START, at, chart, measured, plain

VITALS = {"heart_rate": 74, "respiratory_rate": 15, "temperature": 36.8, "spo2": 98}
VITALS |= {"systolic_bp": 122, "diastolic_bp": 72}
BASIC = {"wbc": 7, "platelets": 250, "hemoglobin": 13.5, "hematocrit": 41, "creatinine": 0.9}
BASIC |= {"bun": 14, "potassium": 4.1, "chloride": 102, "bicarbonate": 25, "glucose": 100}
WIDE = BASIC | {"calcium": 9.3, "magnesium": 2, "phosphate": 3.4, "ast": 22, "bilirubin": 0.6}
WIDE |= {"alkaline_phosphatase": 70, "ptt": 29, "lactate": 1, "fio2": 0.21, "gcs": 15}
SEPTIC = {"heart_rate": 122, "respiratory_rate": 28, "temperature": 39.2, "spo2": 92}
SEPTIC |= {"systolic_bp": 88, "diastolic_bp": 48}
SEPTIC_LABS = {"wbc": 19, "lactate": 4.1, "creatinine": 1.9, "bun": 34, "platelets": 130}


@pytest.fixture(scope="module")
def model():
    return Model.load(bundled("models") / "sepsi_plus")


def every(period, values, start=0, until=480):
    return [(name, hour, v) for hour in range(start, until, period) for name, v in values.items()]


def features(hours):
    table = tabulate(plus_features, hours)
    return dict(zip(table.names, table.matrix.T, strict=True))


def septic_after_four_days(period):
    well = every(period, VITALS, until=96) + every(24, BASIC, 5, 96)
    sick = every(period, SEPTIC, 96, 109) + every(24, BASIC | SEPTIC_LABS, 101, 109)
    return chart(*well, *sick, until=108)


@pytest.mark.parametrize("labs", [{}, BASIC, WIDE], ids=["no labs", "basic labs", "wide labs"])
@pytest.mark.parametrize("period", [1, 4, 6, 8, 12])
def test_a_well_patient_does_not_drift(model, period, labs):
    for age, first_labs in ((30, 0), (60, 6), (85, 14)):
        hours = chart(*every(period, VITALS), *every(24, labs, first_labs), until=479, age=age)
        days = model.predict(hours).reshape(20, 24)

        assert days[4].tolist() == days[19].tolist()
        assert days[4].mean() <= 2 * days[0].mean()
        assert days.max() < model.card.threshold / 3


def test_nothing_older_than_72_hours_matters():
    random = np.random.default_rng(0)
    charted = [name for name, signal in SIGNALS.items() if signal.kind == "level"]

    def values(names, start, end):
        return [
            (name, hour, round(random.uniform(*SIGNALS[name].plausible), 2))
            for name in names
            for hour in random.uniform(start, end, 12)
        ]

    # The first hours are spared, since a derived value may draw on a setting from just before.
    recent, old = values(charted[::2], 137, 200), values(charted, 0, 127.99)
    stays = [[Stay("e", "p", start, at(200), 60)] for start in (START, at(128))]
    long, short = Hours.of(stays[0], measured(old + recent)), Hours.of(stays[1], measured(recent))

    assert {name: plain(each[-1:]) for name, each in features(long).items()} == {
        name: plain(each[-1:]) for name, each in features(short).items()
    }


def test_a_stay_is_not_touched_by_its_neighbour_in_the_batch():
    sick = measured(every(1, SEPTIC | SEPTIC_LABS | {"fio2": 0.6}, until=30), "q", "other")
    own = measured(every(4, VITALS, until=10))
    stays = [Stay("other", "q", START, at(29), 70), Stay("e", "p", START, at(9), 60)]

    together = tabulate(plus_features, Hours.of(stays, own.join([sick, own]))).matrix[30:]

    np.testing.assert_array_equal(
        together, tabulate(plus_features, Hours.of(stays[1:], own)).matrix
    )


@pytest.mark.parametrize("period", [1, 4, 6])
def test_textbook_sepsis_scores_far_above_a_well_patient(model, period):
    risk = model.predict(septic_after_four_days(period))
    assert risk[108] > 8 * risk[:96].max()


@pytest.mark.parametrize(
    ("oxygen", "ventilated"),
    [
        ({"fio2": 0.21}, False),
        ({"fio2": 0.32}, False),  # a nasal cannula at 3 L/min
        ({"fio2": 0.44, "oxygen_flow": 6}, False),
        ({"fio2": 0.6, "ventilated": 0}, False),
        ({"fio2": 0.5}, True),
        ({"etco2": 35}, True),
        ({"fio2": 0.3, "ventilated": 1}, True),
    ],
)
def test_ward_oxygen_is_not_ventilation(model, oxygen, ventilated):
    hours = chart(*every(4, VITALS | oxygen, until=100), until=99)
    on_air = chart(*every(4, VITALS, until=100), until=99)

    assert features(hours)["ventilation_24h"][-1] == (24 if ventilated else 0)
    assert (model.predict(hours) == model.predict(on_air)).all() != ventilated


def test_what_the_public_data_lack_has_no_effect(model):
    unseen = {"gcs": 6, "pao2": 55, "urine_output": 5, "crp": 250, "bands": 30}
    rounds = every(4, VITALS, until=48)

    assert unseen.keys() <= set(model.card.never_saw)
    np.testing.assert_array_equal(
        model.predict(chart(*rounds, *every(2, unseen, until=48), until=47)),
        model.predict(chart(*rounds, until=47)),
    )


def test_features_by_hand():
    hours = chart(
        temperature={0: 37, 10: 39.5, 28: 38, 30: 37.5},
        wbc={2: 9, 26: 16},
        lactate={29.5: 3},
        until=30,
    )
    found = {name: plain(values[-1:])[0] for name, values in features(hours).items()}
    expected = {
        "temperature": 37.5,
        "temperature_max_6h": 38,
        "temperature_max_24h": 39.5,
        "temperature_drift": 37.75 - 38,
        "wbc_change": 7,
        "lactate_change": 0,
        "lactate_age": 0.5,
        "tests_6h": 2,
        "abnormal_signs": 1,
        "heart_rate": None,
    }
    assert {name: found[name] for name in expected} == expected


def test_an_explanation_names_what_is_wrong(model):
    hours = septic_after_four_days(4)[np.array([108])]
    (reasons,) = in_words(model.explain(hours), hours)

    fever = next(each for each in reasons if each["about"] == "temperature")
    assert fever["text"].startswith("Temperature 39.2 °C")
    assert (fever["value"], fever["measured_at"]) == (39.2, "2024-03-05T12:00:00Z")


@pytest.mark.parametrize(
    ("about", "feature", "text"),
    [
        ("temperature", "temperature", "Temperature 37.1 °C"),
        ("temperature", "temperature_max_24h", "Temperature 37.1 °C; highest 39.4 °C in 24 h"),
        (
            "wbc",
            "wbc_change",
            "White cell count 8 \u00d710⁹/L; down 6.5 \u00d710⁹/L on the previous result",
        ),
        ("lactate", "lactate_age", "Lactate 1.1 mmol/L; its timing also counts"),
        (
            "ventilation",
            "ventilation_24h",
            "Ventilation or high FiO2: for about 8 of the last 24 h",
        ),
        ("bilirubin", "bilirubin", "Bilirubin not measured"),
    ],
)
def test_a_contributor_says_why_it_counts(about, feature, text):
    hours = chart(
        temperature={3: 39.4, 12: 37.1},
        wbc={1: 14.5, 9: 8},
        lactate={10: 1.1},
        fio2={11: 0.6},
        until=12,
    )[np.array([12])]
    chosen = next(each for each in plus_features(hours) if each.name == feature)

    worded = in_words([[Contributor(about, 1, chosen.says, chosen.compute()[0])]], hours)

    assert worded[0][0]["text"] == text


def test_a_bent_calibration_is_beta_calibration():
    """Kull et al. 2017: log-odds = a ln(s) - b ln(1 - s) + c, for an uncalibrated risk s."""
    raw = np.linspace(0.01, 0.99, 50)
    margin, curve = np.log(raw / (1 - raw)), Calibration(slope=1.2, intercept=-2, bend=-0.8)
    assert curve.log_odds(margin) == pytest.approx(1.2 * np.log(raw) - 0.4 * np.log(1 - raw) - 2)
