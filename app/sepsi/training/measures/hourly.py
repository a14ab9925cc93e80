"""What a score does when it runs every hour, as the service runs it."""

from typing import NamedTuple

import numpy as np

from sepsi.alerts.replay import score_alerts
from sepsi.clinical.arrays import Bools, Floats, Ints
from sepsi.risk.scorer import DECIMALS
from sepsi.training.cohorts.dataset import Dataset
from sepsi.training.measures.metrics import Ranking, ratio
from sepsi.training.measures.same_hour import SameHour
from sepsi.training.measures.utility import gain_from_alerting

WARNING_HOURS = 12  # a flag this long before onset, or less, counts as a timely warning
HOURS_IN_100_DAYS = 2400


class Score(NamedTuple):
    """Per hour of a dataset."""

    value: Floats
    flagged: Bools
    baseline: Floats | None = None  # for a score that alerts on a rise
    rise: float = 0


def served(data: Dataset, risk: Floats, threshold: float) -> Score:
    """A withheld score warns no one, so it ranks lowest."""
    value = np.where(data.scored, np.nan_to_num(risk), 0)
    return Score(value, value.round(DECIMALS) >= threshold)


def alert_rate(data: Dataset, score: Score) -> float:
    """Alerts per 100 patient-days on which a score was given."""
    first, _ = score_alerts(data.hours.stay, *score)
    return ratio(HOURS_IN_100_DAYS * len(first), int(data.scored.sum()))


class Hourly:
    """Keeps a score's results per stay, so that stays can be resampled or left out cheaply."""

    def __init__(self, data: Dataset, score: Score) -> None:
        stay, label, flagged, scored = data.hours.stay, data.label, score.flagged, data.scored

        def per_stay(values: Floats | Bools, rows: Ints | slice = slice(None)) -> Floats:
            return np.bincount(stay[rows], values[rows], len(data.stays)).astype(np.float64)

        gain, most = gain_from_alerting(data.to_onset)
        near = data.to_onset <= WARNING_HOURS
        first, last = score_alerts(stay, *score)
        alerts = per_stay(flagged, first)
        self._stay, self._ranking = stay, Ranking(label, score.value)
        self._same_hour = SameHour(data.hours.hours_in_stay, label, score.value)
        self._fractions: dict[str, tuple[Floats | Bools, Floats | Bools]] = {
            "utility": (per_stay(gain * flagged), per_stay(most)),
            "sensitivity": (per_stay(flagged & label), per_stay(label)),
            "specificity": (per_stay(scored & ~flagged & ~label), per_stay(scored & ~label)),
            "septic_stays_warned": (
                per_stay(flagged & near & (data.to_onset >= 0)) > 0,
                data.septic,
            ),
            "other_stays_alerted": ((alerts > 0) & ~data.septic, ~data.septic),
            "alerts_per_100_days": (HOURS_IN_100_DAYS * alerts, per_stay(scored)),
            "alert_precision": (per_stay(near, last), alerts),
        }

    def measures(self, weight: Floats | None = None) -> dict[str, float]:
        """`weight` says how many times each stay counts."""
        times = 1.0 if weight is None else weight
        by_hour = None if weight is None else weight[self._stay]
        areas = {"same_hour_auroc": self._same_hour.auroc(by_hour)} | self._ranking.areas(by_hour)
        return areas | {
            name: ratio(float((part * times).sum()), float((whole * times).sum()))
            for name, (part, whole) in self._fractions.items()
        }
