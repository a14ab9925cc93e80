"""Keeps one alert for each patient's episode, from a batch of freshly assessed stays."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import msgspec
import numpy as np

from sepsi.alerts.assessment import Assessment
from sepsi.alerts.episodes import QUIET_HOURS, Episode, Track, follow, has_grounds
from sepsi.alerts.evidence import EvidenceFor
from sepsi.alerts.priority import REVIEW, Severity
from sepsi.alerts.raising import Rise, raise_alerts
from sepsi.clinical.arrays import Ints
from sepsi.clinical.record.measurements import HOUR
from sepsi.clinical.signals import INPUTS
from sepsi.risk.scorer import Scorer, Scores
from sepsi.store.alerting import alerts
from sepsi.store.alerting.alerts import Event
from sepsi.store.alerting.episodes import Course, PatientAlert, patient_alerts, update_alerts
from sepsi.store.database import Connection
from sepsi.store.record.roster import MonitoredStay

_decode = msgspec.json.Decoder(Episode).decode


def update_patient_alerts(
    connection: Connection,
    scorer: Scorer,
    scores: Scores,
    assessment: Assessment,
    evidence_for: EvidenceFor,
    policy: str,
    monitored_stays: Sequence[MonitoredStay],
    now: int,
) -> int:
    """`policy` names the triggers and models in force. Returns the number of alerts raised."""
    update = _Update(scores, assessment, policy, now)
    since = {
        each.pk: update.first_hour(index) - QUIET_HOURS
        for index, each in enumerate(monitored_stays)
    }
    stored = defaultdict(list)
    for alert in patient_alerts(connection, since):
        stored[alert.stay].append(alert)
    triggered = set(scores.hours.stay[assessment.severity > 0].tolist())
    for index, monitored in enumerate(monitored_stays):
        if monitored.pk in stored or index in triggered:
            update.follow(index, monitored, stored[monitored.pk])
    update_alerts(connection, update.courses)
    rises = raise_alerts(connection, scorer, scores, assessment, evidence_for, update.rises, now)
    alerts.announce(connection, update.events + rises, now)
    return sum(event.change == "raised" for event in rises)


@dataclass
class _Update:
    """Works out what is to be written."""

    scores: Scores
    assessment: Assessment
    policy: str
    now: int
    courses: list[Course] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    rises: list[Rise] = field(default_factory=list)

    @cached_property
    def _bounds(self) -> Ints:
        hours = self.scores.hours
        return np.searchsorted(hours.stay, np.arange(len(hours.timeline.stays) + 1))

    def first_hour(self, index: int) -> int:
        return int(self.scores.hours.hour[self._bounds[index]])

    def follow(self, index: int, monitored: MonitoredStay, known: list[PatientAlert]) -> None:
        rows = slice(*self._bounds[index : index + 2].tolist())
        hours = list(self.assessment.hours(self.scores.hours.hour, rows))
        track = Track(
            hours,
            self.now // HOUR,
            monitored.monitored_since,
            monitored.synced_hour,
            monitored.corrected,
        )
        present = monitored.stay.end is None
        self._retract_ended(known, track)
        alert = self._open_alert(known)
        announced = self._episode(alert, rows) if alert else None
        ending, episode = follow(announced, track, not alert or alert.policy == self.policy)
        comfort_care = hours[-1].comfort_care
        if alert and announced:
            if ending is None and episode:
                self._carry_on(alert, episode, present, comfort_care)
            if ending or not present:
                change: alerts.Ended = "retracted" if ending == "data_corrected" else "resolved"
                self._end(alert, change, ending or "discharged")
                alert = announced = None
        if present and episode and episode.severity > (announced.severity if announced else 0):
            # What outlasts a retraction may have begun before these hours.
            showing = (
                row
                for row, hour in enumerate(hours, rows.start)
                if hour.hour >= episode.reached[-1] and hour.severity >= episode.severity
            )
            if (row := next(showing, None)) is not None:
                self.rises.append(Rise(alert, episode, row, monitored, self.policy, comfort_care))

    def _end(self, alert: PatientAlert, change: alerts.Ended, reason: str) -> None:
        self.events.append(Event(alert.id, change, change, {"reason": reason}))

    def _retract_ended(self, known: list[PatientAlert], track: Track) -> None:
        for alert in known if track.corrected else ():
            paged = alert.closed_at is not None and alert.priority != REVIEW
            if (
                paged
                and alert.policy == self.policy
                and not has_grounds(_decode(alert.episode), track)
            ):
                self._end(alert, "retracted", "data_corrected")

    def _open_alert(self, known: list[PatientAlert]) -> PatientAlert | None:
        """Stays that turn out to be one may have had an alert each. The gravest goes on."""
        still_open = [alert for alert in known if alert.closed_at is None]
        if len(still_open) > 1:
            still_open.sort(key=lambda alert: -(_decode(alert.episode).severity or Severity.HIGH))
        for double in still_open[1:]:
            self._end(double, "resolved", "merged")
        return next(iter(still_open), None)

    def _episode(self, alert: PatientAlert, rows: slice) -> Episode:
        """An alert of release 0.1.0 has no states. It stands for all that was known by then."""
        episode = _decode(alert.episode)
        if not episode.reached:
            hours = self.scores.hours[np.arange(rows.start, rows.stop)]
            age = np.fmin.reduce([hours.age(name) for name in INPUTS])
            known = (hours.hour - age) * HOUR < (alert.synced_at or 0) + 1
            known &= hours.hour >= episode.last_hour - QUIET_HOURS
            severity = self.assessment.severity[rows][known].max(initial=Severity.HIGH)
            episode.reached = (episode.last_hour,) * int(severity)
        return episode

    def _carry_on(
        self, alert: PatientAlert, episode: Episode, present: bool, comfort_care: bool
    ) -> None:
        text = msgspec.json.encode(episode).decode()
        if (text, comfort_care) != (alert.episode, alert.comfort_care):
            self.courses.append(
                Course(alert.id, episode.last_hour, text, episode.severity.label, comfort_care)
            )
        calls = alert.priority != REVIEW and alert.state in ("open", "snoozed")
        if present and comfort_care and not alert.comfort_care and calls:
            self.events.append(
                Event(alert.id, "dismissed", "dismissed", {"reason": "comfort_care"})
            )
