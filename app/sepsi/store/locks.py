"""Advisory locks by name, through which replicas take turns."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import BigInteger, bindparam, func, select

from sepsi.store.database import Connection, lock_key
from sepsi.store.query import Query

_KEY = bindparam("key", type_=BigInteger)
_LOCK = Query(select(func.pg_advisory_lock(_KEY)))
_UNLOCK = Query(select(func.pg_advisory_unlock(_KEY)))
_TRY_LOCK = Query(select(func.pg_try_advisory_lock(_KEY)))
_TRY_LOCK_UNTIL_COMMIT = Query(select(func.pg_try_advisory_xact_lock(_KEY)))


@contextmanager
def locked(connection: Connection, name: str) -> Iterator[None]:
    _LOCK.run(connection, key=lock_key(name))
    try:
        yield
    finally:
        _unlock(connection, name)


@contextmanager
def locked_if_free(connection: Connection, name: str) -> Iterator[bool]:
    ours = try_lock(connection, name)
    try:
        yield ours
    finally:
        if ours:
            _unlock(connection, name)


def try_lock(connection: Connection, name: str) -> bool:
    """For as long as the connection lives."""
    return bool(_TRY_LOCK.value(connection, key=lock_key(name)))


def try_lock_until_commit(connection: Connection, name: str) -> bool:
    return bool(_TRY_LOCK_UNTIL_COMMIT.value(connection, key=lock_key(name)))


def _unlock(connection: Connection, name: str) -> None:
    if not connection.broken:
        _UNLOCK.run(connection, key=lock_key(name))
