"""Backs up and restores the embedded PostgreSQL, and takes it across a major version.

A restore builds a new data directory beside the old one, so a failure loses nothing.
"""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

import psycopg

from sepsi.errors import DatabaseError, InputError, NotFoundError
from sepsi.store.access import keys
from sepsi.store.database import connect, migrate, one
from sepsi.store.postgres.cluster import VERSION, Cluster, run_client
from sepsi.store.postgres.embedded import data_directory, embedded_database, sole_use, starting


class Restored(NamedTuple):
    replaced: Path | None  # where the data directory that was there before now lies
    suspended: list[str]  # keys that may have been revoked since the backup


def back_up(data_dir: Path, path: Path) -> None:
    """Into a file that only its owner can read, and that appears only once it is whole."""
    _require(data_directory(data_dir))
    if os.path.lexists(path):
        raise InputError(f"{path} exists. Give a new name, so that no backup is lost.")
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent}.")
    with (
        embedded_database(data_dir) as address,
        tempfile.TemporaryDirectory(dir=path.parent, prefix=".sepsi-") as private,
        Path(private, "draft").open("wb") as draft,
    ):
        os.fchmod(draft.fileno(), 0o600)
        _dump(address, draft)
        os.fsync(draft.fileno())
        Path(draft.name).rename(path)


def restore(data_dir: Path, path: Path) -> Restored:
    with path.open("rb") as dump, sole_use(data_dir) as folder:
        in_use: list[bytes] = []
        if _exists(folder):
            with suppress(DatabaseError, psycopg.Error), _running(folder) as address:  # if damaged
                in_use = _keys_in_use(address)
        return _replace(folder, dump, in_use)


def upgrade(data_dir: Path) -> Restored | None:
    """None if it is of our major version already."""
    _require(data_directory(data_dir))
    with sole_use(data_dir) as folder, tempfile.TemporaryFile(dir=folder.parent) as dump:
        if Cluster(folder).version == VERSION:
            return None
        with _running(folder) as address:
            _dump(address, dump)
            in_use = _keys_in_use(address)
        dump.seek(0)
        return _replace(folder, dump, in_use)


def _replace(folder: Path, dump: IO[bytes], in_use: list[bytes]) -> Restored:
    draft = folder.with_name("postgres-restoring")
    if _exists(draft):  # left by a restore that was killed
        Cluster(draft).stop()
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(mode=0o700)
    try:
        with _running(draft) as address:
            suspended = _load(address, dump, in_use)
    except BaseException:
        shutil.rmtree(draft)
        raise
    replaced = None
    if folder.exists():
        replaced = folder.rename(folder.with_name(f"postgres-replaced-{time.time_ns() // 10**6}"))
    draft.rename(folder)
    return Restored(replaced, suspended)


def _load(address: str, dump: IO[bytes], in_use: list[bytes]) -> list[str]:
    try:
        run_client("pg_restore", address, "--no-owner", "--no-privileges", "-1", stdin=dump)
    except subprocess.CalledProcessError as error:
        full = b"No space left" in error.stderr
        cause = "The disk is full" if full else "The file is not a whole backup that Sepsi can read"
        raise DatabaseError(f"{cause}. Nothing was changed.") from None
    with connect(address) as connection:
        if not one(connection, "SELECT to_regclass('api_keys')"):
            raise InputError("This is not a backup of Sepsi's database. Nothing was changed.")
        migrate(address)
        keys.suspend_keys(connection, except_digests=in_use)
        connection.execute("ANALYZE")
        return keys.suspended_keys(connection)


def _dump(address: str, file: IO[bytes]) -> None:
    try:
        run_client("pg_dump", address, "--format=custom", stdout=file)
    except subprocess.CalledProcessError as error:
        said = error.stderr.decode(errors="replace").partition("\n")[0]
        raise DatabaseError(f"The backup failed: {said}") from None


def _keys_in_use(address: str) -> list[bytes]:
    migrate(address)
    with connect(address) as connection:
        return keys.digests_in_use(connection)


@contextmanager
def _running(folder: Path) -> Iterator[str]:
    cluster = Cluster(folder)
    try:
        with starting(folder):
            address = cluster.start()
        yield address
    finally:
        cluster.stop()


def _exists(folder: Path) -> bool:
    return (folder / "PG_VERSION").exists()


def _require(folder: Path) -> None:
    if not _exists(folder):
        raise NotFoundError(f"There is no database in {folder}. Check SEPSI_DATA_DIR.")
