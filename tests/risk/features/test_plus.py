"""The shipped `sepsi_plus`: no clock, no gain from stale data, and clinical sense."""

import numpy as np
import pytest
from msgspec.structs import replace

from sepsi.clinical.hours import Hours
from sepsi.clinical.signals import INFUSIONS, SIGNALS
from sepsi.clinical.stays.stay import Stay
from sepsi.clinical.timeline import Timeline
from sepsi.risk.arrivals import Arrivals, Curve
from sepsi.risk.card import Calibration
from sepsi.risk.explanations import in_words
from sepsi.risk.features.feature import tabulate
from sepsi.risk.features.last_seen import MONITORED, USUAL
from sepsi.risk.features.plus_2 import plus_2_features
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
SETTINGS = ("emergency", "ward", "intensive_care")


@pytest.fixture(scope="module")
def model():
    return Model.load(bundled("models") / "sepsi_plus")


def every(period, values, start=0, until=480):
    return [(name, hour, v) for hour in range(start, until, period) for name, v in values.items()]


def features(hours):
    table = tabulate(plus_2_features, hours)
    return dict(zip(table.names, table.matrix.T, strict=True))


def septic_after_four_days(period):
    well = every(period, VITALS, until=96) + every(24, BASIC, 5, 96)
    sick = every(period, SEPTIC, 96, 109) + every(24, BASIC | SEPTIC_LABS, 101, 109)
    return chart(*well, *sick, until=108)


def random_chart(random, names, start, end, each=12):
    return [
        (name, hour, round(random.uniform(*SIGNALS[name].plausible), 2))
        for name in names
        for hour in random.uniform(start, end, each)
    ]


@pytest.mark.parametrize("labs", [{}, BASIC, WIDE], ids=["no labs", "basic labs", "wide labs"])
@pytest.mark.parametrize("period", [1, 6, 12])
@pytest.mark.parametrize("setting", SETTINGS)
def test_a_well_patient_does_not_drift_and_is_never_alerted(model, setting, period, labs):
    for age, first_labs in ((30, 0), (60, 6), (85, 14)):
        rows = every(period, VITALS) + every(24, labs, first_labs)
        days = model.predict(chart(*rows, until=479, age=age, settings={0: setting}))
        days = days.reshape(20, 24)

        assert (days[2:] == days[2]).all()
        assert days[2].mean() <= 1.2 * days[0].mean()
        assert days.max() < model.card.thresholds_for(setting, None).review


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("vitals", [VITALS, SEPTIC], ids=["well", "septic"])
def test_the_same_vital_signs_give_the_same_risk_at_arrival_and_ever_after(model, setting, vitals):
    risk = model.predict(chart(*every(4, vitals, until=200), until=199, settings={0: setting}))
    assert len(set(risk.tolist())) == 1


@pytest.mark.parametrize("setting", ["emergency", "ward"])
def test_outside_intensive_care_an_ordinary_result_changes_nothing(model, setting):
    rows = every(4, SEPTIC, until=100) + every(7, USUAL, 3, 20)
    risk = model.predict(chart(*rows, until=99, settings={0: setting}))
    assert len(set(risk.tolist())) == 1


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("setting", SETTINGS)
def test_nothing_changes_for_a_day_after_charting_stops(setting, seed):
    rows = random_chart(np.random.default_rng(seed), [*USUAL, *MONITORED, "fio2"], 0, 100, 30)
    rows += every(1, SEPTIC, 100, 101)
    table = tabulate(plus_2_features, chart(*rows, until=124, settings={0: setting}))

    np.testing.assert_array_equal(table.matrix[100:], table.matrix[[100] * 25])


@pytest.mark.parametrize("stale", [*SEPTIC, "all but the temperature"])
@pytest.mark.parametrize("setting", SETTINGS)
def test_a_stale_vital_sign_does_not_lower_the_risk(model, setting, stale):
    """The others go on as they were. After three days, only the latest values are left."""
    rows = every(4, VITALS, until=24) + every(4, SEPTIC, 24, 53)
    fresh = {k: v for k, v in SEPTIC.items() if k != stale}
    rows += every(4, fresh if stale in SEPTIC else {"temperature": 39.2}, 56, 200)
    risk = model.predict(chart(*rows, until=199, settings={0: setting}))

    assert risk[52:].min() == risk[52]


