"""Who read which patients' data, and who changed what."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Integer, Text, bindparam, exists, func, insert, or_, select

from sepsi.store.database import Connection
from sepsi.store.query import Query
from sepsi.store.tables import audit


class AuditEntry(NamedTuple):
    id: int
    at: datetime
    actor: str
    action: str
    patients: list[str]  # each as source/id
    detail: str


_GIVEN = ("actor", "action", "patients", "detail")
_entry = select(*(bindparam(name, type_=audit.c[name].type) for name in _GIVEN))
_RECORD = Query(insert(audit).from_select(_GIVEN, _entry))

_patient = bindparam("patient", type_=Text)
_name = func.unnest(audit.c.patients).column_valued("name")
_name_without_source = func.substr(_name, func.strpos(_name, "/") + 1)
_READ = Query(
    select(*audit.c[AuditEntry._fields])
    .where(
        audit.c.id > bindparam("after"),
        audit.c.actor == func.coalesce(bindparam("actor", type_=Text), audit.c.actor),
        or_(
            _patient.is_(None),
            exists(select(_name).where(or_(_name == _patient, _name_without_source == _patient))),
        ),
    )
    .order_by(audit.c.id)
    .limit(bindparam("limit", type_=Integer))
)


def record(
    connection: Connection,
    actor: str,
    action: str,
    patients: Iterable[tuple[str, str]] = (),
    detail: str = "",
) -> None:
    """`patients` are (source, id) pairs."""
    names = sorted({f"{source}/{patient}" for source, patient in patients})
    _RECORD.run(connection, actor=actor, action=action, patients=names, detail=detail)


def read_audit(
    connection: Connection, after: int, actor: str | None, patient: str | None, limit: int
) -> list[AuditEntry]:
    rows = _READ.rows(connection, after=after, actor=actor, patient=patient, limit=limit)
    return list(map(AuditEntry._make, rows))
