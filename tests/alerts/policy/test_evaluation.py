"""The policy over time: readings within an hour, repeats, old values, moves and reasons."""

from dataclasses import replace

import numpy as np
import pytest

from sepsi.clinical.hours import LOOK_BACK, Hours
from sepsi.clinical.record.facts import Move
from sepsi.clinical.record.measurements import Measurements
from sepsi.clinical.signals import SIGNALS
from sepsi.clinical.stays.stay import FlagPeriod, Stay, assign
from sepsi.clinical.timeline import Timeline
from sepsi.risk.scorer import Scorer
from sepsi.site import Site
from tests.support.charts import at, measured
from tests.support.policy import SHIPPED, assess, site_with, states

THEATRE = {0: "ward", 1.1: "intensive_care", 2.6: "ward"}


@pytest.mark.parametrize(
    ("details", "expected"),
    [
        # A lone low reading, and its repeat
        ({"sbp": {0.5: 70, 0.75: 120}}, "none none none none"),
        ({"sbp": {0.5: 70, 0.77: 120}}, "none review none none"),
        ({"sbp": {0.5: 70}}, "none review review review"),
        ({"sbp": {0.5: 70, 0.6: 72}}, "none shock shock shock"),
        ({"sbp": {0: 85, 3: 89}}, "review review review shock"),
        ({"sbp": {0: 90, 3: 90}}, "review review review review"),
        ({"sbp": {0: 80, 0.5: 105, 1: 82, 1.5: 110}}, "review shock none none"),
        ({"sbp": {0.1: 70, 0.2: 120, 2.5: 70, 2.6: 120}}, "none none none none"),
        ({"sbp": {0.6: 70, 0.7: 120, 2.5: 70, 2.6: 120}}, "none none none shock"),
        ({"map": {0: 62, 1: 63, 2: 70}}, "review shock none none"),
        # A cuff and an arterial line read together are one reading
        ({"sbp": {0.5: 80, 0.505: 82}, "map": {0.5: 55}}, "none review review review"),
        ({"sbp": {0.5: 70}, "map": {0.6: 85}, "lactate": {3: 3}}, "none none none none"),
        ({"map": {0.5: 50}, "sbp": {0.6: 125}}, "none none none none"),
        # A better reading later in the hour
        ({"sbp": {0.2: 76, 0.3: 105}, "temp": 39}, "none shock none none"),
        ({"sbp": {0.2: 76, 0.9: 105}, "temp": {0.9: 39}}, "none shock none none"),
        ({"rr": {0.2: 26, 0.9: 18}, "hr": 115, "spo2": 93}, "none high none none"),
        # NEWS2 adds up one set of observations, not the worst of several
        ({"rr": {0.2: 26, 0.9: 18}, "hr": {0.2: 80, 0.9: 135}, "spo2": 93}, "none none none none"),
        # Values from different hours meet
        ({"sbp": {0.9: 85}, "lactate": {1.3: 3}}, "none review shock shock"),
        ({"temp": {0: 39, 1: 37}, "wbc": {3: 0.6}}, "none none none high"),
        # Moves
        (
            {"sbp": {0.2: 75}, "hr": 120, "settings": {0: "ward", 0.5: "intensive_care"}},
            "none shock review review",
        ),
        ({"sbp": {1.5: 75}, "hr": {1.5: 120}, "settings": THEATRE}, "none none review review"),
        ({"sbp": {1.5: 75, 2.8: 78}, "settings": THEATRE}, "none none review shock"),
        (
            {"sbp": {-0.2: 75}, "hr": {-0.2: 120}, "settings": {0: "intensive_care"}},
            "review review review review",
        ),
    ],
    ids=str,
)
def test_courses(details, expected):
    assert states(until=3, **details) == expected


