"""Stored scores and alerts as FHIR resources, and which scores a server already has."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from sepsi.clinical.record.measurements import DAY, HOUR
from sepsi.sources.fhir import outgoing
from sepsi.sources.fhir.outgoing import Resource
from sepsi.store import alerts
from sepsi.store.database import Connection
from sepsi.store.scores import load_layout

_LATEST = "stays AS s JOIN scores AS r ON r.stay = s.pk AND r.hour = s.scored_hour"
_DIGEST = "sha256(r.data || convert_to(concat_ws(' ', r.hour, s.patient, s.state), 'UTF8'))"


class Found(NamedTuple):
    source: str
    patient: str
    resource: Resource


def matching_stays(
    connection: Connection, patient: str | None, encounter: str | None, source: str | None
) -> list[tuple[int, str]]:
    """Keys and sources, newest first. Merged patients and parts of a stay are found too."""
    conditions = {
        "patient": "patients @> ARRAY[%(patient)s]",
        "encounter": "(id = %(encounter)s OR body::jsonb -> 'parts' ? %(encounter)s)",
        "source": "source = %(source)s",
    }
    named = {"patient": patient, "encounter": encounter, "source": source}
    given = {name: value for name, value in named.items() if value is not None}
    return connection.execute(
        f"""SELECT pk, source FROM stays WHERE {" AND ".join(conditions[name] for name in given)}
            ORDER BY pk DESC""",
        given,
    ).fetchall()


def _labels(connection: Connection, layout: int) -> dict[str, str]:
    return {each.name: each.label for each, _ in load_layout(connection, layout).scores}


def label_of(connection: Connection, score: str, layout: int | None) -> str:
    return _labels(connection, layout).get(score, score) if layout else score


def flags(connection: Connection, by: Literal["stay", "id", "uid"], keys: object) -> list[Found]:
    """Of the `high` alerts with any of the keys, as they now stand, newest first."""
    rows = connection.execute(
        f"""SELECT a.id, a.uid::text, s.layout, coalesce(a.closed_at, a.answered_at)
            FROM alerts AS a JOIN stays AS s ON s.pk = a.stay
            WHERE a.{by} = ANY(%s) AND a.priority = 'high' ORDER BY a.id DESC""",
        [keys],
    )
    found = []
    for id, uid, layout, ended_at in rows.fetchall():
        if alert := alerts.find_alert(connection, id):
            label = label_of(connection, alert["score"], layout)
            flag = outgoing.flag(uid, alert, label, alerts.evidence_of(alert), ended_at)
            found.append(Found(alert["source"], alert["patient"], flag))
    return found


def risks(
    connection: Connection, by: Literal["pk", "uid"], keys: object, stale_before: float = -1e18
) -> list[Found]:
    """The latest assessment of each stay with any of the keys, newest first."""
    rows = connection.execute(
        f"""SELECT s.uid::text, s.source, s.patient, s.id, s.state, s.synced_at,
                   s.state = 'active' AND s.last_vital <= %s, r.hour, r.layout, r.data
            FROM {_LATEST} WHERE s.{by} = ANY(%s) ORDER BY s.pk DESC""",
        [int(stale_before), keys],
    )
    found = []
    for uid, source, patient, encounter, state, synced_at, stale, hour, id, data in rows.fetchall():
        status = {"cancelled": "entered-in-error", "discharged": "final"}.get(state, "preliminary")
        # The end of the hour in progress is still to come.
        time = min(max(synced_at or 0, (hour - 1) * HOUR), hour * HOUR)
        view = load_layout(connection, id).view(data, hour, 0, inputs=False, stale=bool(stale))
        labels = _labels(connection, id)
        risk = outgoing.risk_assessment(uid, patient, encounter, status, time, view, labels)
        found.append(Found(source, patient, risk))
    return found


def unwritten_risks(
    connection: Connection,
    source: str,
    is_silent: Callable[[str], bool],
    tried_before: float,
    limit: int,
) -> list[tuple[int, bytes]]:
    """Stays whose latest scores the server lacks, with the scores' digest, longest waiting first.

    A stay that is no longer active is only brought up to date, never written for the first time.
    """
    wards = connection.execute("SELECT DISTINCT ward FROM stays WHERE source = %s", [source])
    return connection.execute(
        f"""SELECT s.pk, {_DIGEST} FROM {_LATEST} LEFT JOIN written_risks AS w ON w.stay = s.pk
            WHERE s.source = %(source)s AND s.ward = ANY(%(wards)s)
            AND (s.state = 'active'
                 OR (w.stay IS NOT NULL AND coalesce(s.closed_at > w.tried_at - {DAY}, true)))
            AND coalesce(w.tried_at <= %(before)s, true) AND w.digest IS DISTINCT FROM {_DIGEST}
            ORDER BY w.tried_at NULLS FIRST, s.risk DESC NULLS LAST LIMIT %(limit)s""",
        {"source": source, "before": int(tried_before), "limit": limit}
        | {"wards": [ward for (ward,) in wards.fetchall() if not is_silent(ward)]},
    ).fetchall()


def note_risk(connection: Connection, stay: int, digest: bytes | None, now: float) -> None:
    """Without a digest, the write failed and what the server holds is not known."""
    connection.execute(
        """INSERT INTO written_risks SELECT pk, %s, %s FROM stays WHERE pk = %s ON CONFLICT (stay)
           DO UPDATE SET digest = excluded.digest, tried_at = excluded.tried_at""",
        [digest, int(now), stay],
    )
