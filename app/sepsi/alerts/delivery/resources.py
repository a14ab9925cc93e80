"""Stored scores and alerts as FHIR resources, to be written back or served."""

from typing import Literal, NamedTuple

from sepsi.clinical.record.measurements import HOUR
from sepsi.sources.fhir import outgoing
from sepsi.sources.fhir.outgoing import Resource
from sepsi.store.alerting import alerts, resources
from sepsi.store.database import Connection

_STATUSES = {"cancelled": "entered-in-error", "discharged": "final"}


class Found(NamedTuple):
    source: str
    patient: str
    resource: Resource
    encounter: str


def flags(
    connection: Connection, by: Literal["stay", "id", "uid"], keys: object, review: bool = False
) -> list[Found]:
    """Of the alerts with any of the keys, as they now stand, newest first."""
    found = []
    for id, uid, ended_at in resources.flagged_alerts(connection, by, keys, review):
        if alert := alerts.find_alert(connection, id):
            flag = outgoing.flag(uid, alert, alerts.evidence_of(alert), ended_at)
            found.append(Found(alert["source"], alert["patient"], flag, alert["encounter"]))
    return found


def risks(
    connection: Connection, by: Literal["pk", "uid"], keys: object, stale_before: float = -1e18
) -> list[Found]:
    """The latest assessment of each stay with any of the keys, newest first."""
    found = []
    for uid, stay, scored in resources.assessed_stays(connection, by, keys):
        status = _STATUSES.get(stay.state, "preliminary")
        # The end of the hour in progress is still to come.
        time = min(max(stay.synced_at or 0, (scored.hour - 1) * HOUR), scored.hour * HOUR)
        view, labels = scored.view(stale=stay.is_stale(stale_before)), scored.legend.labels
        risk = outgoing.risk_assessment(
            uid, stay.patient, stay.encounter, status, time, view, labels
        )
        found.append(Found(stay.source, stay.patient, risk, stay.encounter))
    return found
