"""What Flags and RiskAssessments are made from, and which scores a server already has."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from sepsi.clinical.record.measurements import DAY
from sepsi.risk.scored_hours import ScoredHour
from sepsi.store.database import Connection
from sepsi.store.scores import STAY_HOUR, StayHour, load_legend, stay_hours

_LATEST = "stays AS s JOIN scores AS r ON r.stay = s.pk AND r.hour = s.scored_hour"
_DIGEST = "sha256(r.data || convert_to(concat_ws(' ', r.hour, s.patient, s.state), 'UTF8'))"


class FlaggedAlert(NamedTuple):
    id: int
    uid: str
    labels: dict[str, str]  # of its stay's scores
    ended_at: int | None


class AssessedStay(NamedTuple):
    uid: str
    stay: StayHour
    latest: ScoredHour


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


def flagged_alerts(
    connection: Connection, by: Literal["stay", "id", "uid"], keys: object
) -> list[FlaggedAlert]:
    """The `high` alerts with any of the keys, newest first."""
    rows = connection.execute(
        f"""SELECT a.id, a.uid::text, s.layout, coalesce(a.closed_at, a.answered_at)
            FROM alerts AS a JOIN stays AS s ON s.pk = a.stay
            WHERE a.{by} = ANY(%s) AND a.priority = 'high' ORDER BY a.id DESC""",
        [keys],
    )
    return [
        FlaggedAlert(id, uid, load_legend(connection, legend).labels if legend else {}, ended_at)
        for id, uid, legend, ended_at in rows.fetchall()
    ]


def assessed_stays(
    connection: Connection, by: Literal["pk", "uid"], keys: object
) -> list[AssessedStay]:
    """The scored stays with any of the keys, newest first."""
    rows = connection.execute(
        f"SELECT s.uid::text, {STAY_HOUR} FROM {_LATEST} WHERE s.{by} = ANY(%s) ORDER BY s.pk DESC",
        [keys],
    ).fetchall()
    stays = zip(rows, stay_hours(connection, rows), strict=True)
    return [AssessedStay(row[0], stay, stay.scored) for row, stay in stays if stay.scored]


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
