import pytest
from msgspec.structs import replace

from sepsi.risk.card import Calibration, Card, SettingThresholds

CARD = Card(
    **dict.fromkeys(("name", "version", "label", "predicts", "feature_set", "checksum"), "x"),
    features=[],
    threshold=0.12,
    settings={"ward": SettingThresholds(0.4, 0.2), "emergency": SettingThresholds(0.1, 0.05)},
)


@pytest.mark.parametrize(
    ("setting", "of_site", "expected"),
    [
        ("ward", None, (0.4, 0.2)),
        ("emergency", None, (0.1, 0.05)),
        ("intensive_care", None, (0.12, None)),
        ("ward", 0.15, (0.15, 0.15)),
        ("emergency", 0.15, (0.15, 0.05)),
    ],
)
def test_a_sites_threshold_is_high_everywhere(setting, of_site, expected):
    assert CARD.thresholds_for(setting, of_site) == expected


def test_a_model_that_may_not_alert_has_no_thresholds():
    assert replace(CARD, alerting="unvalidated").thresholds_for("ward", 0.3) == (None, None)
    assert replace(CARD, alerting="off").thresholds_for("ward", None) == (None, None)
    assert replace(CARD, alerting="off").thresholds_for("ward", 0.3) == (0.3, 0.2)


def test_calibration_sets_high_everywhere_and_keeps_review_for_the_same_hours():
    squared_odds = CARD.recalibrated(Calibration(slope=2), 0.3, "a reason")

    assert squared_odds.thresholds_for("ward", None) == pytest.approx((0.3, 1 / 17), abs=1e-5)
    assert squared_odds.thresholds_for("emergency", None) == pytest.approx((0.3, 1 / 362), abs=1e-5)
