"""The CDS Hooks cards that were shown, and the tokens that were spent on calls."""

import hashlib
from typing import NamedTuple
from uuid import UUID

from sepsi.store.database import Connection, one
from sepsi.views.alerts import AlertState


class Card(NamedTuple):
    """A card, with its alert as it now stands."""

    alert: int
    viewer: str
    source: str
    patient: str
    state: AlertState
    outdated: bool  # the alert has since asked for attention anew


def spend_token(connection: Connection, issuer: str, jti: str, expires_at: int, now: float) -> bool:
    """False if any replica has seen it before."""
    digest = hashlib.sha256(repr((issuer, jti)).encode()).digest()
    spent = connection.execute(
        """WITH expired AS (
               DELETE FROM cds_tokens WHERE digest IN (
                   SELECT digest FROM cds_tokens WHERE expires_at < %s FOR UPDATE SKIP LOCKED))
           INSERT INTO cds_tokens VALUES (%s, %s) ON CONFLICT DO NOTHING""",
        [int(now), digest, expires_at],
    )
    return bool(spent.rowcount)


def issue_cards(
    connection: Connection, source: str, patient: str, caller: str, viewer: str
) -> list[tuple[UUID, int]]:
    """A card, with its alert's id, for each open `high` alert under any of a patient's ids."""
    return connection.execute(
        """INSERT INTO cds_cards (alert, event, caller, viewer)
           SELECT a.id, (SELECT max(seq) FROM alert_events WHERE alert = a.id), %s, %s
           FROM stays AS s JOIN alerts AS a ON a.stay = s.pk
           WHERE s.source = %s AND s.patients @> ARRAY[%s] AND a.closed_at IS NULL
           AND a.priority = 'high' AND a.state = 'open' ORDER BY a.id DESC
           RETURNING id, alert""",
        [caller, viewer, source, patient],
    ).fetchall()


def find_card(connection: Connection, id: UUID, caller: str) -> Card | None:
    row = connection.execute(
        """SELECT c.alert, viewer, source, patient, a.state,
                  EXISTS (SELECT FROM alert_events WHERE alert = c.alert AND seq > c.event
                          AND change IN ('raised', 'worsened', 'snooze_ended'))
           FROM cds_cards AS c JOIN alerts AS a ON a.id = c.alert JOIN stays ON pk = a.stay
           WHERE c.id = %s AND caller = %s""",
        [id, caller],
    ).fetchone()
    return Card._make(row) if row else None


def take_once(connection: Connection, id: UUID, action: str) -> bool:
    """False if this action was already taken on the card."""
    query = """UPDATE cds_cards SET taken = taken || %(action)s::text
               WHERE id = %(id)s AND %(action)s != ALL(taken) RETURNING true"""
    return bool(one(connection, query, {"id": id, "action": action}))
