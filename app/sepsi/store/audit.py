"""Who read which patients' data, and who changed what."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from sepsi.store.database import Connection


class AuditEntry(NamedTuple):
    id: int
    at: datetime
    actor: str
    action: str
    patients: list[str]  # each as source/id
    detail: str


def record(
    connection: Connection,
    actor: str,
    action: str,
    patients: Iterable[tuple[str, str]] = (),
    detail: str = "",
) -> None:
    """`patients` are (source, id) pairs."""
    names = sorted({f"{source}/{patient}" for source, patient in patients})
    # Alone, the entry commits without waiting for the disk, which would cap the rate of reads.
    # Within a transaction it is as durable as the change that it describes.
    alone = connection.info.transaction_status.name == "IDLE"
    connection.execute(
        "INSERT INTO audit (actor, action, patients, detail) SELECT %s, %s, %b::text[], %s"
        + (" FROM set_config('synchronous_commit', 'off', true)" if alone else ""),
        [actor, action, names, detail],
    )


def read_audit(
    connection: Connection, after: int, actor: str | None, patient: str | None, limit: int
) -> list[AuditEntry]:
    rows = connection.execute(
        f"""SELECT {", ".join(AuditEntry._fields)} FROM audit
            WHERE id > %(after)s AND actor = coalesce(%(actor)s, actor)
            AND (%(patient)s::text IS NULL OR EXISTS (
                SELECT FROM unnest(patients) AS name
                WHERE %(patient)s IN (name, substr(name, strpos(name, '/') + 1))))
            ORDER BY id LIMIT %(limit)s""",
        {"after": after, "actor": actor, "patient": patient, "limit": limit},
    )
    return list(map(AuditEntry._make, rows.fetchall()))
