"""Each trigger at its guideline's cut-off, and just short of it."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest

from sepsi.alerts.policy import Policy
from sepsi.risk.card import SettingThresholds
from sepsi.risk.model import shipped_models
from sepsi.risk.scorer import Scorer
from sepsi.site import Site
from tests.support.charts import chart
from tests.support.policy import assess, states

ICU = {0: "intensive_care"}
NEWS2_5 = {"rr": 21, "hr": 111, "spo2": 95}
NEWS2_7 = NEWS2_5 | {"oxygen_flow": 2}
PREGNANT = {"age": 29, "flag": "pregnant", "temp": 38}

# The trigger, a chart on which it holds, and changes to that chart, each of which stops it.
CUT_OFFS = [
    ("shock_hypotension", {"sbp": 90, "temp": 38}, [{"sbp": 91}, {"temp": 37.9}]),
    ("shock_hypotension", {"sbp": 85, "temp": 35.9}, [{"temp": 36}]),
    ("shock_hypotension", {"sbp": 85, "wbc": 12.1}, [{"wbc": 12}, {"flag": "postpartum"}]),
    ("shock_hypotension", {"sbp": 85, "wbc": 3.9}, [{"wbc": 4}]),
    ("shock_hypotension", {"sbp": 85, "bands": 11}, [{"bands": 10}]),
    ("shock_hypotension", {"sbp": 85, "crp": 100}, [{"crp": 99}]),
    ("shock_hypotension", {"sbp": 85, "lactate": 2.1}, [{"lactate": 2}]),
    ("shock_hypotension", {"sbp": 85, "hr": 101}, [{"hr": 100}]),
    ("shock_hypotension", {"sbp": 85, "hr": 62, "rr": 22}, [{"rr": 21}]),
    ("shock_hypotension", {"sbp": 85, "gcs": 14}, [{"gcs": 15}]),
    ("shock_hypotension", {"sbp": 85, "acvpu": 1, "age": None}, [{"acvpu": 0}]),
    ("shock_hypotension", {"map": 64, "hr": 120}, [{"map": 65}, {"sbp": 101}]),
    ("shock_hypotension", {"map": 59, "sbp": 110, "hr": 120}, [{"map": 60}]),
    ("shock_hypotension", {"map": 64, "sbp": 110, "hr": 120, "temp": 39}, [{"map": 65}]),
    (
        "shock_repeated_hypotension",
        {"sbp": {-0.5: 89, 0: 89}},
        [{"sbp": {-0.5: 90, 0: 89}}, {"sbp": {-0.5: 89, 0: 91}}, {"sbp": 89}],
    ),
    *(
        ("shock_vasopressor", {"hr": 80, drug: 0.1}, [{drug: 0}])
        for drug in ("norepinephrine", "epinephrine", "vasopressin", "dopamine", "phenylephrine")
    ),
    ("shock_lactate", {"lactate": 4, "temp": 38}, [{"lactate": 3.9}, {"temp": 37}]),
    ("lactate", {"lactate": 4}, [{"lactate": 3.9}]),
    ("news2_high", NEWS2_7 | {"age": 16}, [{"spo2": 96}, {"age": 15.9}]),
    ("news2_high", NEWS2_7 | {"spo2": 90}, [{"flag": "hypercapnia"}]),
    ("news2_infection", NEWS2_5 | {"wbc": 14}, [{"spo2": 96}, {"wbc": 9}]),
    ("news2_infection", {"rr": 25, "wbc": 14}, [{"rr": 24}, {"wbc": 9}]),
    ("news2_lactate", NEWS2_5 | {"wbc": 14, "lactate": 2.1}, [{"lactate": 2}, {"wbc": 9}]),
    (
        "neutropenic_sepsis",
        {"neutrophils": 0.5, "temp": 38},
        [{"neutrophils": 0.6}, {"temp": 37.9}],
    ),
    ("neutropenic_sepsis", {"neutrophils": 0.2, "wbc": 60, "temp": 35.4}, [{"temp": 35.5}]),
    ("neutropenic_sepsis", NEWS2_5 | {"neutrophils": 0.2}, [{"spo2": 96}]),
    ("neutropenic_sepsis", {"wbc": 1.4, "temp": 38}, [{"wbc": 1.5}, {"neutrophils": 0.9}]),
    ("neutropenic_sepsis", {"flag": "neutropenia", "temp": 38}, [{"neutrophils": 2}, {"wbc": 6}]),
    ("maternal_high_risk", PREGNANT | {"hr": 130}, [{"hr": 129}, {"flag": None}, {"temp": 37}]),
    ("maternal_high_risk", PREGNANT | {"flag": "postpartum", "rr": 25}, [{"rr": 24}]),
    ("maternal_high_risk", PREGNANT | {"gcs": 14}, [{"gcs": 15}]),
    ("maternal_high_risk", PREGNANT | {"fio2": 0.4}, [{"fio2": 0.35}]),
    ("maternal_high_risk", PREGNANT | {"hr": 100, "rr": 21, "lactate": 2.1}, [{"rr": 20}]),
    ("maternal_moderate_risk", PREGNANT | {"hr": 100}, [{"hr": 99}]),
    ("young_infant", {"age": 0.24, "temp": 38}, [{"temp": 37.9}, {"age": 0.25}]),
    ("young_infant", {"age": 0.01, "temp": 35.9}, [{"temp": 36}]),
    ("child_high_risk", {"age": 4, "temp": 39, "gcs": 12}, [{"gcs": 13}, {"temp": 37}]),
    ("child_high_risk", {"age": 4, "hr": 140, "rr": 40, "spo2": 89}, [{"spo2": 90}]),
    ("child_high_risk", {"age": 0.5, "temp": 35, "hr": 59, "lactate": 3}, [{"hr": 60}]),
    ("child_high_risk", {"age": 4, "temp": 39, "spo2": 89}, [{"spo2": 90}]),
    ("child_high_risk", {"age": 14, "temp": 39.5, "hr": 131, "rr": 21}, [{"rr": 20}, {"hr": 130}]),
    ("child_moderate_risk", {"age": 4, "hr": 140, "rr": 40}, [{"hr": 139}]),
    ("child_moderate_risk", {"age": 0.4, "temp": 39}, [{"temp": 38.9}, {"age": 0.5}]),
    ("maternal_moderate_risk", {"flag": "pregnant", "hr": 130}, [{"hr": 129}]),
    ("child_moderate_risk", {"age": 4, "temp": 39, "hr": 160}, [{"hr": 159}]),
    ("phoenix", {"age": 4, "hr": 100, "gcs": 10, "platelets": 99}, [{"gcs": 11}, {"age": 18}]),
    ("phoenix_shock", {"age": 4, "hr": 100, "gcs": 10, "lactate": 5}, [{"lactate": 4.9}]),
    (
        "child_intensive_care",
        {"age": 17, "settings": ICU, "lactate": 4, "temp": 39},
        [{"lactate": 3.9}, {"age": 18}, {"settings": None}],
    ),
    # NICE's high-risk pulse and breathing, by age
    *(
        (
            "child_high_risk",
            {"age": age, "temp": 38, "hr": hr, "rr": rr},
            [{"hr": hr - 1}, {"rr": rr - 1}],
        )
        for age, hr, rr in [
            *((0.9, 160, 60), (1, 150, 50), (2.9, 150, 50), (3, 140, 40), (5, 130, 29)),
            *((6, 120, 27), (8, 115, 25), (11.9, 115, 25), (12, 131, 25), (15.9, 131, 25)),
        ]
    ),
    # PALS's hypotension, and NICE's from 12 years
    *(
        ("low_pressure", {"age": age, "sbp": low - 1}, [{"sbp": low}])
        for age, low in [(0.05, 60), (0.5, 70), *((n, 70 + 2 * n) for n in range(1, 11)), (12, 91)]
    ),
]


@pytest.mark.parametrize(("trigger", "holds", "changes"), CUT_OFFS, ids=str)
def test_cut_offs(trigger, holds, changes):
    assert trigger in assess(**holds).holding(0)
    for change in changes:
        assert trigger not in assess(**holds | change).holding(0), change


@pytest.mark.parametrize(
    ("details", "elsewhere", "in_intensive_care"),
    [
        ({"sbp": 80, "hr": 120}, "shock", "review"),
        ({"lactate": 5, "temp": 39}, "shock", "review"),
        (NEWS2_7, "high", "review"),
        ({"wbc": 0.5, "temp": 39}, "high", "review"),
        (PREGNANT | {"hr": 135}, "high", "review"),
        ({"sbp": 85}, "review", "review"),
        ({"lactate": 9}, "review", "review"),
        ({"age": 4, "hr": 100, "gcs": 8, "lactate": 6}, "shock", "shock"),
        ({"age": 4, "wbc": 0.5, "temp": 39}, "high", "high"),
        ({"age": 0.1, "temp": 38.2}, "high", "high"),
        ({"age": 0.1, "temp": 35.8}, "high", "review"),
    ],
    ids=str,
)
def test_priority_by_care_setting(details, elsewhere, in_intensive_care):
    for setting in ("emergency", "ward", "unknown"):
        assert states(settings={0: setting}, **details) == elsewhere
    assert states(settings=ICU, **details) == in_intensive_care


@pytest.mark.parametrize(
    "details",
    [
        {"sbp": 104, "dbp": 44, "hr": 70, "wbc": 13},  # a wide pulse pressure after an operation
        {"sbp": 96, "dbp": 54, "lactate": 2.3, "platelets": 58, "bilirubin": 6},  # cirrhosis
        {"sbp": 150, "dbp": 80, "creatinine": 9, "urine_24h": 50},  # dialysis
        {"age": 2.5, "hr": 160, "rr": 32, "temp": 39.5},  # a pulse that the fever explains
        {"age": 0.01, "hr": 150, "rr": 50, "sbp": 64, "dbp": 36, "wbc": 25, "temp": 36.8},
    ],
    ids=str,
)
def test_look_alikes_trigger_nothing(details):
    assert states(**details) == "none"


@pytest.mark.parametrize(
    ("setting", "of_site", "expected"),
    [
        ("ward", None, [0, 1, 1, 2, 2]),
        ("intensive_care", None, [0, 0, 0, 1, 2]),
        ("ward", 0.4, [0, 1, 1, 1, 2]),
    ],
)
def test_the_lead_model_has_thresholds_for_each_setting(setting, of_site, expected):
    site = Site(thresholds={"sepsi_plus": of_site} if of_site else {})
    scores = Scorer(shipped_models(), site).score(
        chart(heart_rate=80, until=4, settings={0: setting})
    )
    limits = {"ward": SettingThresholds(0.2, 0.1), "intensive_care": SettingThresholds(0.4, 0.2)}
    lead = scores.results["sepsi_plus"]
    card = msgspec.structs.replace(lead.card, settings=limits)
    scores.results["sepsi_plus"] = replace(
        lead, value=np.array([0.09, 0.1, 0.19, 0.2, 0.4]), card=card
    )

    assessment = Policy(site).assess(scores)

    assert assessment.severity.tolist() == expected
    assert assessment.finding(4)[:2] == ("model", 0.4)
    threshold = "20.0%" if (setting, of_site) == ("ward", None) else "40.0%"
    assert assessment.finding(4).reason == f"raised sepsis risk (40.0%, threshold {threshold})"
