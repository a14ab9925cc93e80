from itertools import pairwise

import numpy as np
import pytest
from sklearn import metrics as oracle

from sepsi.alerts.replay import score_alerts
from sepsi.errors import InputError
from sepsi.reports.bootstrap import bootstrap
from sepsi.training.cohorts.dataset import NEVER
from sepsi.training.cohorts.windows import window_rows
from sepsi.training.fitting import thresholds
from sepsi.training.measures.hourly import Hourly, Score
from sepsi.training.measures.metrics import Ranking, rates
from sepsi.training.measures.same_hour import SameHour
from sepsi.training.measures.utility import best_utility
from tests.support.cohorts import dataset


@pytest.fixture
def random():
    return np.random.default_rng(1)


def test_areas_match_scikit_learn_with_ties_and_weights(random):
    truth = random.random(500) < 0.2
    score, weight = (random.normal(size=500) + truth).round(1), random.integers(0, 4, 500) * 1.0
    assert Ranking(truth, score).areas(weight) == pytest.approx(
        {
            "auroc": oracle.roc_auc_score(truth, score, sample_weight=weight),
            "aupr": oracle.average_precision_score(truth, score, sample_weight=weight),
        }
    )


def test_same_hour_auroc_is_the_weighted_mean_of_its_bands(random):
    stay, hour = np.divmod(np.arange(40 * 200), 200)
    truth = random.random(len(hour)) < hour / 400
    score, weight = (random.normal(size=len(hour)) + truth).round(1), random.integers(0, 3, 40)
    edges = [0, 2, 4, 6, 9, 12, 18, 24, 30, 36, 42, 48, 54, 60, 72, 96, 144, 200]
    areas, positives = [], []
    for low, high in pairwise(edges):
        rows = (hour >= low) & (hour < high) & (weight[stay] > 0)
        if truth[rows].any():
            times = weight[stay[rows]]
            areas.append(oracle.roc_auc_score(truth[rows], score[rows], sample_weight=times))
            positives.append(times[truth[rows]].sum())
    found = SameHour(hour, truth, score, stay).auroc(weight * 1.0)
    assert found == pytest.approx(np.average(areas, weights=positives))
    assert oracle.roc_auc_score(truth, hour) > 0.7
    assert SameHour(hour, truth, hour * 1.0).auroc() == pytest.approx(0.5, abs=0.06)


def test_rates_reproduce_the_papers_column_for_sirs():
    counts = [45, 76, 597, 4552]  # of 121 stays with sepsis and 5,149 without
    truth, called = np.repeat([1, 1, 0, 0], counts) > 0, np.repeat([1, 0, 1, 0], counts) > 0
    printed = [0.070, 0.372, 0.884, 0.118, 0.872, 0.984, 0.628, 0.116]
    assert list(rates(truth, called).values()) == pytest.approx(printed, abs=0.0005)


def challenge_utility(onset, calls):
    """Figure 1 of Reyna et al., an hour at a time."""
    total = 0
    for hour, called in enumerate(calls):
        since = hour - onset
        if onset == NEVER:
            total += -0.05 if called else 0
        elif since <= -6:
            total += max((since + 12) / 6, -0.05) if called else 0
        elif since <= 3:
            total += 1 - (since + 6) / 9 if called else -2 * (since + 6) / 9
    return total


def test_utility_matches_a_loop_over_the_challenges_definition(random):
    stays = [(40, NEVER), (9, NEVER), (34, 30), (8, 6), (14, 11), (60, 59)]
    data = dataset(*stays)
    score = random.random(len(data.hours)).round(1) + 0.3 * data.label

    def normalised(calls):
        observed = best = silent = 0
        for (hours, onset), own in zip(stays, np.split(calls, data.first_row[1:]), strict=True):
            observed += challenge_utility(onset, own)
            best += challenge_utility(onset, [-12 <= hour - onset <= 3 for hour in range(hours)])
            silent += challenge_utility(onset, [False] * hours)
        return (observed - silent) / (best - silent)

    expected = {cut: normalised(score >= cut) for cut in np.unique(score)}
    for cut, utility in expected.items():
        assert Hourly(data, Score(score, score >= cut)).measures()["utility"] == pytest.approx(
            utility
        )
    assert best_utility(data.to_onset, score) == pytest.approx(max(expected.values()))


def test_hourly_measures_of_a_worked_example():
    data = dataset((48, NEVER), (48, NEVER), (100, 44), (24, 20))  # the third ends at hour 47
    flagged = np.isin(np.arange(168), [5, 6, 96 + 2, 96 + 40, 144 + 22])
    measures = Hourly(data, Score(flagged * 1.0, flagged)).measures()
    assert measures["alerts_per_100_days"] == 200  # each stay is monitored for 12 hours
    assert measures["alert_precision"] == 2 / 4
    assert measures["septic_stays_warned"] == 1 / 2  # the other's flag came after onset
    assert measures["other_stays_alerted"] == 1 / 2
    assert measures["sensitivity"] == 2 / 20
    assert measures["specificity"] == 145 / 148


def test_windows_end_at_onset_or_follow_the_pareto_distribution(random):
    data = dataset((50, 31), *[(200, NEVER)] * 2000)
    hour = data.hours.hours_in_stay[window_rows(data, random)]
    assert hour[0] == 31
    assert (hour[1:] >= 20).mean() == pytest.approx((1 + 20 / 200) ** -20, abs=0.025)


def test_a_bootstrap_interval_matches_the_normal_approximation(random):
    values, included = random.normal(size=800), np.arange(800) < 400
    mean = bootstrap(lambda w: {"mean": np.average(values, weights=w)}, included, 1000)["mean"]
    assert mean["value"] == pytest.approx(values[:400].mean())
    assert mean["high"] - mean["low"] == pytest.approx(2 * 1.96 * values[:400].std() / 20, rel=0.1)


def test_thresholds_meet_their_goal_despite_ties():
    scores = np.array([0.1] * 7 + [0.5, 0.5, 0.9])
    assert thresholds.for_specificity(scores, 0.7) == 0.100001
    assert thresholds.for_specificity(scores, 0.8) == 0.500001
    assert thresholds.for_sensitivity(scores, 0.1) == 0.9
    assert thresholds.for_sensitivity(scores, 0.2) == 0.5


def test_a_budgets_threshold_is_where_a_descending_search_would_stop(random):
    stay, risk = np.repeat(np.arange(20), 100), random.random(2000).round(3)
    too_low = next(
        cut for cut in np.unique(risk)[::-1] if len(score_alerts(stay, risk, risk >= cut)[0]) > 40
    )
    assert thresholds.for_alerts(stay, risk, 40) == pytest.approx(too_low + 1e-6, abs=1e-9)
    with pytest.raises(InputError, match="smaller"):
        thresholds.for_alerts(stay, risk, 2000)


def test_calibration_recovers_a_known_line_and_refuses_a_reversed_one(random):
    margin = random.normal(size=50_000)
    label = random.random(50_000) < 1 / (1 + np.exp(3 - 0.8 * margin))
    line = thresholds.fit_calibration(margin, label)
    assert (line.slope, line.intercept) == pytest.approx((0.8, -3), abs=0.06)
    with pytest.raises(InputError, match="does not rank"):
        thresholds.fit_calibration(-margin, label)
