"""pSOFA, Phoenix, SIRS by age and CAN-SOFA, against their tables and the Phoenix authors' code."""

import numpy as np
import phoenix
import pytest

from sepsi.clinical.hours import Hours
from sepsi.clinical.record.measurements import Measurements, key_of
from sepsi.clinical.scores.phoenix import VASOACTIVES
from sepsi.clinical.signals import SIGNALS
from sepsi.clinical.stays.stay import Stay
from sepsi.risk.scored_hours import ScoredHours
from sepsi.risk.scorer import Scorer
from sepsi.site import Site
from tests.support.charts import (
    START,
    at,
    chart,
    hours_of,
    measured,
    observed,
    plain,
    points,
    read,
    stay,
)


def ward(patients):
    """One hour, the second, of each patient: a dict of `months` and signals."""
    stays, parts = [], []
    for number, patient in enumerate(patients):
        name = str(number)
        stays.append(Stay(name, name, START, at(1), patient["months"] / 12))
        rows = [
            (signal, 0, value, 2) if signal in VASOACTIVES else (signal, 1, value)
            for signal, value in ({"diastolic_bp": 40} | patient).items()
            if signal != "months" and not np.isnan(value)
        ]
        parts.append(measured(rows, name, name))
    hours = Hours.of(stays, Measurements.join(parts))
    return Scorer([], Site()).score(hours[hours.hours_in_stay == 1]).results


def organ(score, component, signal, values, months=30, **others):
    results = ward([{"months": months, signal: value, **others} for value in values])
    return plain(results[score].components[component])


def test_phoenix_equals_its_authors_package():
    random, size = np.random.default_rng(1), 1500
    choices = {
        "months": [0.04, 0.99, 1, 11.99, 12, 23.99, 24, 59.99, 60, 143.99, 144, 215.9],
        "mean_bp": [np.nan, *range(15, 55)],
        "pao2": [np.nan, 49, 50, 99, 100, 199, 200, 400],
        "spo2": [np.nan, 73, 74, 87, 88, 97, 98],
        "fio2": [0.21, 0.25, 0.4, 0.5, 1],
        "ventilated": [np.nan, 0, 1],
        "lactate": [np.nan, 4.99, 5, 10.99, 11],
        "platelets": [np.nan, 99, 100],
        "inr": [np.nan, 1.3, 1.31],
        "d_dimer": [np.nan, 2, 2.01],
        "fibrinogen": [np.nan, 99, 100],
        "gcs": [np.nan, 10, 11],
        "fixed_pupils": [np.nan, 0, 0, 1],
        "phenylephrine": [np.nan, 1],
        **{drug: [np.nan] * 5 + [0.05] for drug in VASOACTIVES},
    }
    drawn = {name: random.choice(values, size) for name, values in choices.items()}
    ours = ward([{name: drawn[name][n] for name in drawn} for n in range(size)])["phoenix"]
    theirs = phoenix.phoenix(
        pf_ratio=drawn["pao2"] / drawn["fio2"],
        sf_ratio=np.where(drawn["spo2"] <= 97, drawn["spo2"] / drawn["fio2"], np.nan),
        imv=drawn["ventilated"],
        other_respiratory_support=drawn["fio2"] > 0.21,
        vasoactives=sum(drawn[drug] > 0 for drug in VASOACTIVES),
        map=drawn["mean_bp"],
        age=drawn["months"],
        **{
            name: drawn[name]
            for name in "lactate platelets inr d_dimer fibrinogen gcs fixed_pupils".split()  # noqa: SIM905
        },
    )
    for column, awarded in zip(theirs, ours.components.values(), strict=False):
        assert np.nan_to_num(awarded).tolist() == theirs[column].tolist(), column
    assert ours.value.tolist() == theirs["phoenix_sepsis_score"].tolist()
    assert ours.crossed.tolist() == theirs["phoenix_sepsis"].astype(bool).tolist()


@pytest.mark.parametrize(
    ("system", "signals", "lasts"),
    [  # the look-backs in the authors' notes on implementing it
        ("circulation", {"lactate": 12}, 6),
        ("circulation", {"mean_bp": 20}, 6),
        ("respiration", {"pao2": 60, "fio2": 0.5}, 6),
        ("respiration", {"spo2": 90, "fio2": 0.5}, 6),
        ("nervous_system", {"fixed_pupils": 1}, 6),
        ("nervous_system", {"gcs": 8}, 12),
        ("coagulation", {"inr": 2}, 24),
    ],
)
def test_phoenix_forgets_each_value_when_its_authors_do(system, signals, lasts):
    *_, kept, forgotten = points("phoenix", system, chart(age=3, until=lasts + 1, **signals))
    assert (kept > 0, forgotten) == (True, None)


@pytest.mark.parametrize(
    ("signals", "expected"),
    [
        ({"fio2": {0: 0.5}, "spo2": {5: 90}}, [None] * 5 + [1, 1, None]),
        ({"fio2": {0: 0.5}, "spo2": {3: 90}}, [None] * 3 + [1, 1, 1, 1, None]),
        ({"fio2": {0: 0.5, 2: 0.3}, "spo2": {0: 90}}, [1, 1] + [None] * 6),
        ({"fio2": {0: 0.5}, "spo2": {5: 98}}, [None] * 5 + [0, 0, None]),
    ],
)
def test_a_phoenix_ratio_needs_an_fio2_from_before_it_and_within_six_hours(signals, expected):
    assert points("phoenix", "respiration", chart(age=3, until=7, **signals)) == expected


