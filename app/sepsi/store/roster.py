"""The stays being watched, their patients, and the FHIR records that describe them."""

from collections.abc import Iterable, Sequence

import msgspec

from sepsi.clinical.record.facts import Place, Record
from sepsi.clinical.stays.stay import Stay
from sepsi.store.database import Connection, upsert
from sepsi.views.scores import StayState

_encode = msgspec.json.Encoder().encode
_decode_stay = msgspec.json.Decoder(Stay).decode
_decode_record = msgspec.json.Decoder(Record).decode
_WATCHED = "source = %(source)s AND (closed_at IS NULL OR closed_at >= %(closed_since)s)"


class MonitoredStay(msgspec.Struct, gc=False):
    """A stay and how far its scoring has come. Hours count from the epoch."""

    stay: Stay
    pk: int = 0
    state: StayState = "active"
    closed_at: int | None = None
    ward: str = ""
    bed: str = ""
    name: str = ""
    number: str = ""
    monitored_since: int = 0  # earlier hours are backfill
    synced_hour: int = 0  # of the last complete pull
    scored_hour: int | None = None
    layout: int | None = None
    rescore_from: int | None = None  # the earliest hour whose data changed since it was scored
    corrected: bool = False
    window_day: int | None = None  # measurements before this day are summed up in `windows`

    def touch(self, hour: int, corrected: bool = False) -> None:
        self.rescore_from = hour if self.rescore_from is None else min(hour, self.rescore_from)
        self.corrected |= corrected


class Cursor(msgspec.Struct, gc=False):
    """How far one patient's measurements have been read."""

    patient: str
    pulled_from: int  # clinical time
    pulled_at: int  # by the server's clock
    reread_at: int  # when the next re-read is due


def load_stays(connection: Connection, source: str, closed_since: float) -> list[MonitoredStay]:
    rows = connection.execute(
        f"""SELECT body, pk, state, closed_at, ward, bed, name, number, monitored_since,
                   synced_hour,
                   scored_hour, layout, rescore_from, corrected, window_day
            FROM stays WHERE {_WATCHED} ORDER BY pk""",
        {"source": source, "closed_since": int(closed_since)},
        binary=True,
    )
    return [MonitoredStay(_decode_stay(body), *rest) for body, *rest in rows.fetchall()]


def stay_with_siblings(connection: Connection, pk: int) -> list[Stay]:
    """A stay, and then the same patient's others."""
    rows = connection.execute(
        """SELECT other.body FROM stays AS own JOIN stays AS other
           ON other.source = own.source AND other.patients @> ARRAY[own.patient]
           WHERE own.pk = %s AND other.state != 'cancelled' ORDER BY other.pk != own.pk""",
        [pk],
    )
    return [_decode_stay(body) for (body,) in rows.fetchall()]


def save_stays(
    connection: Connection, source: str, monitored_stays: Sequence[MonitoredStay]
) -> None:
    """Write new and changed stays, and give the new ones their `pk`."""
    with connection.cursor() as cursor:
        cursor.executemany(
            """INSERT INTO stays (source, id, patient, patients, body, state, closed_at, ward, bed,
                                  name, number, monitored_since, synced_hour,
                                  rescore_from, corrected)
               VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s)
               ON CONFLICT (source, id) DO UPDATE SET
                   (patient, patients, body, state, closed_at, ward, bed, name, number,
                    rescore_from, corrected) =
                   (excluded.patient, excluded.patients, excluded.body, excluded.state,
                    excluded.closed_at, excluded.ward, excluded.bed, excluded.name,
                    excluded.number, excluded.rescore_from, excluded.corrected)
               RETURNING pk""",
            [
                (
                    *(source, w.stay.id, w.stay.patient, list(w.stay.patients)),
                    *(_encode(w.stay).decode(), w.state, w.closed_at, w.ward, w.bed, w.name),
                    *(w.number, w.monitored_since, w.synced_hour, w.rescore_from, w.corrected),
                )
                for w in monitored_stays
            ],
            returning=True,
        )
        for monitored in monitored_stays:
            monitored.pk = cursor.fetchall()[0][0]
            cursor.nextset()


def save_touches(connection: Connection, monitored_stays: Sequence[MonitoredStay]) -> None:
    connection.execute(
        """UPDATE stays SET rescore_from = new.hour, corrected = new.corrected
           FROM unnest(%b::int8[], %b::int8[], %b::bool[]) AS new (pk, hour, corrected)
           WHERE stays.pk = new.pk""",
        [
            [w.pk for w in monitored_stays],
            [w.rescore_from for w in monitored_stays],
            [w.corrected for w in monitored_stays],
        ],
    )


def mark_synced(
    connection: Connection, monitored_stays: Sequence[MonitoredStay], hour: int, now: float
) -> None:
    """These stays' data are complete up to now."""
    connection.execute(
        """UPDATE stays SET synced_hour = %s, synced_at = %s
           WHERE pk = ANY(%b::int8[]) AND NOT failed""",
        [hour, int(now), [monitored.pk for monitored in monitored_stays]],
    )


def mark_failed(connection: Connection, monitored: MonitoredStay) -> None:
    connection.execute("UPDATE stays SET failed = true WHERE pk = %s", [monitored.pk])


def load_records(connection: Connection, source: str, closed_since: float) -> list[Record]:
    rows = connection.execute(
        f"""SELECT body FROM records WHERE source = %(source)s
            AND patient IN (SELECT unnest(patients) FROM stays WHERE {_WATCHED} UNION SELECT '')""",
        {"source": source, "closed_since": int(closed_since)},
        binary=True,
    )
    return [_decode_record(body) for (body,) in rows.fetchall()]


def save_records(
    connection: Connection, source: str, records: Iterable[tuple[Record, str]]
) -> None:
    """Each record comes with the id of its patient; a place has none."""
    upsert(
        connection,
        "records",
        {"source": "text", "kind": "text", "id": "text"},
        {"patient": "text", "body": "text"},
        (
            (
                source,
                type(r).__name__,
                r.id,
                "" if isinstance(r, Place) else owner,
                _encode(r).decode(),
            )
            for r, owner in records
        ),
    )


def delete_records(connection: Connection, source: str, records: Sequence[Record]) -> None:
    connection.execute(
        """DELETE FROM records USING unnest(%s::text[], %s::text[]) AS gone (kind, id)
           WHERE source = %s AND records.kind = gone.kind AND records.id = gone.id""",
        [[type(record).__name__ for record in records], [record.id for record in records], source],
    )


def load_cursors(connection: Connection, source: str, closed_since: float) -> dict[str, Cursor]:
    rows = connection.execute(
        f"""SELECT id, pulled_from, pulled_at, reread_at FROM patients WHERE source = %(source)s
            AND id IN (SELECT unnest(patients) FROM stays WHERE {_WATCHED})""",
        {"source": source, "closed_since": int(closed_since)},
        binary=True,
    )
    return {row[0]: Cursor(*row) for row in rows.fetchall()}


def save_cursors(connection: Connection, source: str, cursors: Iterable[Cursor]) -> None:
    upsert(
        connection,
        "patients",
        {"source": "text", "id": "text"},
        {"pulled_from": "int8", "pulled_at": "int8", "reread_at": "int8"},
        ((source, *msgspec.structs.astuple(cursor)) for cursor in cursors),
    )


def forget_cursors(connection: Connection, source: str, patients: Iterable[str]) -> None:
    """Makes the next pull read these patients from the start."""
    connection.execute(
        "DELETE FROM patients WHERE source = %s AND id = ANY(%s)", [source, list(patients)]
    )