@pytest.mark.parametrize("setting", SETTINGS)
def test_a_patient_last_seen_getting_worse_never_looks_better(model, setting):
    rows = every(4, VITALS, until=24) + every(4, SEPTIC | SEPTIC_LABS, 24, 25)
    risk = model.predict(chart(*rows, until=300, settings={0: setting}))
    assert risk[24:].min() == risk[24]


@pytest.mark.parametrize("setting", SETTINGS)
def test_only_the_latest_values_matter_of_what_is_over_72_hours_old(setting):
    """The service keeps no more than that at hand."""
    random = np.random.default_rng(0)
    charted = [name for name, signal in SIGNALS.items() if signal.kind == "level"]
    # The first hours are spared, since a derived value may draw on a setting from just before.
    recent = random_chart(random, charted[1::2], 137, 200)
    whole = chart(
        *random_chart(random, charted, 0, 127.99), *recent, until=200, settings={0: setting}
    )
    stays, kept = whole.timeline.stays, whole.timeline.carried(whole.hour[[128]])[1]
    measurements = kept.join([kept, measured(recent)])
    first, last = whole.hour[[129]], whole.hour[[200]]
    window = Timeline(stays, measurements, np.zeros(len(measurements), int), first, last)

    np.testing.assert_array_equal(
        tabulate(plus_2_features, Hours.since(window, last)).matrix,
        tabulate(plus_2_features, whole).matrix[-1:],
    )


