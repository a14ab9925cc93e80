"""Raises, extends and ends the `info` alerts of a batch of freshly scored stays."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from sepsi.alerts.crossings import Change, Crossing, Track, follow
from sepsi.alerts.episodes import QUIET_HOURS
from sepsi.alerts.evidence import EvidenceFor
from sepsi.risk.scorer import Definition, Scores
from sepsi.store.alerting import alerts
from sepsi.store.alerting.episodes import (
    Extension,
    NewAlert,
    ScoreAlert,
    insert_alerts,
    score_alerts,
    update_alerts,
)
from sepsi.store.database import Connection
from sepsi.store.record.roster import MonitoredStay
from sepsi.views.alerts import AlertState

_STATE_AFTER: dict[Change, AlertState | None] = {
    "raised": "open",
    "worsened": "open",
    "resolved": "resolved",
    "retracted": "retracted",
}


def update_score_alerts(
    connection: Connection,
    scores: Scores,
    evidence_for: EvidenceFor,
    monitored_stays: Sequence[MonitoredStay],
    ended: Sequence[str | None],
    now: int,
) -> int:
    """`ended` says for each stay why it is over, if it is. Returns the number of new alerts.

    Hold the feed's lock.
    """
    hours = scores.hours
    bounds = np.searchsorted(hours.stay, np.arange(len(monitored_stays) + 1))
    first_hours = hours.hour[bounds[:-1]].tolist()
    index_of = {monitored.pk: index for index, monitored in enumerate(monitored_stays)}
    known: dict[str, dict[int, list[ScoreAlert]]] = defaultdict(lambda: defaultdict(list))
    since = {pk: first_hours[index] - QUIET_HOURS for pk, index in index_of.items()}
    confirmed = set()  # these stay so when their score worsens
    for alert in score_alerts(connection, since):
        known[alert.score][index_of[alert.stay]].append(alert)
        if alert.state == "confirmed":
            confirmed.add(alert.id)

    changes: list[tuple[Crossing, Change, Definition, int]] = []
    extended: list[Extension] = []
    for name, result in scores.results.items():
        definition = result.definition
        if definition.threshold is None or definition.shadow or definition.leads:  # see the policy
            continue
        stored = known.pop(name, {})
        value, crossed = result.value.tolist(), result.crossed
        baseline = None if result.baseline is None else result.baseline.tolist()
        for index in sorted({*np.unique(hours.stay[crossed]).tolist(), *stored}):
            monitored, own = monitored_stays[index], slice(bounds[index], bounds[index + 1])
            track = Track(
                first_hour=first_hours[index],
                value=value[own],
                crossed=crossed[own].tolist(),
                baseline=baseline and baseline[own],
                threshold=definition.threshold,
                is_probability=definition.version is not None,
                monitored_since=monitored.monitored_since,
                synced_hour=monitored.synced_hour,
                corrected=monitored.corrected,
                ended=ended[index] is not None,
            )
            before = stored.get(index, [])
            crossings = [_crossing(alert, definition) for alert in before]
            changes += [(*change, definition, index) for change in follow(crossings, track)]
            extended += [
                Extension(alert.id, crossing.last_hour, crossing.reference)
                for alert, crossing in zip(before, crossings, strict=True)
                if (alert.last_hour, alert.reference) != (crossing.last_hour, crossing.reference)
            ]

    raised = [
        (crossing, definition, index, bounds[index] + crossing.first_hour - first_hours[index])
        for crossing, change, definition, index in changes
        if change == "raised"
    ]
    evidence = evidence_for([(each.name, row) for _, each, _, row in raised])
    new = [
        NewAlert(
            stay=monitored_stays[index].pk,
            ward=monitored_stays[index].ward,
            score=definition.name,
            first_hour=crossing.first_hour,
            last_hour=crossing.last_hour,
            baseline=crossing.baseline,
            value=crossing.reference,
            threshold=definition.threshold or 0,
            version=definition.version,
            evidence=known_then,
        )
        for (crossing, definition, index, _), known_then in zip(raised, evidence, strict=True)
    ]
    for (crossing, *_), id in zip(raised, insert_alerts(connection, new, now), strict=True):
        crossing.alert = id
    update_alerts(connection, extended)
    events = [
        alerts.Event(
            crossing.alert or 0,
            change,
            None if change == "worsened" and crossing.alert in confirmed else _STATE_AFTER[change],
            _detail(crossing, change, ended[index]),
        )
        for crossing, change, _, index in changes
    ]
    events += [
        alerts.Event(alert.id, "resolved", "resolved", {"reason": "score_no_longer_alerts"})
        for by_stay in known.values()
        for own_alerts in by_stay.values()
        for alert in own_alerts
        if alert.closed_at is None
    ]
    alerts.announce(connection, events, now)
    return len(new)


def _crossing(alert: ScoreAlert, definition: Definition) -> Crossing:
    return Crossing(
        *(alert.first_hour, alert.last_hour, alert.baseline, alert.reference),
        is_open=alert.closed_at is None,
        retractable=(alert.version, alert.threshold) == (definition.version, definition.threshold),
        alert=alert.id,
    )


def _detail(crossing: Crossing, change: Change, ended: str | None) -> dict[str, Any]:
    match change:
        case "worsened":
            return {"value": crossing.reference}
        case "resolved":
            return {"reason": ended or "below_threshold"}
        case "retracted":
            return {"reason": "data_corrected"}
    return {}
