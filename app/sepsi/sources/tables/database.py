"""A DuckDB that reaches only the files it is given, and spills into a private folder."""

import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import duckdb

from sepsi.errors import InputError
from sepsi.runtime.parallel import THREADS

_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "memory_limit": "700MB",
    "threads": THREADS,
    "python_enable_replacements": False,
}
# Others may quote a cell.
_ABOUT_THE_SQL = (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException)


class Database(NamedTuple):
    sql: duckdb.DuckDBPyConnection
    scratch: Path


@contextmanager
def database(folders: Iterable[Path] = ()) -> Iterator[Database]:
    """No network, no extensions, and no files outside `folders` and its own."""
    with _unwinding_on_termination(), TemporaryDirectory(prefix="sepsi-") as name:
        scratch = Path(name).resolve()
        settings = _SETTINGS | {"temp_directory": str(scratch / "spill")}
        with duckdb.connect(config=settings) as sql:
            allowed = ", ".join(literal(str(each)) for each in {scratch, *folders})
            sql.execute(
                f"""SET GLOBAL TimeZone = 'UTC'; SET allowed_directories = [{allowed}];
                SET enable_progress_bar = true; SET enable_progress_bar_print = false;
                SET enable_external_access = false; SET lock_configuration = true"""
            )
            try:
                yield Database(sql, scratch)
            except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
                raise InputError(in_words(error)) from None


def literal(text: str) -> str:
    return "'" + text.replace("\0", "").replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace("\0", "").replace('"', '""') + '"'


def in_words(error: duckdb.Error) -> str:
    """Without any patient's data."""
    if isinstance(error, _ABOUT_THE_SQL):
        return str(error).partition("\n")[0]
    if isinstance(error, duckdb.PermissionException):
        return "A layout may read only the tables in its own folder."
    if isinstance(error, duckdb.ConversionException):
        return "A cell is not of the type that it is cast to; TRY_CAST would leave it empty."
    if isinstance(error, duckdb.OutOfMemoryException) or "No space left" in str(error):
        return "Out of memory or of room for temporary files. TMPDIR says where those go."
    return f"A file is damaged, or not of the kind that its name says ({type(error).__name__})."


@contextmanager
def _unwinding_on_termination() -> Iterator[None]:
    """By default `kill` would end the process at once, and leave patients' data on the disk."""
    main = threading.main_thread()
    ours = threading.current_thread() is main and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    if ours:
        signal.signal(signal.SIGTERM, _exit)
    try:
        yield
    finally:
        if ours and threading.current_thread() is main:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _exit(number: int, _: object) -> None:
    raise SystemExit(128 + number)
