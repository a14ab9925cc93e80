"""Expected points are read from Vincent's table: at each cut-off, and just short of it."""

import pytest

from sepsi.clinical.record.measurements import Flag
from sepsi.clinical.scores import RULES
from tests.support.charts import chart, plain, points

TABLE = {
    ("coagulation", "platelets"): {
        150: 0,
        149.9: 1,
        100: 1,
        99.9: 2,
        50: 2,
        49.9: 3,
        20: 3,
        19.9: 4,
        0: 4,
    },
    ("liver", "bilirubin"): {
        1.19: 0,
        1.2: 1,
        1.95: 1,
        2: 2,
        5.95: 2,
        6: 3,
        11.95: 3,
        12: 4,
        12.1: 4,
    },
    ("kidneys", "creatinine"): {1.19: 0, 1.2: 1, 1.95: 1, 2: 2, 3.45: 2, 3.5: 3, 4.95: 3, 5: 4},
    ("kidneys", "urine_24h"): {500: 0, 499: 3, 200: 3, 199: 4, 0: 4},
    ("nervous_system", "gcs"): {15: 0, 14: 1, 13: 1, 12: 2, 10: 2, 9: 3, 6: 3, 5: 4, 3: 4},
    ("circulation", "mean_bp"): {70: 0, 69.9: 1, 30: 1},
}


@pytest.mark.parametrize(("organ", "signal"), TABLE)
def test_cut_offs(organ, signal):
    table = TABLE[organ, signal]
    assert {value: points("sofa", organ, chart(**{signal: value}))[0] for value in table} == table


@pytest.mark.parametrize(
    ("ratio", "breathing_alone", "ventilated"),
    [
        (400, 0, 0),
        (399, 1, 1),
        (300, 1, 1),
        (299, 2, 2),
        (250, 2, 2),  # scored 0 when ventilated in mimic-code issue 664
        (200, 2, 2),
        (199, 2, 3),
        (100, 2, 3),
        (99, 2, 4),
    ],
)
def test_respiration(ratio, breathing_alone, ventilated):
    gas = {"pao2": ratio / 2, "fio2": 0.5}
    assert points("sofa", "respiration", chart(**gas)) == [breathing_alone]
    assert points("sofa", "respiration", chart(**gas, ventilated=0)) == [breathing_alone]
    assert points("sofa", "respiration", chart(**gas, ventilated=1)) == [ventilated]
    assert points("sofa", "respiration", chart(pf_ratio=ratio, ventilated=1)) == [ventilated]


def test_each_gas_is_paired_with_the_fio2_of_its_own_time():
    # The worst PaO2 over the worst FiO2 would be 70 (eicu-code issue 75).
    hours = chart(pao2={0: 70, 2: 350}, fio2={0: 0.21, 2: 1}, until=2)
    assert plain(hours.last("pf_ratio")) == [333.3333, 333.3333, 350]
    assert points("sofa", "respiration", hours) == [1, 1, 1]


@pytest.mark.parametrize(
    ("settings", "ratio"),
    [
        ({"fio2": {1.5: 0.5}}, 168),  # four hours before
        ({"fio2": {1.4: 0.5}}, None),
        ({"fio2": {5.9: 0.5}}, 168),  # charted later in the gas's hour
        ({"fio2": {5: 0.5, 5.9: 1}}, 168),  # turned up because of the gas
        ({"fio2": {6.1: 0.5}}, None),
        ({"oxygen_flow": {5: 0}}, 400),
        ({"oxygen_flow": {5: 4}}, None),
        ({}, None),  # room air is not assumed
    ],
)
def test_which_fio2_a_gas_takes(settings, ratio):
    assert plain(chart(pao2={5.5: 84}, until=7, **settings).last("pf_ratio"))[6:] == [ratio] * 2


@pytest.mark.parametrize(("ventilated", "expected"), [({2: 1}, 4), ({1.9: 1}, 2), ({10.5: 1}, 2)])
def test_ventilation_counts_for_eight_hours_and_never_backwards(ventilated, expected):
    hours = chart(pf_ratio={10: 90}, ventilated=ventilated, until=11)
    assert points("sofa", "respiration", hours)[-1] == expected


