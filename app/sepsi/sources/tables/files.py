"""Tables as files: the plain long table, and folders in a layout. DuckDB loads only to read."""

import io
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from sepsi.errors import InputError
from sepsi.site import Site
from sepsi.sources.batch import Batch
from sepsi.sources.file_format import FileFormat, Progress
from sepsi.sources.files import opened, suffix_of
from sepsi.sources.tables.delimited import TABLE_SUFFIXES, Header, find_header, spelling
from sepsi.sources.tables.layout import PARQUET, SUFFIXES, layout_of

PLAIN_COLUMNS = ("encounter", "time", "code", "value", "unit")

_TELLING = PLAIN_COLUMNS[:4]  # a table that lacks only the unit is refused, not passed over
_HEAD = 1 << 16  # bytes searched for the header


def header_of(path: Path, wanted: Collection[str], least: int) -> Header | None:
    """The first row that names at least so many of the wanted columns."""
    with opened(path) as stream:
        head = stream.read(_HEAD).decode("utf-8-sig", errors="replace")
        return find_header(
            head, lambda names: sum(n in wanted for n in {*names}) >= least, spelling
        )


def is_plain(path: Path) -> bool:
    """Labels, scores and other tables may lie beside the data, so the header decides."""
    if suffix_of(path) == PARQUET:
        return _may_be_plain(path)
    with suppress(InputError):
        return suffix_of(path) in TABLE_SUFFIXES and bool(header_of(path, _TELLING, len(_TELLING)))
    return False


def _may_be_plain(path: Path) -> bool:
    """A Parquet file ends with its columns' names, each after its length, and then eight bytes."""
    with suppress(OSError), path.open("rb") as stream:
        stream.seek(-8, io.SEEK_END)
        stream.seek(-8 - int.from_bytes(stream.read(4), "little"), io.SEEK_END)
        footer = stream.read(_HEAD).lower()
        return all(bytes([len(name)]) + name.encode() in footer for name in _TELLING)
    return False


def _claims(path: Path, named: bool) -> bool:
    if path.is_dir():
        return layout_of(path) is not None
    return (named and suffix_of(path) in SUFFIXES) or (path.is_file() and is_plain(path))


def _parts(paths: Sequence[Path], site: Site, progress: Progress = iter) -> Iterator[Batch]:
    from sepsi.sources.tables.reader import TableReader

    return TableReader(site).batches(paths, progress)


def _read(paths: Sequence[Path], site: Site, progress: Progress = iter) -> Batch:
    return Batch.join(_parts(paths, site, progress))


FORMAT = FileFormat("warehouse", (), _read, claims=_claims, parts=_parts)
