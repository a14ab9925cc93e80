"""The CDS Hooks cards that were shown, and the tokens that were spent on calls."""

import hashlib
from typing import NamedTuple
from uuid import UUID

from sqlalchemy import Text, all_, any_, bindparam, delete, exists, func, select, update
from sqlalchemy.dialects.postgresql import insert

from sepsi.alerts.priority import shown
from sepsi.store.alerting.alerts import VERSION
from sepsi.store.database import Connection
from sepsi.store.query import Query, array
from sepsi.store.stay_hours import of_patient
from sepsi.store.tables import alert_events, alerts, cds_cards, cds_tokens, stays
from sepsi.views.alerts import AlertState

_expired = (
    select(cds_tokens.c.digest)
    .where(cds_tokens.c.expires_at < bindparam("now"))
    .with_for_update(skip_locked=True)
    .correlate(None)
)
_SPEND = Query(
    insert(cds_tokens)
    .values(digest=bindparam("token"), expires_at=bindparam("until"))
    .on_conflict_do_nothing()
    .add_cte(delete(cds_tokens).where(cds_tokens.c.digest.in_(_expired)).cte("expired"))
)

_to_show = (
    select(
        alerts.c.id,
        VERSION,
        bindparam("by", type_=Text),
        bindparam("to", type_=Text),
    )
    .join_from(stays, alerts)
    .where(
        stays.c.source == bindparam("source"), stays.c.patients.op("@>")(array("patients", Text))
    )
    .where(
        alerts.c.closed_at.is_(None),
        alerts.c.state == "open",
        ~alerts.c.silent,
        ~alerts.c.comfort_care,
    )
    .where(alerts.c.priority == any_(array("priorities", Text)))
    .order_by(alerts.c.id.desc())
)
_ISSUE = Query(
    insert(cds_cards)
    .from_select(["alert", "event", "caller", "viewer"], _to_show)
    .returning(cds_cards.c.id, cds_cards.c.alert)
)

_outdated = exists().where(
    alert_events.c.alert == cds_cards.c.alert,
    alert_events.c.seq > cds_cards.c.event,
    alert_events.c.change.in_(["raised", "worsened", "snooze_ended"]),
)
_FIND = Query(
    select(
        *cds_cards.c["alert", "viewer"], *stays.c["source", "patient"], alerts.c.state, _outdated
    )
    .select_from(cds_cards.join(alerts).join(stays))
    .where(cds_cards.c.id == bindparam("card"), cds_cards.c.caller == bindparam("by"))
)

_action = bindparam("action", type_=Text)
_TAKE = Query(
    update(cds_cards)
    .values(taken=func.array_append(cds_cards.c.taken, _action))
    .where(cds_cards.c.id == bindparam("card"), _action != all_(cds_cards.c.taken))
)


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
    return bool(_SPEND.run(connection, now=int(now), token=digest, until=expires_at).rowcount)


def issue_cards(
    connection: Connection, source: str, patient: str, caller: str, viewer: str, review: bool
) -> list[tuple[UUID, int]]:
    """A card, with its alert's id, for each open alert under any of a patient's ids."""
    return _ISSUE.rows(
        connection,
        by=caller,
        to=viewer,
        source=source,
        patients=[patient],
        priorities=shown(review),
    )


def find_card(connection: Connection, id: UUID, caller: str) -> Card | None:
    row = _FIND.row(connection, card=id, by=caller)
    return Card._make(row) if row else None


def take_once(connection: Connection, id: UUID, action: str) -> bool:
    """False if this action was already taken on the card."""
    return bool(_TAKE.run(connection, card=id, action=action).rowcount)


class OpenStay(NamedTuple):
    state: str
    failed: bool
    status: str
    synced_at: int | None
    last_vital: int | None


_OPEN_STAYS = Query(
    select(*stays.c[OpenStay._fields])
    .where(stays.c.source == bindparam("source"), of_patient("patient"))
    .where(stays.c.state.in_(["active", "dormant"]))
    .order_by(stays.c.started_at.desc())
)


def open_stays(connection: Connection, source: str, patient: str) -> list[OpenStay]:
    """The newest first."""
    return list(map(OpenStay._make, _OPEN_STAYS.rows(connection, source=source, patient=patient)))
