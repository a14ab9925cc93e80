"""`sepsi database`, and the connection of commands that only look or change a row."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sepsi.cli.console import note
from sepsi.cli.environment import read_settings
from sepsi.errors import ConfigurationError, DatabaseError

if TYPE_CHECKING:
    from sepsi.store.database import Connection
    from sepsi.store.postgres.backup import Restored

ACTOR = "command line"  # in the audit trail

app = typer.Typer(
    help="Back up, restore and upgrade the embedded PostgreSQL.", no_args_is_help=True
)


@contextmanager
def connected() -> Iterator["Connection"]:
    from sepsi.store.database import Unreachable, connect, failure_in_words, open_database

    try:
        with connect(open_database(read_settings())) as connection:
            yield connection
    except Unreachable as error:
        raise DatabaseError(failure_in_words(error)) from None


@app.command()
def backup(file: Annotated[Path, typer.Argument(help="A new file.")]) -> None:
    """Write the whole database to a file. The service can keep running.

    Only you can read the file, which is in `pg_dump`'s custom format.
    """
    from sepsi.store.postgres.backup import back_up

    back_up(_data_dir(), file)
    note(f"Wrote {file}. It holds patient data.")


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="From `backup`, or `pg_dump --format=custom`.")],
) -> None:
    """Put a backup in the database's place. Stop the service first.

    It works even if the database is damaged or missing.
    """
    from sepsi.store.postgres import backup

    _report(f"Restored {file}.", backup.restore(_data_dir(), file))


@app.command()
def upgrade() -> None:
    """Move the data to the PostgreSQL that this release carries.

    Stop the service first. It moves data from PostgreSQL 16 to 18. From any other version, back up
    with the release that made the data, and restore with this one.
    """
    from sepsi.store.postgres import backup
    from sepsi.store.postgres.cluster import VERSION

    if done := backup.upgrade(_data_dir()):
        _report(f"Upgraded to PostgreSQL {VERSION}.", done)
    else:
        note(f"The database is on PostgreSQL {VERSION} already.")


def _data_dir() -> Path:
    settings = read_settings()
    if settings.secret("database_url"):
        raise ConfigurationError(
            "These commands are for the embedded PostgreSQL, and SEPSI_DATABASE_URL is set. "
            "Use your server's own pg_dump, pg_restore or pg_upgrade."
        )
    return settings.data_dir


def _report(headline: str, done: "Restored") -> None:
    note(headline)
    if done.replaced:
        note(f"The earlier data are in {done.replaced}. Delete that folder once all is well.")
    if done.suspended:
        note(
            f"Suspended, since they may have been revoked: {', '.join(done.suspended)}. "
            "`sepsi keys reinstate NAME` lets one work again."
        )
