"""The alerts that the service would raise on whole stays, found by the service's own code."""

import numpy as np

from sepsi.alerts.episodes import Track, follow
from sepsi.clinical.arrays import Bools, Floats, Ints


def score_alerts(
    stay: Ints, value: Floats, crossed: Bools, baseline: Floats | None = None, rise: float = 0
) -> tuple[Ints, Ints]:
    """The first and last row in which each of a score's alerts held.

    The rows are consecutive hours of stays. A score that alerts on a `rise` has a `baseline`.
    """
    rows = np.flatnonzero(crossed)
    alerted, at = np.unique(stay[rows], return_index=True)
    ends = np.searchsorted(stay, alerted, side="right")
    spans: list[tuple[int, int]] = []
    for start, end in zip(rows[at].tolist(), ends.tolist(), strict=True):
        track = Track(
            first_hour=start,
            value=value[start:end].tolist(),
            crossed=crossed[start:end].tolist(),
            baseline=None if baseline is None else baseline[start:end].tolist(),
            threshold=rise,
        )
        spans += [
            (episode.first_hour, episode.last_hour)
            for episode, change in follow([], track)
            if change == "raised"
        ]
    first, last = np.array(spans, np.int64).reshape(-1, 2).T
    return first, last
