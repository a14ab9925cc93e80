"""The PostgreSQL that Sepsi runs itself when it is given no server."""

import fcntl
import subprocess
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import structlog

from sepsi.errors import ConflictError, DatabaseError

if TYPE_CHECKING:
    from sepsi.store.postgres.cluster import Cluster

log = structlog.get_logger(__name__)

_CHECK_SECONDS = 2


@contextmanager
def embedded_database(data_dir: Path, restart: bool = False) -> Iterator[str]:
    """The address of a PostgreSQL under a folder, which stops when its last user has left.

    Each user holds a shared lock, which the kernel takes back from one that is killed.
    With `restart`, a server that dies is started again.
    """
    from sepsi.store.postgres.cluster import VERSION, Cluster  # slow to import

    with _opened(data_dir) as (folder, users, turns), ExitStack() as stack:
        with starting(folder), _turn(turns):
            folder.mkdir(mode=0o700, exist_ok=True)
            cluster = Cluster(folder)
            if cluster.version != VERSION:
                raise DatabaseError(
                    f"{folder} belongs to PostgreSQL {cluster.version}, and Sepsi embeds "
                    f"{VERSION}. Run `sepsi database upgrade`."
                )
            fcntl.flock(users, fcntl.LOCK_SH)
            address = cluster.start()
        stack.callback(_leave, cluster, users, turns)
        if restart:
            stop = threading.Event()
            keeper = threading.Thread(target=_keep, args=[cluster, turns, stop], daemon=True)
            keeper.start()
            stack.callback(keeper.join)
            stack.callback(stop.set)
        yield address


@contextmanager
def sole_use(data_dir: Path) -> Iterator[Path]:
    """The data directory, which may not exist. Nobody else uses it until the block ends."""
    with _opened(data_dir) as (folder, users, turns), _turn(turns), users:
        try:
            fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConflictError("The database is in use. Stop `sepsi serve` first.") from None
        yield folder


def data_directory(data_dir: Path) -> Path:
    return data_dir.expanduser().resolve() / "postgres"


@contextmanager
def starting(folder: Path) -> Iterator[None]:
    """Says why a server did not start."""
    try:
        yield
    except (OSError, subprocess.SubprocessError) as error:
        reason = getattr(error, "strerror", None) or _cause(error, folder)
        raise DatabaseError(f"Cannot start PostgreSQL in {folder}: {reason}.") from None


@contextmanager
def _opened(data_dir: Path) -> Iterator[tuple[Path, TextIO, TextIO]]:
    """The data directory, with the files that its users lock, and lock in turn."""
    folder = data_directory(data_dir)
    with ExitStack() as stack:
        with starting(folder):
            folder.parent.mkdir(parents=True, exist_ok=True)
            users = stack.enter_context(folder.with_suffix(".users").open("a"))
            turns = stack.enter_context(folder.with_suffix(".lock").open("a"))
        yield folder, users, turns


def _leave(cluster: "Cluster", users: TextIO, turns: TextIO) -> None:
    with _turn(turns), users, suppress(BlockingIOError):
        fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
        cluster.stop()


def _keep(cluster: "Cluster", turns: TextIO, stop: threading.Event) -> None:
    while not stop.wait(_CHECK_SECONDS):
        try:
            with starting(cluster.folder):
                if cluster.is_running():
                    continue
                with _turn(turns):
                    cluster.start()
            log.error("database_restarted")
        except DatabaseError as error:
            log.error("database_not_restarted", problem=str(error))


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
