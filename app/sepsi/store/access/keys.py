"""API keys. Only a hash is stored; a key is random enough that a slow hash would add nothing."""

import hashlib
import secrets
import time
from collections.abc import Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from sqlalchemy import LargeBinary, any_, bindparam, case, delete, func, select, update
from sqlalchemy.dialects.postgresql import insert

from sepsi.errors import ConflictError, InputError, NotFoundError, UnauthenticatedError
from sepsi.store.database import Connection
from sepsi.store.query import Query, array
from sepsi.store.tables import api_keys, restore_mark, sessions

Role = Literal["notifier", "reader", "clinician", "admin"]
# Each includes those before it. A notifier reads nothing, since its key is kept on the FHIR server.
ROLES: tuple[Role, ...] = ("notifier", "reader", "clinician", "admin")
KEY_PREFIX = "sepsi_"
KEY_REMEMBERED = 0.25  # seconds for which the API need not look a key up again
_LONGEST_NAME = 100


class Key(NamedTuple):
    id: int
    name: str
    role: Role
    created_at: datetime
    revoked_at: datetime | None
    suspended: bool  # since a restore


PRESENT_MARK = select(restore_mark.c.id).scalar_subquery()
_IN_USE = api_keys.c.revoked_at.is_(None)
_SUSPENDED = _IN_USE & api_keys.c.restore_mark.is_distinct_from(PRESENT_MARK)
_CREATE = Query(
    insert(api_keys)
    .values(name=bindparam("name"), role=bindparam("role"), digest=bindparam("digest"))
    .values(restore_mark=PRESENT_MARK)
    .on_conflict_do_nothing()
    .returning(api_keys.c.id)
)
_LIST = Query(select(*api_keys.c[Key._fields[:-1]], _SUSPENDED).order_by(api_keys.c.id))
_REVOKE = Query(
    update(api_keys)
    .where(api_keys.c.name == bindparam("key"), _IN_USE)
    .values(revoked_at=func.now())
    .returning(api_keys.c.role)
)
_FIND = Query(
    select(api_keys.c.name, api_keys.c.role, _SUSPENDED).where(
        api_keys.c.digest == bindparam("digest"), _IN_USE
    )
)
_DIGESTS = Query(select(api_keys.c.digest).where(_IN_USE, ~_SUSPENDED))
_SUSPEND = Query(
    update(api_keys)
    .values(
        restore_mark=case((api_keys.c.digest == any_(array("spared", LargeBinary)), PRESENT_MARK))
    )
    .add_cte(delete(sessions).cte("ended"))
)
_REINSTATE = Query(
    update(api_keys)
    .where(api_keys.c.name == bindparam("key"), _IN_USE)
    .values(restore_mark=PRESENT_MARK)
)


def digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()


def checked_name(name: str, whose: str) -> str:
    if not name.strip() or not name.isprintable() or len(name) > _LONGEST_NAME:
        raise InputError(f"{whose} name is 1 to {_LONGEST_NAME} printable characters.")
    return name.strip()


def create_key(connection: Connection, name: str, role: Role) -> str:
    name = checked_name(name, "A key's")
    key = KEY_PREFIX + secrets.token_urlsafe(32)
    if not _CREATE.value(connection, name=name, role=role, digest=digest(key)):
        raise ConflictError(f"A key named {name} exists. Revoke it or choose another name.")
    return key


def list_keys(connection: Connection) -> list[Key]:
    return list(map(Key._make, _LIST.rows(connection)))


def revoke_key(connection: Connection, name: str) -> None:
    _revoke(connection, name)
    time.sleep(KEY_REMEMBERED)  # so that on return no replica accepts it any more


def rotate_key(connection: Connection, name: str) -> str:
    """The new key has the old one's name, and so is the same account."""
    with connection.transaction():
        key = create_key(connection, name, _revoke(connection, name))
    time.sleep(KEY_REMEMBERED)
    return key


def _revoke(connection: Connection, name: str) -> Role:
    role: Role | None = _REVOKE.value(connection, key=name.strip())
    if role is None:
        raise NotFoundError(f"No key in use is named {name}.")
    return role


def find_key(connection: Connection, key: str) -> tuple[str, Role] | None:
    """The name and role of a key in use."""
    row = _FIND.row(connection, digest=digest(key))
    if row and row[2]:
        raise UnauthenticatedError(
            "The key is suspended since the database was restored. "
            "An administrator can run `sepsi keys reinstate`."
        )
    return row[:2] if row else None


def digests_in_use(connection: Connection) -> list[bytes]:
    return _DIGESTS.column(connection)


def suspended_keys(connection: Connection) -> list[str]:
    return [key.name for key in list_keys(connection) if key.suspended]


def suspend_keys(connection: Connection, except_digests: Sequence[bytes] = ()) -> None:
    """Also ends every session."""
    _SUSPEND.run(connection, spared=list(except_digests))


def reinstate_key(connection: Connection, name: str) -> None:
    if not _REINSTATE.run(connection, key=name.strip()).rowcount:
        raise NotFoundError(f"No key is named {name}, or it has been revoked.")
