"""A site's own models. They live in the database, so that replicas share nothing else."""

from datetime import datetime
from typing import NamedTuple

from sepsi.errors import ConflictError, NotFoundError
from sepsi.store.database import Connection, one

_ACTIVE = "SELECT DISTINCT ON (name) name, version FROM promotions ORDER BY name, id DESC"


class Installed(NamedTuple):
    name: str
    version: str
    role: str  # "active", "shadow" or "idle"
    added_at: datetime


def installed_models(connection: Connection) -> list[Installed]:
    rows = connection.execute(
        f"""SELECT name, version, CASE WHEN (name, version) IN ({_ACTIVE}) THEN 'active'
                                       WHEN shadow THEN 'shadow' ELSE 'idle' END, added_at
            FROM models ORDER BY name, added_at"""
    )
    return list(map(Installed._make, rows.fetchall()))


def model_files(connection: Connection, name: str, version: str) -> tuple[str, bytes]:
    """The card and the weights."""
    query = "SELECT card, weights FROM models WHERE name = %s AND version = %s"
    row = connection.execute(query, [name, version], binary=True).fetchone()
    if row is None:
        raise NotFoundError(f"No model {name}@{version} is installed. See `sepsi models list`.")
    return row[0], row[1]


def install(connection: Connection, name: str, version: str, card: str, weights: bytes) -> None:
    connection.execute(
        """INSERT INTO models (name, version, card, weights) VALUES (%s, %s, %s, %b)
           ON CONFLICT DO NOTHING""",
        [name, version, card, weights],
    )
    if model_files(connection, name, version) != (card, weights):
        raise ConflictError(f"A different model is installed as {name}@{version}.")


def set_shadow(connection: Connection, name: str, version: str, shadow: bool) -> None:
    query = "UPDATE models SET shadow = %s WHERE name = %s AND version = %s"
    connection.execute(query, [shadow, name, version])


def promote(connection: Connection, name: str, version: str) -> None:
    set_shadow(connection, name, version, False)
    connection.execute(
        f"""INSERT INTO promotions (name, version) SELECT %(name)s, %(version)s
            WHERE (%(name)s, %(version)s) NOT IN ({_ACTIVE})""",
        {"name": name, "version": version},
    )


def roll_back(connection: Connection, name: str) -> None:
    """Undo a score's latest promotion. After the first, the shipped model is in force again."""
    query = """DELETE FROM promotions WHERE id = (SELECT max(id) FROM promotions WHERE name = %s)
               RETURNING id"""
    if not one(connection, query, [name]):
        raise NotFoundError(f"No model was promoted as {name}, so there is nothing to roll back.")