def test_a_stay_is_not_touched_by_its_neighbour_in_the_batch():
    sick = measured(every(1, SEPTIC | SEPTIC_LABS | {"fio2": 0.6}, until=30), "q", "other")
    own = measured(every(4, VITALS, until=10))
    stays = [Stay("other", "q", START, at(29), 70), Stay("e", "p", START, at(9), 60)]

    together = tabulate(plus_2_features, Hours.of(stays, own.join([sick, own]))).matrix[30:]

    np.testing.assert_array_equal(
        together, tabulate(plus_2_features, Hours.of(stays[1:], own)).matrix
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

    assert features(hours)["latest_12h_ventilation"][-1] == (12 if ventilated else 0)
    assert (model.predict(hours) == model.predict(on_air)).all() != ventilated


def test_what_the_public_data_lack_has_no_effect(model):
    unseen = {"gcs": 6, "pao2": 55, "urine_output": 5, "crp": 250, "bands": 30}
    rounds = every(4, VITALS, until=48)

    assert unseen.keys() <= set(model.card.never_saw)
    np.testing.assert_array_equal(
        model.predict(chart(*rounds, *every(2, unseen, until=48), until=47)),
        model.predict(chart(*rounds, until=47)),
    )


def test_drugs_are_no_input():
    rounds, drugs = every(4, SEPTIC, until=12), [(name, 2, 0.3, 8) for name in INFUSIONS]
    np.testing.assert_array_equal(
        *(tabulate(plus_2_features, chart(*rounds, *more, until=11)).matrix for more in ([], drugs))
    )


@pytest.mark.parametrize("setting", ["ward", "intensive_care"])
def test_features_by_hand(setting):
    hours = chart(
        temperature={0: 37, 10: 39.5, 28: 38, 30: 37.5},
        wbc={2: 9, 26: 16},
        lactate={29.5: 3},
        heart_rate={32: 80},
        until=50,
        settings={0: setting},
    )
    found = {name: plain(values[-1:])[0] for name, values in features(hours).items()}
    on_ward = setting == "ward"
    expected = {
        "latest_temperature": 37.5,
        "latest_6h_max_temperature": 38,
        "latest_6h_mean_temperature": 37.75,
        "latest_24h_max_temperature": 39.5,
        "latest_wbc_change": 16 - 12.5,
        "latest_lactate_change": 0,
        "latest_derangement": pytest.approx(4 / 6),
        "latest_respiratory_rate": None,
        "latest_bun": 15 if on_ward else None,
        "since_lactate": None if on_ward else 2,
        "latest_6h_tests": None if on_ward else 1,
    }
    assert {name: found[name] for name in expected} == expected


@pytest.mark.parametrize(("setting", "share"), [("emergency", 1), ("ward", 0.5)])
def test_the_curves_for_arrivals_add_to_the_trees_and_to_the_explanation(model, setting, share):
    fever = Curve(at=[37, 40], adds=[0, 30], if_missing=-1)
    arrivals = Arrivals({"latest_temperature": fever}, 2, {"emergency": 1, "ward": 0.5})
    card = replace(model.card, calibration=Calibration())
    trees, both = (Model(replace(card, arrivals=each), model.weights) for each in (None, arrivals))
    settings = {0: setting, 3: "intensive_care"}
    hours = chart(heart_rate=90, temperature={1: 39, 2: 41}, until=4, settings=settings)

    added = both.margin(hours) - trees.margin(hours)
    weights = [{c.about: c.weight for c in each.explain(hours)[1]} for each in (trees, both)]

    assert added[[0, 1, 2, 4]] == pytest.approx([share * 1, share * 22, share * 32, 0])
    assert weights[1]["temperature"] - weights[0]["temperature"] == pytest.approx(
        share * 20, abs=1e-3
    )


def test_on_a_ward_the_timing_of_tests_is_never_given_as_a_reason(model):
    hours = septic_after_four_days(4)
    reasons = [each for row in in_words(model.explain(hours), hours) for each in row]

    assert "laboratory_tests" not in {each["about"] for each in reasons}
    assert [each["text"] for each in reasons if "no recent value" in each["text"]] == []


def test_an_explanation_names_what_is_wrong(model):
    hours = septic_after_four_days(4)[np.array([108])]
    (reasons,) = in_words(model.explain(hours), hours)

    fever = next(each for each in reasons if each["about"] == "temperature")
    assert fever["text"].startswith("Temperature 39.2 °C")
    assert (fever["value"], fever["measured_at"]) == (39.2, "2024-03-05T12:00:00Z")


@pytest.mark.parametrize(
    ("about", "feature", "text"),
    [
        ("temperature", "latest_temperature", "Temperature 37.1 °C"),
        (
            "temperature",
            "latest_24h_max_temperature",
            "Temperature 37.1 °C; highest 39.4 °C in 24 h",
        ),
        (
            "wbc",
            "latest_wbc_change",
            "White cell count 8 \u00d710⁹/L; down 3.25 \u00d710⁹/L on its 36 h average",
        ),
        ("lactate", "since_lactate", "Lactate 1.1 mmol/L; its timing also counts"),
        (
            "ventilation",
            "latest_12h_ventilation",
            "Ventilation or high FiO2: for about 4 of 12 h",
        ),
        ("bilirubin", "latest_bilirubin", "Bilirubin not measured"),
    ],
)
def test_a_contributor_says_why_it_counts(about, feature, text):
    hours = chart(
        temperature={3: 39.4, 12: 37.1},
        wbc={1: 14.5, 9: 8},
        lactate={10: 1.1},
        fio2={11: 0.6},
        until=12,
        settings={0: "intensive_care"},
    )[np.array([12])]
    chosen = next(each for each in plus_2_features(hours) if each.name == feature)

    worded = in_words([[Contributor(about, 1, chosen.says, chosen.compute()[0])]], hours)

    assert worded[0][0]["text"] == text


def test_a_result_that_has_lapsed_is_not_named_as_an_abnormal_sign():
    hours = chart(heart_rate=dict.fromkeys(range(81), 120), wbc={0: 18}, until=80)
    signs = [Contributor("combined_signs", 1)]

    worded = in_words([signs, signs], hours[np.array([70, 80])])

    assert [each["text"] for (each,) in worded] == [
        "Abnormal signs: pulse 120, white cells 18",
        "Abnormal signs: pulse 120",
    ]


def test_a_bent_calibration_is_beta_calibration():
    """Kull et al. 2017: log-odds = a ln(s) - b ln(1 - s) + c, for an uncalibrated risk s."""
    raw = np.linspace(0.01, 0.99, 50)
    margin, curve = np.log(raw / (1 - raw)), Calibration(slope=1.2, intercept=-2, bend=-0.8)
    assert curve.log_odds(margin) == pytest.approx(1.2 * np.log(raw) - 0.4 * np.log(1 - raw) - 2)
