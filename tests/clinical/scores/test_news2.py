"""NEWS2 against its printed chart."""

import pytest

from tests.support.charts import chart, points

CHART = {
    "respiratory_rate": {8: 3, 9: 1, 11: 1, 12: 0, 20: 0, 21: 2, 24: 2, 25: 3},
    "spo2": {91: 3, 92: 2, 93: 2, 94: 1, 95: 1, 96: 0},
    "systolic_bp": {90: 3, 91: 2, 100: 2, 101: 1, 110: 1, 111: 0, 219: 0, 220: 3},
    "heart_rate": {40: 3, 41: 1, 50: 1, 51: 0, 90: 0, 91: 1, 110: 1, 111: 2, 130: 2, 131: 3},
    "temperature": {35: 3, 35.1: 1, 36: 1, 36.1: 0, 38: 0, 38.1: 1, 39: 1, 39.1: 2},
}


@pytest.mark.parametrize("signal", CHART)
def test_both_ends_of_every_band(signal):
    bands = CHART[signal]
    hours = chart(until=len(bands) - 1, **{signal: dict(enumerate(bands))})
    assert points("news2", signal, hours) == list(bands.values())


@pytest.mark.parametrize(
    ("flow", "bands"),
    [
        (0, {83: 3, 84: 2, 85: 2, 86: 1, 87: 1, 88: 0, 92: 0, 93: 0, 100: 0}),
        (2, {83: 3, 87: 1, 88: 0, 92: 0, 93: 1, 94: 1, 95: 2, 96: 2, 97: 3}),
    ],
)
def test_hypercapnic_failure_takes_the_second_saturation_scale(flow, bands):
    spo2 = dict(enumerate(bands))
    hours = chart(until=len(bands) - 1, spo2=spo2, oxygen_flow=flow, flag="hypercapnia")
    assert points("news2", "spo2", hours) == list(bands.values())


def test_anything_but_alert_scores_three():
    hours = chart(acvpu={0: 0, 1: 1}, gcs={2: 15, 3: 14}, until=3)
    assert points("news2", "consciousness", hours) == [0, 3, 0, 3]


def test_oxygen_follows_whatever_was_charted_last():
    hours = chart(
        oxygen_flow={1: 2, 3: 0, 6: 3},
        fio2={2: 0.21, 3: 0.4, 5: 0.21},
        ventilated={4: 1, 7: 0},
        until=7,
    )
    assert points("news2", "oxygen", hours) == [None, 2, 0, 2, 2, 0, 2, 2]