@pytest.mark.parametrize(
    ("infusion", "settings", "expected"),
    [
        (("norepinephrine", 0.99, 0.05, 0.5), None, "none shock shock shock"),
        (("vasopressin", 0.5, 1, 0.02), None, "none shock shock none"),
        (("milrinone", 0.5, 0.3, 9), None, "none none none none"),
        (("phenylephrine", 1.2, 0.5, 1.2), THEATRE, "none none review none"),
    ],
    ids=str,
)
def test_a_vasopressor_counts_from_its_first_minute(infusion, settings, expected):
    assert states(infusion, until=3, hr={2.7: 70}, settings=settings) == expected


@pytest.mark.parametrize(
    ("details", "last_hour"),
    [
        ({"lactate": 5, "wbc": 20}, 12),
        ({"rr": 26, "hr": 135, "spo2": 93, "temp": dict.fromkeys(range(40), 37)}, 12),
        ({"neutrophils": 0.1, "temp": {0: 39, 1: 37}}, 24),
    ],
    ids=str,
)
def test_old_values_lapse(details, last_hour):
    severity = assess(until=40, **details).severity
    assert np.flatnonzero(severity).tolist() == list(range(last_hour + 1))


def test_a_value_without_a_limit_of_its_own_counts_for_a_day():
    site = site_with('[triggers.own]\nlabel = "Ours"\npriority = "high"\nwhen = "potassium > 6"')
    severity = assess(potassium=7, site=site, until=30).severity
    assert np.flatnonzero(severity).tolist() == list(range(25))


def test_an_old_neutrophil_count_stands_until_the_white_cells_recover():
    assert states(until=100, neutrophils=0.2, temp={100: 39}).endswith("high")
    assert states(until=100, neutrophils=0.2, wbc={90: 6}, temp={100: 39}).endswith("none")


@pytest.mark.parametrize(
    ("sbp", "cleared"),
    [
        ({0.9: 70, 1.15: 120}, True),
        ({0.9: 70, 1.17: 120}, False),
        ({0.2: 70, 0.9: 75, 1.1: 120}, False),
        ({1.1: 120}, False),
    ],
    ids=str,
)
def test_a_repeat_in_the_next_hour_clears_a_lone_low_reading(sbp, cleared):
    assert assess(until=2, sbp=sbp).cleared.tolist() == [False, False, cleared]


def test_only_a_set_of_vital_signs_can_show_a_recovery():
    found = assess(until=2, hr={0: 80, 2: 80}, rr={0: 16, 2: 16}, temp={0: 37, 1: 37, 2: 37})
    assert found.measured.tolist() == [True, False, True]


def test_a_low_pressure_must_be_taken_again_to_show_a_recovery():
    others = {
        name: {14: value, 15: value} for name, value in {"hr": 80, "rr": 16, "temp": 37}.items()
    }
    assert assess(until=15, sbp={0: 80, 15: 120}, **others).measured[14:].tolist() == [False, True]


def test_comfort_care_is_reported_beside_the_triggers():
    found = assess(sbp=70, hr=130, flag="comfort_care")
    assert found.comfort_care[0] and "shock_hypotension" in found.holding(0)


@pytest.mark.parametrize(
    ("details", "finding"),
    [
        (
            {"sbp": 74, "dbp": 40, "lactate": 6.8, "temp": 39.1},
            ("shock_hypotension", 74, 90, "BP 74/40, lactate 6.8, temperature 39.1, NEWS2 5"),
        ),
        (
            {"sbp": {0.2: 74, 0.9: 118}, "dbp": {0.2: 40, 0.9: 70}, "hr": 120},
            ("shock_hypotension", 74, 90, "BP 74/40, pulse 120"),
        ),
        (
            {"sbp": {0: 70, 1: 84}, "dbp": {1: 50}},
            ("shock_repeated_hypotension", 84, 90, "BP 84/50 (70 earlier)"),
        ),
        ({"map": 55, "acvpu": 1}, ("shock_hypotension", 55, 60, "MAP 55, new confusion")),
        ({"sbp": 96, "dbp": 49}, ("low_pressure", 64.6667, 65, "BP 96/49 (MAP 64)")),
        (
            {"hr": 95, "rr": 26, "spo2": 94, "oxygen_flow": 2},
            ("news2_high", 7, 7, "NEWS2 7, respiratory rate 26, on oxygen, SpO2 94%, pulse 95"),
        ),
        (
            {"temp": {0: 38.6, 0.5: 37}, "neutrophils": {1: 0.3}},
            (
                "neutropenic_sepsis",
                0.3,
                0.5,
                "neutrophils 0.3 \u00d710⁹/L, temperature 38.6 earlier",
            ),
        ),
        (
            {"flag": "pregnant", "hr": 134, "temp": 38},
            ("maternal_high_risk", 134, 130, "pregnant, pulse 134, temperature 38.0"),
        ),
        ({"dopamine": 5}, ("shock_vasopressor", 1, 1, "on dopamine")),
    ],
    ids=str,
)
def test_reasons(details, finding):
    assert assess(until=1, **details).finding(1) == finding


