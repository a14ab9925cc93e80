"""The connections of one API process."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import psycopg
from psycopg_pool import AsyncConnectionPool, ConnectionPool

from sepsi.store.database import OPTIONS, SESSION, Connection, Unreachable, Unwritable
from sepsi.store.query import Query

T = TypeVar("T")
_AsyncConnection = psycopg.AsyncConnection[tuple[Any, ...]]

_POOL: dict[str, Any] = {
    "kwargs": OPTIONS,
    "min_size": 2,
    "timeout": 3,
    "reconnect_timeout": 5,  # then the next request tries afresh, so recovery is prompt
    "open": False,
}


class Pool:
    """Most routes take a `connection` in a thread. Those that EHRs poll ask for `rows` on the
    event loop, since threads that take turns at the interpreter cost more than their queries.
    """

    def __init__(self, address: str) -> None:
        self._threads: ConnectionPool[Connection] = ConnectionPool(
            address, configure=_configure, max_size=10, **_POOL
        )
        self._loop: AsyncConnectionPool[_AsyncConnection] = AsyncConnectionPool(
            address, configure=_configure_async, max_size=5, **_POOL
        )

    async def open(self) -> None:
        self._event_loop = asyncio.get_running_loop()
        self._threads.open()
        await self._loop.open()

    async def close(self) -> None:
        await self._loop.close()
        self._threads.close()

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        connection = self._threads.getconn()
        try:
            yield connection
        except Unreachable as error:
            self._renew(error)
            raise
        finally:
            self._threads.putconn(connection)

    async def rows(self, query: Query, /, **parameters: Any) -> list[tuple[Any, ...]]:
        """The statement commits by itself."""
        connection = await self._loop.getconn()
        try:
            cursor = await connection.execute(query.sql, parameters, binary=True)
            return await cursor.fetchall()
        except Unreachable as error:
            await asyncio.to_thread(self._renew, error)
            raise
        finally:
            await self._loop.putconn(connection)

    async def in_thread(self, work: Callable[..., T], *arguments: Any) -> T:
        """`work(connection, *arguments)`, for what a poll seldom needs."""

        def run() -> T:
            with self.connection() as connection:
                return work(connection, *arguments)

        return await asyncio.to_thread(run)

    def _renew(self, error: Exception) -> None:
        """Sessions may stay read-only when new ones are not; after a restart, idle ones are dead.

        Both pools are renewed, so that only the request that found the fault fails.
        """
        if isinstance(error, Unwritable):
            self._threads.drain()
            renewal = self._loop.drain()
        else:
            self._threads.check()
            renewal = self._loop.check()
        asyncio.run_coroutine_threadsafe(renewal, self._event_loop)


def _configure(connection: Connection) -> None:
    connection.execute(SESSION)


async def _configure_async(connection: _AsyncConnection) -> None:
    await connection.execute(SESSION)
