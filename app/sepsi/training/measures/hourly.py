"""What a score does by itself, when it runs every hour and alerts at its threshold."""

from typing import NamedTuple

import numpy as np

from sepsi.alerts.replay import score_alerts
from sepsi.clinical.arrays import Bools, Floats, Ints
from sepsi.reports.alert_hours import WARNING_HOURS
from sepsi.reports.rates import Rate
from sepsi.reports.workload import monitored, workload
from sepsi.risk.scorer import DECIMALS
from sepsi.training.cohorts.dataset import Dataset
from sepsi.training.measures.metrics import Ranking
from sepsi.training.measures.same_hour import SameHour
from sepsi.training.measures.utility import gain_from_alerting


class Score(NamedTuple):
    """Per hour of a dataset."""

    value: Floats
    flagged: Bools
    baseline: Floats | None = None  # for a score that alerts on a rise
    rise: float = 0

    def only(self, rows: Bools) -> "Score":
        before = None if self.baseline is None else self.baseline[rows]
        return Score(self.value[rows], self.flagged[rows], before, self.rise)


def served(data: Dataset, risk: Floats, threshold: float) -> Score:
    return _served(data.scored, risk, threshold)


def served_throughout(data: Dataset, risk: Floats, threshold: float) -> Score:
    """For all the hours, those long after an onset included."""
    return _served(data.all_scored, risk, threshold)


def _served(scored: Bools, risk: Floats, threshold: float) -> Score:
    """A withheld score warns no one, so it ranks lowest."""
    value = np.where(scored, np.nan_to_num(risk), 0)
    return Score(value, value.round(DECIMALS) >= threshold)


def alert_rate(data: Dataset, score: Score) -> Rate:
    """The workload of a score that is given for all the hours."""
    stay = data.all_hours.stay
    first, _ = score_alerts(stay, *score)
    alerts, watched = (
        np.bincount(stay[rows], minlength=len(data.stays)).astype(np.float64)
        for rows in (first, monitored(data.all_status))
    )
    return workload(alerts, watched)


class Hourly:
    """Keeps a score's results per stay, so that stays can be resampled or left out cheaply."""

    def __init__(self, data: Dataset, score: Score) -> None:
        stay, label, flagged, scored = data.hours.stay, data.label, score.flagged, data.scored

        def per_stay(values: Floats | Bools, rows: Ints | slice = slice(None)) -> Floats:
            return np.bincount(stay[rows], values[rows], len(data.stays)).astype(np.float64)

        gain, most = gain_from_alerting(data.to_onset)
        near = data.to_onset <= WARNING_HOURS
        first, last = score_alerts(stay, *score)
        alerts, watched = per_stay(flagged, first), monitored(data.all_status[data.matters])
        self.ranking = Ranking(label, score.value, stay)
        self._same_hour = SameHour(data.hours.hours_in_stay, label, score.value, stay)
        self._rates = {
            "utility": Rate(per_stay(gain * flagged), per_stay(most)),
            "sensitivity": Rate(per_stay(flagged & label), per_stay(label)),
            "specificity": Rate(per_stay(scored & ~flagged & ~label), per_stay(scored & ~label)),
            "septic_stays_warned": Rate(
                per_stay(flagged & near & (data.to_onset >= 0)) > 0, data.septic
            ),
            "other_stays_alerted": Rate((alerts > 0) & ~data.septic, ~data.septic),
            "alerts_per_100_days": workload(alerts, per_stay(watched)),
            "alert_precision": Rate(per_stay(near, last), alerts),
        }

    def measures(self, weight: Floats | None = None) -> dict[str, float]:
        """`weight` says how many times each stay counts."""
        return {
            "same_hour_auroc": self._same_hour.auroc(weight),
            **self.ranking.areas(weight),
            **{name: rate.value(weight) for name, rate in self._rates.items()},
        }
