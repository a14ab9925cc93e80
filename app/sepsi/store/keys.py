"""API keys. Only a hash is stored; a key is random enough that a slow hash would add nothing."""

import hashlib
import secrets
import time
from datetime import datetime
from typing import Literal, NamedTuple

from sepsi.errors import ConflictError, InputError, NotFoundError
from sepsi.store.database import Connection, one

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


def digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()


def create_key(connection: Connection, name: str, role: Role) -> str:
    if not name.strip() or not name.isprintable() or len(name) > _LONGEST_NAME:
        raise InputError(f"A key's name is 1 to {_LONGEST_NAME} printable characters.")
    key = KEY_PREFIX + secrets.token_urlsafe(32)
    query = """INSERT INTO api_keys (name, role, digest) VALUES (%s, %s, %s)
               ON CONFLICT DO NOTHING RETURNING id"""
    if not one(connection, query, [name.strip(), role, digest(key)]):
        raise ConflictError(f"A key named {name} exists. Revoke it or choose another name.")
    return key


def list_keys(connection: Connection) -> list[Key]:
    rows = connection.execute(f"SELECT {', '.join(Key._fields)} FROM api_keys ORDER BY id")
    return list(map(Key._make, rows.fetchall()))


def revoke_key(connection: Connection, name: str) -> None:
    query = "UPDATE api_keys SET revoked_at = now() WHERE name = %s AND revoked_at IS NULL"
    if not connection.execute(query, [name.strip()]).rowcount:
        raise NotFoundError(f"No key in use is named {name}.")
    time.sleep(KEY_REMEMBERED)  # so that on return no replica accepts it any more


def find_key(connection: Connection, key: str) -> tuple[str, Role] | None:
    """The name and role of a key in use."""
    query = "SELECT name, role FROM api_keys WHERE digest = %b AND revoked_at IS NULL"
    return connection.execute(query, [digest(key)]).fetchone()