# Properties, on random wards

RANGES = {
    "heart_rate": (55, 150),
    "respiratory_rate": (12, 30),
    "systolic_bp": (75, 160),
    "mean_bp": (55, 110),
    "spo2": (88, 100),
    "temperature": (35.7, 38.3),
    "lactate": (0.5, 4.5),
    "wbc": (0.5, 14),
    "gcs": (14, 18),
}
LENGTH = 100


def ward(seed):
    random = np.random.default_rng(seed)
    stays, values = [], []
    for n, age in enumerate([0.1, 4, 16, 30, 70, None]):
        moves = (Move(at(20.3), at(40.6), setting="intensive_care"),) * (n % 2)
        flags = (FlagPeriod("pregnant", at(9.5)),) * (age == 30)
        stays.append(Stay(f"e{n}", f"p{n}", at(0), at(LENGTH), age, moves=moves, flags=flags))
        rows = [("norepinephrine", random.uniform(0, LENGTH), 0.1, 2)] + [
            (name, minute / 12, round(random.uniform(*limits), 1))
            for name, limits in RANGES.items()
            for minute in random.choice(LENGTH * 12, random.choice([2, 20, 200]), replace=False)
        ]
        values.append(measured(rows, f"p{n}", f"e{n}"))
    return stays, Measurements.join(values)


def run(hours):
    return SHIPPED.assess(Scorer([], Site()).score(hours))


def told(hours):
    """Everything that the policy says of each row."""
    found = run(hours)
    return [
        (found.holding(row), found.severity[row] and found.finding(row), *rest)
        for row, rest in enumerate(zip(found.severity, found.measured, found.cleared, strict=True))
    ]


@pytest.mark.parametrize("seed", range(4))
def test_an_hour_needs_no_other_row_nothing_later_and_only_the_service_s_window(seed):
    stays, values = ward(seed)
    whole = Hours.of(stays, values)
    expected, start = told(whole), whole.timeline.first_hour
    assert {each[2] for each in expected} == {0, 1, 2, 3}
    for hour in range(seed, LENGTH, 7):
        known, first = values[values.time <= at(hour)], start
        if (dropped := hour - LOOK_BACK) > 0:
            _, carried = whole.timeline.carried(start + dropped)
            known = Measurements.join([carried, known[known.end > at(dropped)]])
            first = start + dropped + 1
        timeline = Timeline(stays, known, assign(stays, known), first, start + hour)
        assert told(Hours.since(timeline, start + hour)) == expected[hour :: LENGTH + 1]


@pytest.mark.parametrize(
    ("signal", "change"),
    [
        ("systolic_bp", -12),
        ("mean_bp", -8),
        ("lactate", 1.5),
        ("heart_rate", 15),
        ("respiratory_rate", 5),
        ("spo2", -4),
        ("gcs", -2),
    ],
)
def test_a_worse_value_never_lowers_the_severity(signal, change):
    stays, values = ward(9)
    values = values[(values.signal != SIGNALS["heart_rate"].id) | (values.value >= 60)]
    worse = replace(values, value=values.value + change * (values.signal == SIGNALS[signal].id))
    before, after = (run(Hours.of(stays, each)).severity for each in (values, worse))
    assert (after >= before).all() and (after > before).any()


def test_no_hours_give_no_triggers():
    assert len(run(Hours.none()).severity) == 0
