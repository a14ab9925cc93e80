"""Raises, extends and ends alerts for a batch of freshly scored stays."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from sepsi.alerts.episodes import QUIET_HOURS, Change, Episode, Track, follow
from sepsi.alerts.policy import priority_of
from sepsi.alerts.priority import HIGH, INFO
from sepsi.risk.explanations import explain
from sepsi.risk.scored_hours import ScoredHours
from sepsi.risk.scorer import Definition, Scorer, Scores
from sepsi.store import alerts
from sepsi.store.database import Connection
from sepsi.store.episodes import Known, NewAlert, extend_alerts, insert_alerts, known_alerts
from sepsi.store.roster import MonitoredStay
from sepsi.views.alerts import AlertState

_STATE_AFTER: dict[Change, AlertState | None] = {
    "raised": "open",
    "worsened": "open",  # asks for attention again, unless sepsis was already confirmed
    "resolved": "resolved",
    "retracted": "retracted",
}


def update_alerts(
    connection: Connection,
    scorer: Scorer,
    scores: Scores,
    monitored_stays: Sequence[MonitoredStay],
    ended: Sequence[str | None],
    now: int,
) -> int:
    """`ended` says for each stay why it is over, if it is. Returns the number of new alerts."""
    hours = scores.hours
    bounds = np.searchsorted(hours.stay, np.arange(len(monitored_stays) + 1))
    first_hours = hours.hour[bounds[:-1]].tolist()
    index_of = {monitored.pk: index for index, monitored in enumerate(monitored_stays)}
    alerts.lock_feed(connection)
    known: dict[str, dict[int, list[Known]]] = defaultdict(lambda: defaultdict(list))
    since = [hour - QUIET_HOURS for hour in first_hours]
    for alert in known_alerts(connection, list(index_of), since):
        known[alert.score][index_of[alert.stay]].append(alert)

    changes: list[tuple[Episode, Change, Definition, int]] = []
    extended: list[tuple[int, int, float]] = []
    for name, result in scores.results.items():
        definition = result.definition
        if definition.threshold is None or definition.shadow:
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
            episodes = [_episode(alert, definition) for alert in before]
            changes += [(*change, definition, index) for change in follow(episodes, track)]
            extended += [
                (alert.id, episode.last_hour, episode.reference)
                for alert, episode in zip(before, episodes, strict=True)
                if (alert.last_hour, alert.reference) != (episode.last_hour, episode.reference)
            ]

    raised = [
        (episode, definition, index, bounds[index] + episode.first_hour - first_hours[index])
        for episode, change, definition, index in changes
        if change == "raised"
    ]
    contributors = explain(scorer, hours, [(each.name, row) for _, each, _, row in raised])
    new = []
    first = ScoredHours.of(scores, [row for *_, row in raised]) if raised else ()
    for (episode, definition, index, _), hour, reasons in zip(
        raised, first, contributors, strict=True
    ):
        view = hour.view(inputs=True)
        score = view["scores"][definition.name]
        if reasons:
            score["contributors"] = reasons
        priority, ward = priority_of(definition), monitored_stays[index].ward
        silent = priority == HIGH and scorer.site.alerts.is_silent(ward)
        new.append(
            NewAlert(
                stay=monitored_stays[index].pk,
                ward=ward,
                score=definition.name,
                priority=INFO if silent else priority,
                silent=silent,
                first_hour=episode.first_hour,
                last_hour=episode.last_hour,
                baseline=episode.baseline,
                value=episode.reference,
                threshold=definition.threshold or 0,
                version=definition.version,
                evidence={"status": view["status"], "score": score, "inputs": view["inputs"]},
            )
        )
    for (episode, *_), id in zip(raised, insert_alerts(connection, new, now), strict=True):
        episode.alert = id
    extend_alerts(connection, extended)
    events = [
        alerts.Event(
            episode.alert or 0, change, _STATE_AFTER[change], _detail(episode, change, ended[index])
        )
        for episode, change, _, index in changes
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


def _episode(alert: Known, definition: Definition) -> Episode:
    return Episode(
        *(alert.first_hour, alert.last_hour, alert.baseline, alert.reference),
        is_open=alert.closed_at is None,
        retractable=(alert.version, alert.threshold) == (definition.version, definition.threshold),
        alert=alert.id,
    )


def _detail(episode: Episode, change: Change, ended: str | None) -> dict[str, Any]:
    match change:
        case "worsened":
            return {"value": episode.reference}
        case "resolved":
            return {"reason": ended or "below_threshold"}
        case "retracted":
            return {"reason": "data_corrected"}
    return {}
