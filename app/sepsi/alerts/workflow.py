"""Answering alerts, and what happens to those that nobody answers."""

from itertools import takewhile
from typing import Any

from sepsi.alerts.priority import HIGH
from sepsi.errors import ConflictError, InputError, NotFoundError, OutdatedError
from sepsi.runtime.clock import to_iso
from sepsi.site import Site
from sepsi.store import metrics
from sepsi.store.access import audit
from sepsi.store.alerting import alerts, answers
from sepsi.store.alerting.alerts import Event
from sepsi.store.alerting.answers import Change
from sepsi.store.database import Connection
from sepsi.store.scores import latest_hour
from sepsi.views.alerts import Action, AlertState

LONGEST_SNOOZE_MINUTES = 24 * 60
LONGEST_REASON = 500
ANSWER_BUCKETS = (60, 300, 600, 900, 1800, 3600, 7200, 21600)

_UNDECIDED = ("open", "acknowledged", "snoozed")
# The state that each action leads to, and the states in which it can be taken.
TRANSITIONS: dict[Action, tuple[AlertState, tuple[str, ...]]] = {
    "acknowledge": ("acknowledged", _UNDECIDED),
    "snooze": ("snoozed", _UNDECIDED),
    "confirm": ("confirmed", (*_UNDECIDED, "confirmed", "dismissed")),
    "dismiss": ("dismissed", (*_UNDECIDED, "confirmed", "dismissed")),
}
# Timers are left out: that an alert has escalated is no reason to refuse its answer.
_OUTDATING = ("raised", "worsened", *(state for state, _ in TRANSITIONS.values()))
_REPEATED_WITHIN = 60  # seconds; a later snooze for as long, with no version, extends the first


def answer(
    connection: Connection,
    alert: int,
    action: Action,
    actor: audit.Actor,
    now: float,
    *,
    minutes: int | None = None,
    reason: str | None = None,
    version: str | None = None,
) -> None:
    """Act on an alert, with its entries in the feed and the audit trail. A repeat does nothing.

    With the `version` that the actor saw, nothing that has happened since is overridden.
    """
    reason = checked_reason(reason)
    if action == "dismiss" and reason is None:
        raise InputError("Say why the alert is dismissed.")
    if action == "snooze" and not 1 <= (minutes or 0) <= LONGEST_SNOOZE_MINUTES:
        raise InputError(f"A snooze lasts from 1 to {LONGEST_SNOOZE_MINUTES} minutes.")
    state, allowed = TRANSITIONS[action]
    lasts = 60 * minutes if action == "snooze" and minutes else None
    by, until = str(actor), lasts and int(now) + lasts
    with connection.transaction():
        alerts.lock_feed(connection)
        found = answers.alert_status(connection, alert)
        if found is None:
            raise NotFoundError("No alert has this id.")
        changes = answers.changes_to(connection, [alert])
        unseen = _unseen(changes, version)
        latest = [each for each in changes[-1:] if each.at > now - _REPEATED_WITHIN]
        if any(_says(each, state, by, reason, lasts) for each in unseen or latest):
            return
        if found.state not in allowed:
            raise ConflictError(f"The alert is already {found.state}.")
        seconded = found.state == state and action != "snooze"
        if seconded and not _adds_reason(changes, state, by, reason):
            return
        if any(each.change in _OUTDATING for each in unseen):
            raise OutdatedError("The alert has been answered, or has worsened, since this version.")
        if not (seconded and action == "confirm"):  # the care bundle counts from the first
            reference = _present_value(connection, found)
            answers.record_answer(connection, alert, action, by, reason, int(now), until, reference)
        detail: dict[str, Any] = {"by": by, "reason": reason, "until": until and to_iso(until)}
        alerts.announce(
            connection, [Event(alert, state, state, {k: v for k, v in detail.items() if v})], now
        )
        audit.record(connection, actor, action, [(found.source, found.patient)], f"alert {alert}")
        if found.priority == HIGH and found.answered_at is None:
            waited = max(now - found.raised_at, 0)
            name = "sepsi_alert_acknowledge_seconds"
            metrics.add_to_counters(
                connection, metrics.observation(name, (), ANSWER_BUCKETS, waited)
            )


def changes_since(connection: Connection, alert: int, version: str | None) -> list[Change]:
    return _unseen(answers.changes_to(connection, [alert]), version)


def _unseen(changes: list[Change], version: str | None) -> list[Change]:
    """All of them, for a version that the alert never had."""
    versions = [str(each.seq) for each in changes]
    if version is None:
        return []
    return changes[versions.index(version) + 1 :] if version in versions else changes


def _says(change: Change, state: str, by: str, reason: str | None, lasts: int | None) -> bool:
    until = change.detail.get("until")
    return (change.change, change.detail.get("by"), change.detail.get("reason"), until) == (
        (state, by, reason, lasts and to_iso(change.at + lasts))
    )


def _adds_reason(changes: list[Change], state: str, by: str, reason: str | None) -> bool:
    """To an answer that already stands."""
    standing = takewhile(lambda each: each.change == state, reversed(changes))
    return bool(reason) and not any(_says(each, state, by, reason, None) for each in standing)


def checked_reason(reason: str | None) -> str | None:
    """On one line, or None if it is blank."""
    reason = " ".join((reason or "").split())
    if len(reason) > LONGEST_REASON or not reason.isprintable():
        raise InputError(f"A reason is at most {LONGEST_REASON} printable characters.")
    return reason or None


def run_timers(connection: Connection, site: Site, now: float) -> None:
    """End snoozes, escalate, and voice alerts that are no longer on a silent ward.

    Any replica may run this at any time; it does not depend on the FHIR server or on a cycle.
    """
    unanswered_since = int(now - 60 * site.alerts.escalate_after_minutes)
    voiced = [ward for ward in answers.silent_wards(connection) if not site.alerts.is_silent(ward)]
    if not voiced and not answers.anything_due(connection, int(now), unanswered_since):
        return
    with connection.transaction():
        alerts.lock_feed(connection)
        events = [
            *(
                Event(id, "unsilenced", None, {})
                for id in answers.unsilence(connection, voiced, int(now))
            ),
            *(
                Event(id, "snooze_ended", "open", {})
                for id in answers.ended_snoozes(connection, int(now))
            ),
            *(
                Event(id, "escalated", None, {})
                for id in answers.escalate(connection, unanswered_since)
            ),
        ]
        alerts.announce(connection, events, now)


def _present_value(connection: Connection, alert: answers.AlertStatus) -> float | None:
    """Worsening is measured from what the person saw when they answered."""
    latest = latest_hour(connection, alert.stay)
    scores = latest.view()["scores"] if latest else {}
    value = scores[alert.score]["value"] if alert.score in scores else None
    return None if value is None else max(value, alert.threshold)
