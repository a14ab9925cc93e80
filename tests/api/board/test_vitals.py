"""How the latest values are graded and dated, and how ages are put."""

import pytest

from sepsi.alerts.policy import Policy
from sepsi.api.board import wording
from sepsi.api.board.vitals import Vitals
from sepsi.runtime.clock import to_iso
from sepsi.site import Site
from tests.support.deployment import HOUR, START

LIMITS = Policy(Site()).table.limits


def vitals(years, news2=None, last_set=0, **values):
    """A value may come with its age in hours. `news2` holds an adult's points."""
    pairs = {name: each if isinstance(each, tuple) else (each, 0) for name, each in values.items()}
    inputs = {
        name: {"value": value, "measured_at": to_iso(START - hours * HOUR)}
        for name, (value, hours) in pairs.items()
    }
    scores = {"news2": {"components": news2}} if news2 else {}
    return Vitals(
        {"inputs": inputs, "scores": scores}, years, LIMITS, START - last_set * HOUR, START
    )


def shown(*arguments, **values):
    return [
        each.text + ("+" if each.high else "-") * each.grade + " old" * each.old
        for each in vitals(*arguments, **values).readings()
        if each.text
    ]


@pytest.mark.parametrize(
    ("years", "signal", "value", "expected"),
    [
        # NICE NG254's high-risk limits
        (0.5, "heart_rate", 159, "159"),
        (0.5, "heart_rate", 160, "160+++"),
        (4, "heart_rate", 140, "140+++"),
        (4, "heart_rate", 59, "59---"),
        (0.5, "respiratory_rate", 45, "45"),
        (9, "respiratory_rate", 25, "25+++"),
        (4, "spo2", 91, "91--"),
        (4, "spo2", 89, "89---"),
        # PALS: 60 in the first month, and 70 plus twice the age
        (0.01, "systolic_bp", 64, "64"),
        (5, "systolic_bp", 79, "79---"),
        (5, "temperature", 38, "38.0++"),
        (5, "temperature", 35.9, "35.9--"),
        # Surviving Sepsis
        (60, "lactate", 2, "2.0"),
        (60, "lactate", 2.1, "2.1++"),
        (60, "lactate", 4, "4.0+++"),
        (60, "mean_bp", 64.7, "MAP 64--"),
    ],
)
def test_a_value_is_graded_for_the_patients_age(years, signal, value, expected):
    assert shown(years, **{signal: value}) == [expected]


def test_an_adults_points_say_how_far_and_the_value_which_way():
    assert shown(60, {"heart_rate": 1}, heart_rate=45) == ["45-"]
    assert shown(60, {"systolic_bp": 3}, systolic_bp=225, diastolic_bp=110) == ["225/110+++"]
    assert shown(60, {"spo2": 2}, spo2=93) == ["93--"]
    assert shown(60, {"spo2": 2}, spo2=95) == ["95"]  # on scale 2, for too much oxygen


def test_a_value_has_its_own_age_and_is_not_paired_with_an_older_one():
    values = {"heart_rate": (80, 1), "temperature": (37, 3), "lactate": (5, 24)}
    assert shown(5, last_set=1, **values) == ["80", "37.0 old"]
    assert shown(5, last_set=4, heart_rate=(80, 4)) == ["80 old"]
    assert shown(5, systolic_bp=100, diastolic_bp=(60, 3)) == ["100"]
    assert shown(60, systolic_bp=(120, 3), mean_bp=55) == ["MAP 55---"]
    assert [each.text for each in vitals(60, gcs=(15, 2), acvpu=3).findings()] == [
        "Responds to pain"
    ]
    assert vitals(60, gcs=15, acvpu=(3, 2)).findings() == []


@pytest.mark.parametrize(
    ("days", "expected"),
    [
        (0.4, "Newborn"),
        (1, "Newborn, 1 day"),
        (27.9, "Newborn, 27 days"),
        (28, "4 weeks"),
        (92, "3 months"),
        (730, "23 months"),
        (731, "2 years"),
    ],
)
def test_an_age_is_given_in_the_unit_that_suits_it(days, expected):
    assert wording.age(days / 365.25) == expected