def test_phoenix_updates_the_gcs_from_one_new_part():
    hours = chart(gcs_eye=4, gcs_verbal=5, gcs_motor={0: 6, 8: 1}, age=3, until=8)
    assert points("phoenix", "nervous_system", hours)[-2:] == [0, 1]


def test_phoenix_counts_a_drug_from_its_first_minute():
    hours = chart(("epinephrine", 0.9, 0.1, 0.5), age=3, until=3)
    assert points("phoenix", "circulation", hours) == [None, 1, 1, None]


@pytest.mark.parametrize(
    ("days", "settings", "expected"),
    [(0.2, None, None), (0.2, {0: "emergency"}, 1), (3, None, 1)],
)
def test_phoenix_is_withheld_in_the_stay_in_which_a_baby_was_born(days, settings, expected):
    hours = chart(heart_rate=150, mean_bp=28, age=days / 365, settings=settings)
    [hour] = ScoredHours.of(Scorer([], Site()).score(hours))
    score = hour.view()["scores"]["phoenix"]
    assert (score["value"], score.get("reason")) == (expected, None if expected else "birth_stay")


def test_a_child_who_turns_eighteen_keeps_the_childrens_limits():
    hours = chart(mean_bp=45, creatinine=1.1, age=17.9999, until=5)
    assert points("phoenix", "circulation", hours)[-1] == 1
    assert points("psofa", "kidneys", hours)[-1] == 1


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [("Fixed", "Non-reactive", 2), ("Fixed", "Brisk", 0), ("Fixed", None, None)],
)
def test_both_pupils_must_be_fixed(left, right, expected):
    sides = [
        observed(code) | {"valueString": answer}
        for code, answer in (("79899-1", left), ("79815-7", right))
        if answer
    ]
    assert points("phoenix", "nervous_system", hours_of(read(stay(0, 1), *sides)))[-1] == expected


@pytest.mark.parametrize(
    ("ages", "pressure", "creatinine"),
    [
        ((0, 0.99), 46, (0.8, 1.0, 1.2, 1.6)),
        ((1, 11.99), 55, (0.3, 0.5, 0.8, 1.2)),
        ((12, 23.99), 60, (0.4, 0.6, 1.1, 1.5)),
        ((24, 59.99), 62, (0.6, 0.9, 1.6, 2.3)),
        ((60, 143.99), 65, (0.7, 1.1, 1.8, 2.6)),
        ((144, 215.99), 67, (1.0, 1.7, 2.9, 4.2)),
    ],
)
def test_psofa_at_both_ends_of_each_age_band(ages, pressure, creatinine):
    levels = [level - below for level in creatinine for below in (0.01, 0)]
    for months in ages:
        assert organ("psofa", "kidneys", "creatinine", levels, months) == [0, 1, 1, 2, 2, 3, 3, 4]
        assert organ("psofa", "circulation", "mean_bp", [pressure, pressure - 0.1], months) == [
            0,
            1,
        ]


def test_faults_of_other_implementations():
    assert organ("psofa", "kidneys", "creatinine", [0.5, 1.3], months=0.5) == [0, 3]
    assert organ("psofa", "liver", "bilirubin", [1.2, 2, 6, 11.95, 12]) == [1, 2, 3, 3, 4]
    assert organ("sirs", "temperature", "temperature", [38.5, 38.6, 36, 35.9]) == [0, 1, 0, 1]


def test_psofa_uses_saturation_up_to_97_and_needs_a_ventilator_for_3():
    saturations = [98, 97, 89, 88]  # over an FiO2 of 0.4: unusable, 242, 222 and 220
    assert organ("psofa", "respiration", "spo2", saturations, fio2=0.4, ventilated=1) == [
        0,
        2,
        2,
        3,
    ]
    assert organ("psofa", "respiration", "spo2", [74, 73], fio2=0.5, ventilated=1) == [3, 4]
    assert organ("psofa", "respiration", "spo2", [73, 66, 65], fio2=0.25) == [0, 1, 2]
    assert organ("psofa", "respiration", "spo2", [73], fio2=0.5) == [2]
    assert organ("psofa", "respiration", "spo2", [73]) == [None]