@pytest.mark.parametrize(
    ("drug", "table"),
    [
        ("dobutamine", {0.5: 2, 20: 2}),
        ("dopamine", {1: 2, 5: 2, 5.01: 3, 15: 3, 15.01: 4}),
        ("norepinephrine", {0.001: 3, 0.1: 3, 0.101: 4}),
        ("epinephrine", {0.001: 3, 0.1: 3, 0.101: 4}),
        ("vasopressin", {1: 0}),
        ("phenylephrine", {2: 0}),
    ],
)
def test_doses(drug, table):
    def scored(dose):
        return points("sofa", "circulation", chart((drug, 0, dose, 2), mean_bp=80, until=2))[-1]

    assert {dose: scored(dose) for dose in table} == table


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ([(0.5, 0.2, 0.9)], [None] * 5),  # under an hour
        ([(0, 0.2, 1)], [None, 0.2, None, None, None]),
        ([(0.5, 0.2, 2)], [None, None, 0.2, 0.2, None]),
        ([(0, 0.05, 0.7), (0.8, 0.2, 0.7)], [None, 0.2, 0.2, None, None]),  # a new syringe
        ([(0, 0.05, 0.75), (1, 0.2, 0.75)], [None, None, 0.2, None, None]),  # after 15 minutes
        ([(0, 0.05, 0.75), (1.02, 0.2, 0.75)], [None] * 5),
        ([(0, 0.3, 1.5), (1.5, 0.05, 1.5)], [None, 0.3, 0.3, 0.05, None]),
    ],
)
def test_a_drug_counts_once_it_has_run_for_an_hour(runs, expected):
    hours = chart(*(("norepinephrine", *run) for run in runs), until=4)
    assert plain(hours.last("norepinephrine")) == expected


@pytest.mark.parametrize(
    ("weight", "expected"), [({0: 50}, 4), ({0: 80}, 3), ({}, 3), ({3: 50}, 3)]
)
def test_doses_use_the_real_weight_or_else_the_lowest_band(weight, expected):
    hours = chart(("norepinephrine", 0, 8, 2, Flag.PER_PATIENT), weight=weight, until=3)
    assert points("sofa", "circulation", hours)[-1] == expected


def test_the_lowest_pressure_counts_for_24_hours():  # mimic-code issue 64 took the highest
    hours = chart(mean_bp={0: 90, 1: 60, 2: 95}, until=26)
    assert points("sofa", "circulation", hours) == [0] + [1] * 24 + [0, 0]


@pytest.mark.parametrize(
    ("organ", "signal", "low", "better", "expected"),
    [("circulation", "mean_bp", 50, 83, 1), ("nervous_system", "gcs", 9, 15, 3)],
)
def test_a_low_value_counts_though_a_better_one_follows_in_its_hour(
    organ, signal, low, better, expected
):
    hours = chart(**{signal: {0.2: low, 0.8: better}}, until=25)
    assert points("sofa", organ, hours) == [None] + [expected] * 24 + [0]


def test_a_result_stands_until_24_hours_after_it_is_replaced():
    hours = chart(creatinine={0: 4, 40: 1}, until=64)
    assert points("sofa", "kidneys", hours) == [3] * 63 + [0, 0]


@pytest.mark.parametrize(
    ("entries", "day"),
    [
        ([(hour, 10) for hour in range(31)], 240),
        ([(hour, 10) for hour in range(8, 31)], 240),  # 220 mL in 22 h
        ([(hour, 10) for hour in range(9, 31)], None),  # a partial day is not oliguria
        ([(hour, 100) for hour in range(0, 31, 6)], 400),
        ([(3, 500), (12, 90), (21, 90), (30, 90)], 240),  # 270 mL in 27 h
        ([(5, 100), (30, 100)], None),  # two voids are sparse charting
        ([(14, 50, 8), (22, 50, 8), (30, 50, 8)], 150),  # three shifts
        ([(hour, 60, 1) for hour in range(2, 31, 4)], None),  # every fourth hour is not a day
        ([], None),
    ],
)
def test_daily_urine(entries, day):
    hours = chart(*(("urine_output", *entry) for entry in entries), until=30)
    assert plain(hours.last("urine_24h"))[-1] == day


def test_oliguria_lapses_when_charting_stops():
    hours = chart(urine_output=dict.fromkeys(range(25), 5), until=37)
    assert points("sofa", "kidneys", hours) == [None] * 22 + [4] * 15 + [None]


def test_the_worse_of_creatinine_and_urine_counts():
    assert points("sofa", "kidneys", chart(creatinine=2, urine_24h=400)) == [3]
    assert points("sofa", "kidneys", chart(creatinine=5, urine_24h=400)) == [4]


def test_the_total_runs_to_24_and_a_missing_organ_adds_nothing():
    sofa = RULES["sofa"]
    worst = {"pf_ratio": 60, "ventilated": 1, "platelets": 5, "bilirubin": 20, "gcs": 3}
    hours = chart(("epinephrine", 0, 1, 2), creatinine=6, until=1, **worst)
    assert sofa.total(sofa.components(hours))[-1] == 24
    components = sofa.components(chart(platelets=90))
    assert sofa.total(components) == [2]
    assert [name for name, value in components.items() if plain(value) != [None]] == ["coagulation"]
