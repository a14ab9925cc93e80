import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from sepsi.clinical.record.measurements import HOUR, Measurements
from sepsi.clinical.stays.stay import Stay
from sepsi.risk.features.feature import tabulate
from sepsi.risk.features.plus_2 import plus_2_features
from sepsi.training.cohorts.dataset import NEVER, Dataset
from sepsi.training.cohorts.thinning import thinned, without
from sepsi.training.fitting.thresholds import fit_calibration, for_utility
from sepsi.training.recipes import plus
from tests.support.charts import START, at, measured, plain


def stay_with(*rows):
    nothing = np.array([""])
    stays = [Stay("e", "p", START, at(8), 60)]
    return Dataset(stays, measured(rows), np.array([NEVER]), nothing, nothing)


def test_thinning_keeps_the_rounds_and_the_labs():
    pulses = [("heart_rate", hour, 60 + hour) for hour in range(9)]
    data = stay_with(*pulses, ("temperature", 3, 38), ("lactate", 2, 4))

    strict, reaching = thinned(data, 4, phase=1).hours, thinned(data, 4, phase=1, reach=4).hours

    assert plain(strict.last("heart_rate")) == [None, 61, 61, 61, 61, 65, 65, 65, 65]
    assert plain(strict.last("temperature")) == [None] * 9
    assert plain(reaching.last("temperature")) == [None] * 5 + [38] * 4
    assert plain(strict.age("lactate"))[2] == 0
    assert len(without(data, [(["heart_rate"], np.array([True]))]).measurements) == 2


def test_calibration_recovers_a_known_bend():
    random = np.random.default_rng(0)
    margin = random.normal(0, 2, 100_000)
    log_odds = -2 + 1.3 * margin - 0.9 * np.log1p(np.exp(margin))
    curve = fit_calibration(margin, random.random(len(margin)) < 1 / (1 + np.exp(-log_odds)))
    assert (curve.slope, curve.bend, curve.intercept) == pytest.approx((1.3, -0.9, -2), abs=0.12)


def test_the_threshold_with_the_best_utility():
    # An alert 6 hours before onset gains 1, and each false one costs 0.05.
    to_onset = np.array([6, *[np.inf] * 10, 6, *[np.inf] * 30, 6])
    risk = np.array([0.9, *[0.7] * 10, 0.5, *[0.3] * 30, 0.1])
    assert for_utility(to_onset, risk) == 0.5


def test_the_trees_gain_nothing_from_a_sign_that_only_tells_the_time(monkeypatch):
    """The pulse rises with the hour in everyone, and long stays are the septic ones."""
    random, stays, parts, onsets = np.random.default_rng(0), [], [], []
    for number in range(400):
        septic = number % 3 == 0
        last = int(random.integers(9, 100) if septic else random.integers(9, 50))
        name, pulses = str(number), [("heart_rate", hour, 60 + hour) for hour in range(last + 1)]
        stays.append(Stay(name, name, START, at(last), 60))
        parts.append(measured(pulses, name, name))
        onsets.append(START // HOUR + last - 3 if septic else NEVER)
    nothing = np.full(len(stays), "")
    data = Dataset(stays, Measurements.join(parts), np.array(onsets), nothing, nothing)
    monkeypatch.setattr(plus, "TREES", 100)
    examples = plus.examples(data, random)
    matrix = tabulate(plus_2_features, data.hours, examples.names).matrix

    def late_over_early(examples):
        with threadpool_limits(1):
            risk, hour = plus.fit(examples).inplace_predict(matrix), data.hours.hours_in_stay
        return risk[hour >= 72].mean() / risk[(hour >= 12) & (hour < 24)].mean()

    assert late_over_early(examples) < 1.5
    assert late_over_early(examples._replace(offset=None)) > 3
