"""Keeps one alert for each patient's episode, from a batch of freshly assessed stays."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import msgspec
import numpy as np

from sepsi.alerts.assessment import Assessment
from sepsi.alerts.episodes import QUIET_HOURS, Episode, Track, follow, has_grounds
from sepsi.alerts.priority import REVIEW, Severity
from sepsi.alerts.raising import Rise, raise_alerts
from sepsi.alerts.visits import in_order, visit_numbers
from sepsi.alerts.workflow import TRANSITIONS
from sepsi.clinical.arrays import Floats, Ints
from sepsi.clinical.record.measurements import HOUR
from sepsi.clinical.signals import INPUTS
from sepsi.risk.scorer import Scorer, Scores
from sepsi.store import alerts
from sepsi.store.alerts import Event
from sepsi.store.database import Connection
from sepsi.store.episodes import Course, PatientAlert, patient_alerts, update_alerts
from sepsi.store.roster import MonitoredStay

_decode = msgspec.json.Decoder(Episode).decode


def update_patient_alerts(
    connection: Connection,
    scorer: Scorer,
    scores: Scores,
    assessment: Assessment,
    policy: str,
    monitored_stays: Sequence[MonitoredStay],
    by_patient: Mapping[str, list[MonitoredStay]],
    now: int,
) -> int:
    """`policy` names the triggers and models in force. Returns the number of alerts raised."""
    visits = [_visit(each, by_patient[each.stay.patient]) for each in monitored_stays]
    # The stays of one visit take turns, since each must see what the one before did.
    turns = defaultdict(list)
    for index, (monitored, visit) in enumerate(zip(monitored_stays, visits, strict=True)):
        turns[[each.pk for each in visit].index(monitored.pk)].append((index, monitored, visit))
    raised = 0
    for _, stays in sorted(turns.items()):
        update = _Update(scores, assessment, policy, now)
        since = {
            each.pk: update.first_hour(index) - QUIET_HOURS
            for index, _, visit in stays
            for each in visit
        }
        stored = defaultdict(list)
        for alert in patient_alerts(connection, since):
            stored[alert.stay].append(alert)
        triggered = set(scores.hours.stay[assessment.severity > 0].tolist())
        for index, monitored, visit in stays:
            known = [alert for each in visit for alert in stored.get(each.pk, ())]
            if known or index in triggered:
                update.follow(index, monitored, visit, known)
        update_alerts(connection, update.courses)
        rises = raise_alerts(connection, scorer, scores, assessment, update.rises, now)
        alerts.announce(connection, update.events + rises, now)
        raised += sum(event.change == "raised" for event in rises)
    return raised


def _visit(monitored: MonitoredStay, siblings: list[MonitoredStay]) -> list[MonitoredStay]:
    """The stays that share this one's episodes, in order."""
    if len(siblings) == 1:
        return [monitored]
    siblings = sorted(siblings, key=lambda each: in_order(each.stay))
    numbers = visit_numbers([each.stay for each in siblings])
    number_of = {each.pk: number for each, number in zip(siblings, numbers, strict=True)}
    return [each for each in siblings if number_of[each.pk] == number_of[monitored.pk]]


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

    def follow(
        self,
        index: int,
        monitored: MonitoredStay,
        visit: list[MonitoredStay],
        known: list[PatientAlert],
    ) -> None:
        rows = slice(*self._bounds[index : index + 2].tolist())
        hours = list(self.assessment.hours(self.scores.hours.hour, rows))
        track = Track(
            hours,
            self.now // HOUR,
            monitored.monitored_since,
            monitored.synced_hour,
            monitored.corrected,
        )
        present = self._present(monitored, visit, rows)
        self._retract_ended(known, monitored, track)
        alert = self._open_alert(known)
        if present and known and not alert:
            alert = self._resume(max(known), visit)
        if alert and alert.comfort_care and present not in (None, monitored):
            return  # the hours of an earlier contact know nothing of the order

        announced = self._episode(alert, rows) if alert else None
        ending, episode = follow(announced, track, not alert or self._is_judged(alert, monitored))
        comfort_care = hours[-1].comfort_care
        if alert and announced:
            if ending is None and episode:
                self._carry_on(alert, episode, present, visit, comfort_care)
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
                policy = self.policy if present is monitored else None
                self.rises.append(Rise(alert, episode, row, present, policy, comfort_care))

    def _present(
        self, monitored: MonitoredStay, visit: list[MonitoredStay], rows: slice
    ) -> MonitoredStay | None:
        """Where the patient is now; None once they have left.

        An emergency contact that nobody closed ends with its admission, unless it has later values.
        """
        onward = visit[[each.pk for each in visit].index(monitored.pk) :]
        present = next((each for each in onward if each.stay.end is None), None)
        ends = [each.stay.end for each in onward if each.stay.end is not None]
        if present is monitored and ends and len(ends) == len(onward) - 1:
            return present if self._last_measured(rows)[-1] > max(ends) else None
        return present

    def _last_measured(self, rows: slice) -> Floats:
        """The time of each hour's newest input."""
        hours = self.scores.hours[np.arange(rows.start, rows.stop)]
        age: Floats = np.fmin.reduce([hours.age(name) for name in INPUTS])
        return (hours.hour - age) * HOUR

    def _is_judged(self, alert: PatientAlert, monitored: MonitoredStay) -> bool:
        """Whether this stay's hours, under this policy, are what raised the alert."""
        return (alert.stay, alert.policy) == (monitored.pk, self.policy)

    def _end(self, alert: PatientAlert, change: alerts.Ended, reason: str) -> None:
        self.events.append(Event(alert.id, change, change, {"reason": reason}))

    def _retract_ended(
        self, known: list[PatientAlert], monitored: MonitoredStay, track: Track
    ) -> None:
        for alert in known if track.corrected else ():
            paged = alert.closed_at is not None and alert.priority != REVIEW
            if (
                paged
                and self._is_judged(alert, monitored)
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

    def _resume(self, alert: PatientAlert, visit: list[MonitoredStay]) -> PatientAlert | None:
        """An alert that the end of an emergency contact resolved, before the admission showed."""
        end = next(each.stay.end for each in visit if each.pk == alert.stay)
        if (
            end is None
            or (alert.closed_at or 0) < end
            or alert.priority == REVIEW
            or _decode(alert.episode).is_over
        ):
            return None
        answered = (alert.answered_at or 0) >= alert.opened_at and alert.answer != "snooze"
        state = TRANSITIONS[alert.answer][0] if alert.answer and answered else "open"
        state = "dismissed" if alert.comfort_care and state == "open" else state
        self.events.append(
            Event(alert.id, "raised" if state == "open" else state, state, {"reason": "admitted"})
        )
        return alert._replace(state=state)

    def _episode(self, alert: PatientAlert, rows: slice) -> Episode:
        """An alert of release 0.1.0 has no states. It stands for all that was known by then."""
        episode = _decode(alert.episode)
        if not episode.reached:
            known = self._last_measured(rows) < (alert.synced_at or 0) + 1
            known &= self.scores.hours.hour[rows] >= episode.last_hour - QUIET_HOURS
            severity = self.assessment.severity[rows][known].max(initial=Severity.HIGH)
            episode.reached = (episode.last_hour,) * int(severity)
        return episode

    def _carry_on(
        self,
        alert: PatientAlert,
        episode: Episode,
        present: MonitoredStay | None,
        visit: list[MonitoredStay],
        comfort_care: bool,
    ) -> None:
        owner = next(each for each in visit if each.pk == alert.stay)
        stay = present.pk if present and owner.stay.end is not None else alert.stay
        policy = alert.policy if stay == alert.stay else None
        text = msgspec.json.encode(episode).decode()
        if (stay, text, comfort_care) != (alert.stay, alert.episode, alert.comfort_care):
            self.courses.append(
                Course(
                    alert.id,
                    stay,
                    episode.last_hour,
                    text,
                    policy,
                    episode.severity.label,
                    comfort_care,
                )
            )
        calls = alert.priority != REVIEW and alert.state in ("open", "snoozed")
        if present and comfort_care and not alert.comfort_care and calls:
            self.events.append(
                Event(alert.id, "dismissed", "dismissed", {"reason": "comfort_care"})
            )
