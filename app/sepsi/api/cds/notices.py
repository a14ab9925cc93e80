"""The card that says Sepsi cannot see a patient, since no card at all reads as "well"."""

from typing import Any

from sepsi.api.service import Service
from sepsi.clinical.status import STALE_AFTER_HOURS
from sepsi.monitor.health import overdue_before
from sepsi.store.alerting.cards import OpenStay, open_stays
from sepsi.store.database import Connection
from sepsi.views.health import FeedState

_FEED: dict[FeedState, str] = {
    "down": "its data feed is down",
    "silent": "its data feed brings no recent data",
    "starting": "its data feed is starting",
    "degraded": "its data feed is incomplete",
}
_ADVICE = "The absence of a sepsis alert says nothing about this patient. Screen them as usual."


def notice(reason: str, indicator: str = "warning") -> dict[str, Any]:
    """It has no `uuid`, since there is nothing to answer."""
    return {
        "summary": f"Sepsi cannot screen this patient for sepsis: {reason}",
        "detail": _ADVICE,
        "indicator": indicator,
        "source": {"label": "Sepsi"},
    }


def feed_notice(service: Service, db: Connection, source: str) -> dict[str, Any] | None:
    """For every patient, since one whom we do not know may have just been admitted."""
    state = next(each["state"] for each in service.feed(db)["sources"] if each["name"] == source)
    if state == "ok":
        return None
    return notice(_FEED[state], "info" if state in ("starting", "degraded") else "warning")


def patient_notice(
    service: Service, db: Connection, source: str, patient: str
) -> dict[str, Any] | None:
    """None if any open stay is being scored: another may be one that nobody closed."""
    reasons = [_unscored(service, stay) for stay in open_stays(db, source, patient)]
    return notice(reasons[0], "info") if reasons and all(reasons) else None


def _unscored(service: Service, stay: OpenStay) -> str:
    if stay.failed:
        return "their data could not be scored"
    if stay.state == "active" and (stay.synced_at or 0) < overdue_before(service.settings):
        return "their latest data could not be read"
    if stay.status == "withheld" or stay.last_vital is None:
        return "it has no vital signs that it can read"
    if stay.state == "dormant" or stay.last_vital <= service.stale_before():
        return f"it has no set of vital signs from the last {STALE_AFTER_HOURS} hours"
    return ""
