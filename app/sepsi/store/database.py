"""Finding, starting, migrating and connecting to PostgreSQL."""

import atexit
import re
from contextlib import ExitStack
from typing import Any

import numpy as np
import psycopg
from psycopg import errors
from psycopg.conninfo import make_conninfo

from sepsi.clinical.record.measurements import key_of
from sepsi.errors import ConfigurationError, DatabaseError
from sepsi.runtime.bundled import bundled
from sepsi.settings import Settings
from sepsi.store.integer_arrays import IntegerArrayDumper
from sepsi.store.postgres.embedded import embedded_database

Connection = psycopg.Connection[tuple[Any, ...]]
Unwritable = (errors.DiskFull, errors.ReadOnlySqlTransaction, errors.InsufficientPrivilege)
# The database as a whole is at fault, and not the statement.
Unreachable = (psycopg.OperationalError, psycopg.InterfaceError, *Unwritable)

# Keep-alives free a dead replica's locks, and reveal a dead server, within a minute.
OPTIONS: dict[str, Any] = {
    "autocommit": True,
    "connect_timeout": 5,
    "keepalives_idle": 30,
    "tcp_user_timeout": 60_000,
}
SESSION = (
    "SET jit = off; SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; "
    "SET tcp_keepalives_count = 3"
)
psycopg.adapters.register_dumper(np.ndarray, IntegerArrayDumper)
_until_exit = ExitStack()
atexit.register(_until_exit.close)


def database_address(settings: Settings) -> str:
    """The configured server or, without one, an embedded server that lasts as long as we do."""
    url = settings.secret("database_url")
    if url is None:
        return _until_exit.enter_context(embedded_database(settings.data_dir, restart=True))
    try:
        url = re.sub(r"^(postgres(?:ql)?)\+\w+://", r"\1://", url)
        return make_conninfo(url, password=settings.secret("database_password"))
    except psycopg.ProgrammingError:
        raise ConfigurationError(
            "SEPSI_DATABASE_URL must look like postgresql://user:password@host/database."
        ) from None


def connect(address: str) -> Connection:
    """In autocommit mode: a unit of work opens `connection.transaction()`."""
    with ExitStack() as on_failure:
        connection = on_failure.enter_context(_open(address))
        _require_own_session(connection, address)
        connection.execute(SESSION)
        on_failure.pop_all()
    return connection


def _open(address: str) -> Connection:
    try:
        return psycopg.connect(address, **OPTIONS)
    except psycopg.OperationalError as error:
        raise DatabaseError(f"Cannot reach PostgreSQL: {str(error).splitlines()[0]}") from None


def _require_own_session(connection: Connection, address: str) -> None:
    """A session's lock is what keeps a second replica, or one that was replaced, from writing."""

    def session(of: Connection) -> int:
        return int(of.execute("SELECT pg_backend_pid()", prepare=False).fetchall()[0][0])

    first = session(connection)
    if first == connection.info.backend_pid:  # a pooler makes up the id that it announces
        return
    # Whether a pooler reuses its last session or takes them in turn, ours change or are shared.
    with _open(address) as other:
        seen = {(each is other, session(each)) for each in [connection, other, other] * 5}
    if len(seen) > 2 or (False, first) not in seen or (True, first) in seen:
        raise DatabaseError(
            "The database is reached through a pooler, such as PgBouncer, in transaction or "
            "statement mode, which breaks Sepsi's locks. Set pool_mode=session for this "
            "database, or connect to PostgreSQL directly."
        )


def failure_in_words(error: Exception) -> str:
    """Never the server's own message, which can quote a patient's values."""
    if isinstance(error, errors.DiskFull):
        return "The database's disk is full, so nothing new is stored and no alert is raised."
    if isinstance(error, errors.ReadOnlySqlTransaction | errors.InsufficientPrivilege):
        return "The database is read-only, so nothing new is stored and no alert is raised."
    return "The database cannot be reached."


def open_database(settings: Settings) -> str:
    """The address of a database whose schema is up to date."""
    address = database_address(settings)
    migrate(address)
    return address


def migrate(address: str) -> None:
    """Replicas that start together take turns."""
    revisions = sorted(path.name[:4] for path in bundled("alembic").glob("versions/0*.py"))
    with connect(address) as connection:
        if _revision(connection) == revisions[-1]:
            return
        connection.execute("SELECT pg_advisory_lock(%s)", [lock_key("migration")])
        current = _revision(connection)
        if current is not None and current not in revisions:
            raise DatabaseError("The database was written by a later release of Sepsi. Upgrade.")
        if current != revisions[-1]:
            if one(connection, "SHOW transaction_read_only") == "on":
                raise DatabaseError("The database is read-only, and needs to be migrated.")
            if not one(connection, "SELECT has_schema_privilege(current_schema(), 'CREATE')"):
                raise DatabaseError(
                    "The database user cannot create tables. Make it the database's owner, or "
                    "GRANT CREATE ON SCHEMA public to it."
                )
            from alembic import command  # slow to import, and rarely needed
            from alembic.config import Config

            config = Config(attributes={"address": address})
            config.set_main_option("script_location", str(bundled("alembic")).replace("%", "%%"))
            command.upgrade(config, "head")


def _revision(connection: Connection) -> str | None:
    if not one(connection, "SELECT to_regclass('alembic_version')"):
        return None
    revision: str | None = one(connection, "SELECT version_num FROM alembic_version")
    return revision


def lock_key(name: str) -> int:
    return key_of(f"sepsi/{name}")


def one(connection: Connection, query: Any, parameters: Any = None) -> Any:
    """The first column of the first row, or None."""
    row = connection.execute(query, parameters).fetchone()
    return row and row[0]


def storable(text: str) -> str:
    """PostgreSQL's text cannot hold a NUL."""
    return text.replace("\0", "\ufffd")
