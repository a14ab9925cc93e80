"""The PostgreSQL that Sepsi runs itself when it is given no server."""

import fcntl
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TextIO

from sepsi.errors import DatabaseError


@contextmanager
def embedded_database(data_dir: Path) -> Iterator[str]:
    """The address of a PostgreSQL under a folder, which stops when its last user has left.

    Each user holds a shared lock, which the kernel takes back from one that is killed.
    """
    from sepsi.store.cluster import Cluster  # slow to import, and unused with a server of one's own

    folder = data_dir.expanduser().resolve() / "postgres"
    with ExitStack() as stack:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            cluster = Cluster(folder)
            users = stack.enter_context(folder.with_suffix(".users").open("a"))
            turns = stack.enter_context(folder.with_suffix(".lock").open("a"))
            with _turn(turns):
                fcntl.flock(users, fcntl.LOCK_SH)
                address = cluster.start()
        except (OSError, subprocess.SubprocessError) as error:
            reason = getattr(error, "strerror", None) or _cause(error, folder)
            raise DatabaseError(f"Cannot start PostgreSQL in {folder}: {reason}.") from None
        try:
            yield address
        finally:
            with _turn(turns), users, suppress(BlockingIOError):
                fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
                cluster.stop()


@contextmanager
def _turn(file: TextIO) -> Iterator[None]:
    """One process at a time arrives or leaves, so that none joins a server that is stopping."""
    fcntl.flock(file, fcntl.LOCK_EX)
    try:
        yield
    finally:
        fcntl.flock(file, fcntl.LOCK_UN)


def _cause(error: Exception, folder: Path) -> str:
    said = getattr(error, "stderr", None)
    if said and not (folder / "log").exists():
        return str(said).splitlines()[0].rstrip(".")
    return "see the file `log` there"
