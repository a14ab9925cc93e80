"""The utility score of the PhysioNet 2019 challenge (Reyna et al., Crit Care Med 2020;48:210)."""

import numpy as np

from sepsi.clinical.arrays import Floats
from sepsi.reports.rates import ratio

FALSE_ALARM = -0.05
EARLY, BEST, LATE = -12, -6, 3  # hours from onset


def gain_from_alerting(to_onset: Floats) -> tuple[Floats, Floats]:
    """Per hour, the utility of a positive call less that of silence; and the most that it can be.

    The normalised utility is the gain over the hours called, divided by the sum of the most.
    """
    since = np.maximum(-to_onset, 2 * EARLY)
    rising = np.maximum((since - EARLY) / (BEST - EARLY), FALSE_ALARM)
    called = np.where(since <= BEST, rising, (LATE - since) / (LATE - BEST))
    silent = np.where(since <= BEST, 0, -2 * (since - BEST) / (LATE - BEST))
    gain = np.where(since <= LATE, called - silent, 0.0)
    return gain, np.maximum(gain, 0)


def best_utility(to_onset: Floats, score: Floats, weight: Floats | float = 1) -> float:
    """At the threshold that suits these very data best, so it is optimistic."""
    gain, most = gain_from_alerting(to_onset)
    _, rank = np.unique(-score, return_inverse=True)
    return ratio(np.bincount(rank, gain * weight).cumsum().max(initial=0), (most * weight).sum())
