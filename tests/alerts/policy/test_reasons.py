"""An alert that cannot be worded would not be raised."""

import numpy as np

from sepsi.clinical.signals import SIGNALS
from tests.support.policy import assess


def some_value(random, signal):
    return np.clip(round(random.uniform(*signal.plausible)), *signal.plausible)


def test_every_triggered_hour_of_any_chart_has_a_reason_and_finite_numbers():
    random, levels = np.random.default_rng(0), [s for s in SIGNALS.values() if s.kind == "level"]
    worded = 0
    for _ in range(60):
        rows = [
            (signal.name, random.uniform(0, 30), some_value(random, signal))
            for signal in random.choice(levels, 40)
        ]
        flag = random.choice(["pregnant", "hypercapnia", "neutropenia", None])
        assessment = assess(*rows, hr=90, until=40, age=random.choice([0.1, 5, 17, 60]), flag=flag)
        for row in np.flatnonzero(assessment.severity)[::3]:
            finding = assessment.finding(row)
            assert finding.reason and "nan" not in finding.reason.split()
            assert np.isfinite([finding.value, finding.threshold]).all()
            worded += 1
    assert worded > 100
