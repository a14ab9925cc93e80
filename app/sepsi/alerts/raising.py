"""What is stored and announced when an episode opens or reaches a more severe state."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import structlog

from sepsi.alerts.assessment import Assessment, Finding
from sepsi.alerts.episodes import Episode
from sepsi.alerts.evidence import EvidenceFor
from sepsi.alerts.priority import HIGH, INFO, REVIEW
from sepsi.risk.scorer import Scorer, Scores
from sepsi.store.alerting.alerts import Event
from sepsi.store.alerting.episodes import (
    NewAlert,
    PatientAlert,
    Worsening,
    insert_alerts,
    renew_alerts,
    update_alerts,
)
from sepsi.store.database import Connection
from sepsi.store.record.roster import MonitoredStay
from sepsi.views.alerts import Evidence

log = structlog.get_logger(__name__)


class Rise(NamedTuple):
    alert: PatientAlert | None  # None: the episode is new
    episode: Episode
    row: int  # in which it reached its state
    monitored: MonitoredStay
    policy: str
    comfort_care: bool


def raise_alerts(
    connection: Connection,
    scorer: Scorer,
    scores: Scores,
    assessment: Assessment,
    evidence_for: EvidenceFor,
    rises: Sequence[Rise],
    now: int,
) -> list[Event]:
    """Returns the changes to announce. Each asks for attention, whatever the answer was.

    To a client that sees no `review` alerts, one that becomes more is a new alert.
    """
    leads = [scorer.lead_for(bool(scores.hours.child[rise.row])) for rise in rises]
    wanted = [(lead, rise.row) for lead, rise in zip(leads, rises, strict=True)]
    new, renewed, worsened, events = [], {}, [], []
    for rise, lead, evidence in zip(rises, leads, evidence_for(wanted), strict=True):
        alert = _described(
            rise, int(scores.hours.hour[rise.row]), lead, evidence, scorer, assessment
        )
        if rise.alert is None:
            new.append(alert)
        elif rise.alert.priority == REVIEW:
            renewed[rise.alert.id] = alert
        else:
            worsened.append(Worsening(rise.alert.id, alert.triggers, alert.grounds))
            detail = {"trigger": alert.trigger, "value": alert.value, "threshold": alert.threshold}
            events.append(Event(rise.alert.id, "worsened", "open", detail))
    renew_alerts(connection, renewed, now)
    update_alerts(connection, worsened)
    raised = [*renewed, *insert_alerts(connection, new, now)]
    return [Event(id, "raised", "open", {}) for id in raised] + events


def _described(
    rise: Rise, hour: int, lead: str, evidence: Evidence, scorer: Scorer, assessment: Assessment
) -> NewAlert:
    episode, ward, finding = rise.episode, rise.monitored.ward, _finding(assessment, rise.row)
    priority, silent = episode.severity.priority or REVIEW, scorer.site.alerts.is_silent(ward)
    others = [name for name in assessment.holding(rise.row) if name != finding.trigger]
    return NewAlert(
        evidence=evidence,
        stay=rise.monitored.pk,
        ward=ward,
        score=lead,
        first_hour=hour,
        last_hour=episode.last_hour,
        value=float(finding.value),
        threshold=float(finding.threshold),
        version=scorer.definitions[lead].version,
        priority=INFO if silent and priority == HIGH else priority,
        silent=silent,
        episode=msgspec.json.encode(episode).decode(),
        policy=rise.policy,
        severity=episode.severity.label,
        trigger=finding.trigger,
        triggers=" ".join([finding.trigger, *others]),
        grounds=finding.reason,
        comfort_care=rise.comfort_care,
    )


def _finding(assessment: Assessment, row: int) -> Finding:
    """A fault in the wording must not cost the page, which then names its gravest trigger."""
    try:
        return assessment.finding(row)
    except Exception:
        log.exception("alert_not_worded")
        trigger = max(assessment.triggers, key=lambda name: assessment.triggers[name][row])
        return Finding(trigger, 1.0, 1.0, trigger.replace("_", " "))
