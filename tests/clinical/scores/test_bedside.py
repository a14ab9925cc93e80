"""qSOFA, SIRS and MEWS against their printed tables, with the gaps between the bands."""

import pytest

from sepsi.clinical.scores import RULES
from sepsi.risk.scorer import Scorer
from sepsi.site import Site
from tests.support.charts import chart, plain, points

TABLE = {
    ("qsofa", "respiratory_rate", "respiratory_rate"): {21.9: 0, 22: 1},
    ("qsofa", "systolic_bp", "systolic_bp"): {100.1: 0, 100: 1},
    ("qsofa", "mentation", "gcs"): {15: 0, 14: 1, 3: 1},
    ("qsofa", "mentation", "acvpu"): {0: 0, 1: 1, 4: 1},
    ("sirs", "temperature", "temperature"): {35.9: 1, 36: 0, 38: 0, 38.1: 1},
    ("sirs", "heart_rate", "heart_rate"): {90: 0, 90.1: 1},
    ("sirs", "breathing", "respiratory_rate"): {20: 0, 20.1: 1},
    ("sirs", "breathing", "paco2"): {32: 0, 31.9: 1},
    ("sirs", "leukocytes", "wbc"): {3.9: 1, 4: 0, 12: 0, 12.1: 1},
    ("sirs", "leukocytes", "bands"): {10: 0, 10.1: 1},
    ("mews", "systolic_bp", "systolic_bp"): {
        70: 3,
        70.5: 2,
        71: 2,
        80: 2,
        80.5: 1,
        81: 1,
        100: 1,
        100.5: 0,
        101: 0,
        199: 0,
        199.5: 0,
        200: 2,
    },
    ("mews", "heart_rate", "heart_rate"): {
        40: 2,
        40.5: 1,
        41: 1,
        50: 1,
        50.5: 0,
        51: 0,
        100: 0,
        100.5: 0,
        101: 1,
        110: 1,
        110.5: 1,
        111: 2,
        129: 2,
        129.5: 2,
        130: 3,
    },
    ("mews", "respiratory_rate", "respiratory_rate"): {
        8.9: 2,
        9: 0,
        14: 0,
        14.5: 0,
        15: 1,
        20: 1,
        20.5: 1,
        21: 2,
        29: 2,
        29.5: 2,
        30: 3,
    },
    ("mews", "temperature", "temperature"): {34.9: 2, 35: 0, 38.4: 0, 38.45: 0, 38.5: 2},
    ("mews", "avpu", "acvpu"): {0: 0, 1: 0, 2: 1, 3: 2, 4: 3},
    ("mews", "avpu", "gcs"): {15: 0, 14: 0, 13: 1, 10: 1, 9: 2, 4: 2, 3: 3},
}


def result(name, hours, site=None):
    return Scorer([], site or Site()).score(hours).results[name]


@pytest.mark.parametrize(("score", "component", "signal"), TABLE)
def test_cut_offs(score, component, signal):
    table = TABLE[score, component, signal]
    assert {
        value: points(score, component, chart(**{signal: value}))[0] for value in table
    } == table


def test_highest_totals_count_each_criterion_once():
    vitals = {"heart_rate": 140, "respiratory_rate": 35, "systolic_bp": 60, "temperature": 40}
    hours = chart(**vitals, gcs=3, acvpu=4, paco2=20, wbc=20, bands=30)
    assert [result(name, hours).value[0] for name in ("qsofa", "sirs", "mews")] == [3, 4, 14]


@pytest.mark.parametrize("name", RULES)
def test_what_is_missing_is_neither_worst_nor_normal(name):
    age = 5 if RULES[name].population == "children" else 60
    scored = result(name, chart(diastolic_bp=70, age=age))
    assert plain(scored.value) == [0]
    assert {plain(each)[0] for each in scored.components.values()} == {None}


def test_the_later_of_gcs_and_acvpu_counts_and_in_one_hour_the_worse():
    hours = chart(gcs={0: 8, 1.2: 12}, acvpu={1: 0, 1.8: 0, 3: 0}, until=3)
    assert points("qsofa", "mentation", hours) == [1, 0, 1, 0]
    assert points("mews", "avpu", hours) == [2, 0, 1, 0]


@pytest.mark.parametrize(
    ("name", "signal", "hourly", "crossed"),
    [
        ("sofa", "platelets", [90, 90, 90], [1, 1, 0]),  # 0 before the stay
        ("sofa", "platelets", [200, 200, 200, 90, 90, 90], [0, 0, 0, 1, 1, 0]),
        ("sofa", "platelets", [200, 200, 200, 140, 90, 90], [0, 0, 0, 0, 1, 0]),
        ("sofa", "platelets", [200, 200, 200, 140, 140, 90], [0] * 6),  # too slow
        ("mews", "systolic_bp", [120, 120, 120, 75, 120], [0] * 5),
        ("mews", "systolic_bp", [120, 120, 120, 95, 65, 65], [0, 0, 0, 0, 1, 0]),
        ("mews", "systolic_bp", [75, 75, 75, 120, 65], [0, 0, 0, 0, 1]),  # from the lowest
    ],
)
def test_a_rise_is_measured_within_three_hours(name, signal, hourly, crossed):
    hours = chart(spo2=98, until=len(hourly) - 1, **{signal: dict(enumerate(hourly))})
    assert result(name, hours).crossed.tolist() == crossed
    assert result(name, hours[hours.hours_in_stay == len(hourly) - 1]).crossed == crossed[-1:]


@pytest.mark.parametrize("name", ["qsofa", "sirs"])
def test_two_criteria_cross_unless_the_site_says_otherwise(name):
    hours = chart(respiratory_rate=24, systolic_bp={1: 90}, heart_rate={1: 95}, until=4)
    assert result(name, hours).crossed.tolist() == [0, 1, 1, 1, 1]
    assert not result(name, hours, Site(thresholds={name: 3})).crossed.any()


@pytest.mark.parametrize(("age", "expected"), [(17.99, None), (18, 1), (None, 1)])
def test_adult_scores_are_withheld_from_children(age, expected):
    assert plain(result("qsofa", chart(systolic_bp=90, age=age)).value) == [expected]


def test_scores_are_withheld_until_there_is_a_vital_sign():
    hours = chart(platelets=40, heart_rate={1: 80}, until=1)
    assert plain(result("sofa", hours).value) == [None, 3]
