"""Finds a stay by the id of any of its Encounters."""

import msgspec
from sqlalchemy import Text, bindparam, exists, func, select

from sepsi.clinical.stays.stay import Stay
from sepsi.store.database import Connection
from sepsi.store.query import Query
from sepsi.store.tables import stays

_CURRENT = (
    stays.c.state != "cancelled",
    stays.c.source == func.coalesce(bindparam("source", type_=Text), stays.c.source),
)
_IS_ROOT = Query(select(exists().where(stays.c.id == bindparam("name"), *_CURRENT)))
_MENTIONING = Query(
    select(stays.c.body).where(
        func.strpos(stays.c.body, bindparam("quoted", type_=Text)) > 0, *_CURRENT
    )
)


def root_encounter(connection: Connection, name: str, source: str | None) -> str:
    """The id of the stay that an Encounter is part of, or else its own."""
    if _IS_ROOT.value(connection, name=name, source=source):
        return name
    quoted = msgspec.json.encode(name).decode()
    bodies = _MENTIONING.column(connection, quoted=quoted, source=source)
    found = (msgspec.json.decode(body, type=Stay) for body in bodies)
    return next((stay.id for stay in found if name in stay.parts), name)
