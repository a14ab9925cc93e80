"""What a card says."""

import re
from typing import Any
from urllib.parse import quote, urlencode
from uuid import UUID, uuid5
from zoneinfo import ZoneInfo

from sepsi.alerts.priority import REVIEW
from sepsi.api.care_bundles import ASSESS_ONLY, care_bundle, latest_bundles
from sepsi.api.cds.care import care_card, care_lines
from sepsi.runtime.clock import to_datetime
from sepsi.sources.fhir.outgoing import caveats, headline, in_words, reasons
from sepsi.store.alerting import alerts, answers
from sepsi.store.alerting.bundles import bundles_of_alerts, confirmed_bundles
from sepsi.store.database import Connection
from sepsi.store.scores import latest_hour
from sepsi.views.alerts import Action, Alert

REASON_SYSTEM = "urn:sepsi:override-reasons"
SNOOZE_MINUTES = 60
SUGGESTIONS: dict[Action, str] = {
    "acknowledge": "I will assess the patient",
    "confirm": "Confirm sepsis",
}
# Each reason for overriding a card, and what it does to the alert.
OVERRIDES: dict[str, tuple[str, Action | None]] = {
    "already-treated": ("Sepsis is already being treated", "confirm"),
    "other-cause": ("Assessed: another cause, not sepsis", "dismiss"),
    "wrong-data": ("The charted values are wrong", "dismiss"),
    "comfort-care": ("Comfort care only", "dismiss"),
    "reassess": ("Will reassess in an hour", "snooze"),
    "not-my-patient": ("Not my patient", None),
}
_LONGEST_SUMMARY = 139


def suggestion_id(card: UUID, action: Action) -> UUID:
    return uuid5(card, action)


def card(
    db: Connection,
    id: UUID,
    alert_id: int,
    base: str,
    zone: ZoneInfo,
    labels: dict[str, str],
    now: int,
) -> dict[str, Any]:
    """`labels` are the triggers'."""
    alert, stored = alerts.find_alert(db, alert_id), answers.alert_status(db, alert_id)
    assert alert and stored  # the card's row keeps them until its transaction ends
    lead = alert["score"]
    status, scores = alerts.evidence_of(alert)["status"], []
    if hour := latest_hour(db, stored.stay):
        latest = hour.view()
        status = latest["status"]
        if (score := latest["scores"].get(lead)) and score["value"] is not None:
            scores = [f"Latest score: {in_words(hour.legend.labels[lead], score)}."]
    raised = to_datetime(stored.raised_at).astimezone(zone)
    care = ASSESS_ONLY if alert["severity"] == "shock" else ""
    if tracked := latest_bundles(bundles_of_alerts(db, [alert_id])).get(stored.stay):
        care = care_lines(care_bundle(tracked, now)) if tracked.bundle.clock.runs(now) else ""
    paragraphs = [
        _plain(f"Why: {alert['reason']}. First raised {raised:%d %b at %H:%M %Z}."),
        _plain(f"Triggers: {'; '.join(labels.get(name, name) for name in alert['triggers'])}."),
        "\n".join(f"- {_plain(reason)}" for reason in reasons(alert, alerts.evidence_of(alert))),
        *map(_plain, scores),
        *caveats(status),
        care,
        "Nobody has answered this alert, and it has been escalated." if alert["escalated"] else "",
        "This is a screening alert, not a diagnosis. Assess the patient.",
    ]
    indicator = "info" if alert["priority"] == REVIEW else "warning"
    return {
        "uuid": id,
        "summary": headline(alert)[:_LONGEST_SUMMARY],
        "detail": "\n\n".join(filter(None, paragraphs)),
        "indicator": "critical" if alert["escalated"] else indicator,
        "source": {"label": "Sepsi"},
        "suggestions": [
            {"uuid": suggestion_id(id, action), "label": text}
            for action, text in SUGGESTIONS.items()
        ],
        "selectionBehavior": "at-most-one",
        "overrideReasons": [
            {"system": REASON_SYSTEM, "code": code, "display": text}
            for code, (text, _) in OVERRIDES.items()
        ],
        "links": [_link(base, alert, "Trends and scores")],
    }


def confirmed_card(
    db: Connection, source: str, patient: str, base: str, now: int
) -> dict[str, Any] | None:
    for tracked in latest_bundles(confirmed_bundles(db, source, patient, now)).values():
        if alert := alerts.find_alert(db, tracked.alert):
            return care_card(care_bundle(tracked, now), _link(base, alert, "Care bundle"))
    return None


def _link(base: str, alert: Alert, label: str) -> dict[str, str]:
    page = f"/stays/{quote(alert['encounter'], safe='')}?{urlencode({'source': alert['source']})}"
    return {"label": label, "url": base + page, "type": "absolute"}


def _plain(text: str) -> str:
    """Keeps Markdown from reading anything into it."""
    return re.sub(r"([\\`*_\[\]<>&~|])", r"\\\1", text)
