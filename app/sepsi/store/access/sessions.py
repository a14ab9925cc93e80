"""Browser sessions, kept here so that every replica knows them. Only a token's hash is stored."""

import secrets
from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import Interval, bindparam, delete, func, insert, select, update

from sepsi.store.access.keys import PRESENT_MARK, Role, digest
from sepsi.store.database import Connection
from sepsi.store.query import Query
from sepsi.store.tables import api_keys, sessions


class Identity(NamedTuple):
    name: str  # as it appears in the audit trail
    role: Role
    subject: str  # the same for one person even when their name changes
    key: str | None = None  # the name of the key that they showed
    stay: int | None = None  # the only one that they may open, after a launch from the EHR

    def __str__(self) -> str:
        return self.name

    @classmethod
    def of_key(cls, name: str, role: Role) -> "Identity":
        return cls(f"key:{name}", role, f"key:{name}", name)


_OF_TOKEN = sessions.c.digest == bindparam("digest")
_DELETE_EXPIRED = Query(delete(sessions).where(sessions.c.expires_at < func.now()))
_OPEN = Query(
    insert(sessions).values(
        **{name: bindparam(name) for name in ("digest", "name", "role", "subject", "link", "stay")},
        key=select(func.max(api_keys.c.id))
        .where(api_keys.c.name == bindparam("key"))
        .scalar_subquery(),
        expires_at=func.now() + bindparam("length", type_=Interval),
        restore_mark=PRESENT_MARK,
    )
)
_FIND = Query(
    select(sessions.c.name, sessions.c.role, sessions.c.subject, api_keys.c.name, sessions.c.stay)
    .select_from(sessions.outerjoin(api_keys))
    .where(
        _OF_TOKEN,
        sessions.c.link == bindparam("link"),
        sessions.c.expires_at > func.now(),
        sessions.c.restore_mark == PRESENT_MARK,
        api_keys.c.revoked_at.is_(None),
    )
)
_EXTEND = Query(
    update(sessions)
    .where(sessions.c.digest == bindparam("token"))
    .values(expires_at=func.now() + bindparam("length", type_=Interval))
)
_CLOSE = Query(delete(sessions).where(_OF_TOKEN, ~sessions.c.link))


def open_session(connection: Connection, who: Identity, seconds: float, link: bool = False) -> str:
    """A `link` is no session itself, but opens one for whoever follows it: for the demo alone."""
    token = secrets.token_urlsafe(32)
    _DELETE_EXPIRED.run(connection)
    length = timedelta(seconds=seconds)
    _OPEN.run(connection, digest=digest(token), link=link, length=length, **who._asdict())
    return token


def renew_session(connection: Connection, token: str, who: Identity, seconds: float) -> str:
    """Whoever signs in again keeps their token, on which the forms in their other tabs depend."""
    if find_session(connection, token) == who:
        _EXTEND.run(connection, token=digest(token), length=timedelta(seconds=seconds))
        return token
    close_session(connection, token)
    return open_session(connection, who, seconds)


def find_session(connection: Connection, token: str, link: bool = False) -> Identity | None:
    row = _FIND.row(connection, digest=digest(token), link=link)
    return Identity._make(row) if row else None


def close_session(connection: Connection, token: str) -> None:
    _CLOSE.run(connection, digest=digest(token))