@pytest.mark.parametrize(
    ("ages", "slow", "fast", "breathing", "few", "many"),
    [
        ((0, 0.22), 100, 180, 50, None, 34),
        ((0.23, 0.99), 100, 180, 40, 5, 19.5),
        ((1, 11.99), 90, 180, 34, 5, 17.5),
        ((12, 23.99), None, 180, 34, 5, 17.5),
        ((24, 71.99), None, 140, 22, 6, 15.5),
        ((72, 155.99), None, 130, 18, 4.5, 13.5),
        ((156, 215.99), None, 110, 14, 4.5, 11),
        ((216, 1000), None, 90, 20, 4, 12),
    ],
)
def test_sirs_at_both_ends_of_each_age_band(ages, slow, fast, breathing, few, many):
    pulses, counts = [fast, fast + 1, slow or 41, (slow or 41) - 1], [many, many + 0.1, few or 1]
    for months in ages:
        assert organ("sirs", "heart_rate", "heart_rate", pulses, months) == [0, 1, 0, bool(slow)]
        rates = [breathing, breathing + 1]
        assert organ("sirs", "breathing", "respiratory_rate", rates, months) == [0, 1]
        found = organ("sirs", "leukocytes", "wbc", [*counts, counts[-1] - 0.1], months)
        assert found == [0, 1, 0, bool(few)]


def test_a_childs_sirs_needs_temperature_or_leukocytes():
    racing = {"heart_rate": 150, "respiratory_rate": 30}
    sirs = ward(
        [
            {"months": 36, **racing},
            {"months": 36, **racing, "temperature": 39},
            {"months": 36, **racing, "bands": 11},
            {"months": 36, "temperature": 39, "ventilated": 1},
            {"months": 36, "temperature": 39, "paco2": 20},
            {"months": 600, **racing},
            {"months": 600, "temperature": 39, "ventilated": 1},
        ]
    )["sirs"]
    assert sirs.value.tolist() == [1, 3, 3, 2, 1, 2, 1]


@pytest.mark.parametrize(
    ("component", "signal", "months", "value", "expected"),
    [
        ("kidneys", "creatinine", 15, 1.2, 3.33),  # the paper's example
        ("kidneys", "creatinine", 15, 0.3, 0),  # and its Table 2
        ("kidneys", "creatinine", 0, 0.85, 1 + 0.05 * 10),
        ("kidneys", "creatinine", 6, 0.6, 2 + 0.1 * 5),
        ("kidneys", "creatinine", 30, 2.0, 3 + 0.4 * 5 / 3),
        ("kidneys", "creatinine", 100, 3.0, 4 + 0.4),
        ("kidneys", "creatinine", 150, 2.2, 2 + 0.5 * 10 / 11),
        ("kidneys", "creatinine", 600, 1.5, 1 + 0.3 * 10 / 7),
        ("kidneys", "creatinine", 600, 8, 4 + 3 / 10),
        ("circulation", "mean_bp", 13.2, 53, 1.12),  # Table 3
        ("liver", "bilirubin", 13.2, 14.55, 5),
    ],
)
def test_can_sofa_gives_the_papers_values(component, signal, months, value, expected):
    found = organ("can_sofa", component, signal, [value], months)
    assert found == pytest.approx([expected], abs=0.005)


@pytest.mark.parametrize("months", [0, 6, 15, 30, 100, 150, 600])
@pytest.mark.parametrize(
    ("component", "signal", "well", "worst"),
    [
        ("kidneys", "creatinine", 0.1, 20),
        ("liver", "bilirubin", 0.2, 20),
        ("coagulation", "platelets", 160, 0),
        ("circulation", "mean_bp", 80, 10),
        ("nervous_system", "gcs", 15, 3),
        ("respiration", "pf_ratio", 420, 10),
    ],
)
def test_can_sofa_is_continuous_monotone_and_capped(component, signal, well, worst, months):
    patients = 2000
    names = [str(number) for number in range(patients)]
    values = np.linspace(well, worst, patients)
    hours = Hours.of(
        [Stay(name, name, START, START, months / 12) for name in names],
        Measurements.join(
            [each_patient(names, signal, values), each_patient(names, "ventilated", 1)]
        ),
    )
    score = np.array(points("can_sofa", component, hours))
    assert score[0] == 0
    assert 1.5 < score[-1] <= 5
    assert 0 <= np.diff(score).min() <= np.diff(score).max() < 0.25


def each_patient(names, signal, values):
    keys = [key_of(name) for name in names]
    return Measurements.of(
        patient=keys,
        encounter=keys,
        signal=SIGNALS[signal].id,
        time=[START] * len(keys),
        value=values,
    )


def test_each_patient_gets_the_scores_for_their_age():
    results = ward([{"months": 600}, {"months": 30}, {"months": np.nan}])
    given = [{name for name, r in results.items() if not np.isnan(r.value[n])} for n in range(3)]
    assert given[0] == given[2] == {"sofa", "qsofa", "sirs", "mews", "news2", "can_sofa"}
    assert given[1] == {"psofa", "phoenix", "sirs", "can_sofa"}
    assert results["can_sofa"].definition.threshold is None


def test_a_high_can_sofa_reads_the_same_from_a_stored_row():
    """Above 16, a stored float no longer holds six decimals."""
    levels = {hour: 5 + hour / 10 for hour in range(30)}
    hours = chart(heart_rate=80, gcs=3, platelets=0, bilirubin=14, creatinine=levels, until=29)
    scorer = Scorer([], Site())
    scores = scorer.score(hours)
    views = [hour.view() for hour in ScoredHours.of(scores)]
    served = [view["scores"]["can_sofa"]["value"] for view in views]
    assert served == [(1900 + hour) / 100 for hour in range(30)]
