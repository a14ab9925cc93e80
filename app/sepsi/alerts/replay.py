"""The alerts that the service would raise on whole stays, found by the service's own code."""

from typing import NamedTuple

import numpy as np

from sepsi.alerts.assessment import Assessment
from sepsi.alerts.crossings import Track, follow
from sepsi.alerts.episodes import advance
from sepsi.alerts.priority import Severity
from sepsi.clinical.arrays import Bools, Floats, Ints, run_starts
from sepsi.clinical.hours import Hours


class Replay(NamedTuple):
    """Per row, if nobody answers and no ward is silent."""

    severity: Ints  # the state of the patient's episode as the hour ends; NONE outside one
    opened: Bools  # an episode begins
    page: Bools  # someone is interrupted: the episode becomes `high`, or reaches shock


def replay(hours: Hours, assessment: Assessment) -> Replay:
    """The rows are the hours of whole stays, or of their beginnings."""
    order = np.flatnonzero(np.isin(hours.stay, hours.stay[assessment.severity > 0]))
    starts = np.zeros(len(order), bool)
    starts[run_starts(hours.stay[order])] = True

    states, opened, paged, episode = [], [], [], None
    for row, start, hour in zip(
        order.tolist(), starts.tolist(), assessment.hours(hours.hour, order), strict=True
    ):
        if start or (episode and episode.is_over):
            episode = None
        before = len(episode.reached) if episode else 0
        episode = advance(episode, hour)
        state = len(episode.reached) if episode and not episode.is_over else 0
        states.append(state)
        if state > before:
            if not before:
                opened.append(row)
            if state >= Severity.HIGH:
                paged.append(row)
    result = Replay(*(np.zeros(len(hours), kind) for kind in (np.int8, bool, bool)))
    result.severity[order], result.opened[opened], result.page[paged] = states, True, True
    return result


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
            (crossing.first_hour, crossing.last_hour)
            for crossing, change in follow([], track)
            if change == "raised"
        ]
    first, last = np.array(spans, np.int64).reshape(-1, 2).T
    return first, last
