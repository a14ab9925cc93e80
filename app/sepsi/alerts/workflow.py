"""Answering alerts, and what happens to those that nobody answers."""

from typing import Any

from sepsi.alerts.priority import HIGH
from sepsi.errors import ConflictError, InputError, NotFoundError
from sepsi.runtime.clock import to_iso
from sepsi.site import Site
from sepsi.store import metrics
from sepsi.store.access import audit
from sepsi.store.alerting import alerts, answers
from sepsi.store.alerting.alerts import Event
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


def answer(
    connection: Connection,
    alert: int,
    action: Action,
    actor: audit.Actor,
    now: float,
    *,
    minutes: int | None = None,
    reason: str | None = None,
) -> None:
    """Act on an alert, with its entries in the feed and the audit trail. A repeat does nothing."""
    reason = checked_reason(reason)
    if action == "dismiss" and reason is None:
        raise InputError("Say why the alert is dismissed.")
    if action == "snooze" and not 1 <= (minutes or 0) <= LONGEST_SNOOZE_MINUTES:
        raise InputError(f"A snooze lasts from 1 to {LONGEST_SNOOZE_MINUTES} minutes.")
    state, allowed = TRANSITIONS[action]
    until = int(now) + 60 * minutes if action == "snooze" and minutes else None
    with connection.transaction():
        alerts.lock_feed(connection)
        found = answers.alert_status(connection, alert)
        if found is None:
            raise NotFoundError("No alert has this id.")
        if found.state not in allowed:
            raise ConflictError(f"The alert is already {found.state}.")
        if found.state == state and action != "snooze":
            return
        reference = _present_value(connection, found)
        by = str(actor)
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
