"""The database, for commands that only look at it or change a row."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sepsi.store.database import Connection


def connected() -> "Connection":
    from sepsi.settings import load_settings
    from sepsi.store.database import connect, open_database

    return connect(open_database(load_settings()))
