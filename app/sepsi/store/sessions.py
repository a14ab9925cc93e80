"""Browser sessions, kept here so that every replica knows them. Only a token's hash is stored."""

import secrets
from typing import NamedTuple

from sepsi.store.database import Connection
from sepsi.store.keys import Role, digest


class Identity(NamedTuple):
    name: str  # as it appears in the audit trail
    role: Role
    subject: str  # the same for one person even when their name changes
    key: str | None = None  # the name of the key that they showed

    @classmethod
    def of_key(cls, name: str, role: Role) -> "Identity":
        return cls(f"key:{name}", role, f"key:{name}", name)


def open_session(connection: Connection, who: Identity, seconds: float, link: bool = False) -> str:
    """A `link` is no session itself, but opens one for whoever follows it: for the demo alone."""
    token = secrets.token_urlsafe(32)
    connection.execute("DELETE FROM sessions WHERE expires_at < now()")
    connection.execute(
        """INSERT INTO sessions (digest, name, role, subject, key, link, expires_at)
           VALUES (%s, %s, %s, %s, (SELECT max(id) FROM api_keys WHERE name = %s), %s,
                   now() + make_interval(secs => %s))""",
        [digest(token), *who, link, seconds],
    )
    return token


def find_session(connection: Connection, token: str, link: bool = False) -> Identity | None:
    row = connection.execute(
        """SELECT s.name, s.role, s.subject, k.name FROM sessions AS s
           LEFT JOIN api_keys AS k ON k.id = s.key
           WHERE s.digest = %b AND link = %s AND expires_at > now() AND k.revoked_at IS NULL""",
        [digest(token), link],
    ).fetchone()
    return Identity._make(row) if row else None


def close_session(connection: Connection, token: str) -> None:
    connection.execute("DELETE FROM sessions WHERE digest = %b AND NOT link", [digest(token)])
