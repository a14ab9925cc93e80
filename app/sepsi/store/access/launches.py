"""The stay that a launch from the EHR opens, and the alerts that go with it."""

from sqlalchemy import Text, bindparam, exists, select

from sepsi.store.database import Connection
from sepsi.store.query import Query, array
from sepsi.store.tables import alerts, stays

_TO_OPEN = Query(
    select(stays.c.pk)
    .where(stays.c.source == bindparam("source"), stays.c.state != "cancelled")
    .where(stays.c.patients.overlap(array("patients", Text)))
    .order_by(
        stays.c.state == "discharged",
        stays.c.id != bindparam("encounter"),
        stays.c.started_at.desc(),
    )
    .limit(1)
)
_own = stays.alias("own")
_HAS_ALERT = Query(
    select(
        exists().where(
            alerts.c.id == bindparam("alert"),
            alerts.c.stay == stays.c.pk,
            _own.c.pk == bindparam("stay"),
            _own.c.source == stays.c.source,
            _own.c.patients.overlap(stays.c.patients),
        )
    )
)


def stay_to_open(connection: Connection, source: str, patient: str, encounter: str) -> int | None:
    """The patient's stay in progress before any other; then the one named; then the latest."""
    pk: int | None = _TO_OPEN.value(
        connection, source=source, patients=[patient], encounter=encounter
    )
    return pk


def is_patients_alert(connection: Connection, stay: int, alert: int) -> bool:
    return bool(_HAS_ALERT.value(connection, stay=stay, alert=alert))
