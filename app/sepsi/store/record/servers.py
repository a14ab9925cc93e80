"""The server that each source's ids are from. The same id is another patient on another."""

from typing import NamedTuple

import httpx
from sqlalchemy import Text, bindparam, delete, exists, or_, select, update

from sepsi.store.database import Connection
from sepsi.store.query import Query, Upsert
from sepsi.store.tables import archived_stays, patients, servers, sources, stays

_SOURCE = bindparam("source", type_=Text)
_LOAD = Query(select(servers.c.address, servers.c.refused).where(servers.c.source == _SOURCE))
_SAVE = Upsert(servers)
_HAS_STAYS = Query(
    select(or_(*(exists().where(each.c.source == _SOURCE) for each in (stays, archived_stays))))
)
_START_OVER = [
    Query(delete(patients).where(patients.c.source == _SOURCE)),
    Query(update(sources).where(sources.c.name == _SOURCE).values(census_at=None)),
]


class Server(NamedTuple):
    address: str | None = None  # unknown in a database from 0.1.0, until its first cycle
    refused: bool = False

    def is_at(self, address: str) -> bool:
        """Whatever the case of the host, and whether or not the default port is written."""
        return self.address is not None and httpx.URL(self.address) == httpx.URL(address)


def load_server(connection: Connection, source: str) -> Server:
    return Server(*(_LOAD.row(connection, source=source) or ()))


def save_server(connection: Connection, source: str, server: Server) -> None:
    _SAVE.run(connection, [(source, *server)])


def is_own_server(connection: Connection, source: str, address: str) -> bool:
    """Whether stored ids mean the same patients at this address."""
    server = load_server(connection, source)
    return not address or (server.is_at(address) and not server.refused)


def has_stays(connection: Connection, source: str) -> bool:
    return bool(_HAS_STAYS.value(connection, source=source))


def move_server(connection: Connection, source: str, address: str) -> None:
    """Everyone is read again from the start, since a move may have changed the server's stamps."""
    save_server(connection, source, Server(address))
    for query in _START_OVER:
        query.run(connection, source=source)
