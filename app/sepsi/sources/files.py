"""Finds and opens the files that a command was given."""

import gzip
import io
import os
import zlib
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from sepsi.clinical.stays.cohort import Cohort
from sepsi.errors import InputError
from sepsi.site import Site
from sepsi.sources.fhir.reading.reader import Reader
from sepsi.sources.physionet.psv import PhysioNetCohort, read_physionet

FHIR_SUFFIXES = (".json", ".ndjson", ".jsonl")
Progress = Callable[[Sequence[Path]], Iterator[Path]]
_NOT_READ = {
    **dict.fromkeys((".tar", ".tgz", ".xz", ".zip"), "is an archive. Unpack it first."),
    **dict.fromkeys(
        (".csv", ".xlsx"),
        "is a table. Hourly data are read from FHIR or .psv files; tables serve only "
        "`sepsi discover` and `--recipe triage`.",
    ),
}
_BLOCK = 8 << 20  # bytes of NDJSON decoded at a time


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def find_files(paths: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """The FHIR files and the PhysioNet files among files and folders."""
    found: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        if path.is_file() and (advice := _NOT_READ.get(_suffix(path))):
            raise InputError(f"{path} {advice}")
        inside = sorted(_data_files(path, set())) if path.is_dir() else [path]
        if not inside:
            raise InputError(f"{path} holds no .json, .ndjson or .psv files.")
        found |= {each.absolute(): each for each in inside}
    files = list(found.values())
    return [f for f in files if _suffix(f) != ".psv"], [f for f in files if _suffix(f) == ".psv"]


def is_input(path: Path, inputs: Sequence[Path]) -> bool:
    """Whether writing to a path would destroy one of the files that a command reads."""
    target = path.resolve()
    return any(
        target == given or (_is_data(target) and target.is_file() and given in target.parents)
        for given in map(Path.resolve, inputs)
    )


def _is_data(path: Path) -> bool:
    return _suffix(path) in (*FHIR_SUFFIXES, ".psv")


def _data_files(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """`rglob` would leave out a linked or unreadable folder without a word."""
    visited.add(folder.resolve())
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if not entry.name.startswith(".")]
    for entry in sorted(entries, key=lambda each: (each.is_symlink(), each.name)):
        path = folder / entry.name
        if not entry.is_dir():
            yield from filter(_is_data, [path])
        elif path.resolve() not in visited:
            yield from _data_files(path, visited)


def load(paths: Sequence[Path], site: Site, progress: Progress = iter) -> list[Cohort]:
    """A cohort for the FHIR files and one for the PhysioNet files, where there are any."""
    fhir, psv = find_files(paths)
    cohorts = [read_fhir_files(fhir, site, progress).cohort()] if fhir else []
    return cohorts + ([read_psv_files(psv, progress)] if psv else [])


def read_fhir_files(files: Sequence[Path], site: Site, progress: Progress = iter) -> Reader:
    reader = Reader(site)
    for path in progress(files):
        feed_fhir_file(path, reader.add_json, reader.add_lines)
    return reader


def feed_fhir_file(
    path: Path, add_json: Callable[[bytes], object], add_lines: Callable[[list[bytes]], object]
) -> None:
    """Hands over one JSON document whole, and NDJSON a block of lines at a time."""
    with opened(path) as stream:
        lines = stream.readlines(_BLOCK) + stream.readlines(100)  # one line may fill the block
        lines[:1] = [line.removeprefix(BOM_UTF8) for line in lines[:1]]
        filled = [line.strip() for line in lines[:100] if line.strip()][:2]
        # A Bundle that is written an entry to a line also starts each with a brace.
        if [line[:1] for line in filled] == [b"{", b"{"] and filled[0][-1:] not in b"[,":
            while lines:
                add_lines(lines)
                lines = stream.readlines(_BLOCK)
        elif not lines and _suffix(path) == ".json":  # an export may hold empty NDJSON
            raise InputError("the file is empty")
        elif filled and not _is_export_manifest(path):
            add_json(b"".join([*lines, stream.read()]))


def read_psv_files(files: Sequence[Path], progress: Progress = iter) -> PhysioNetCohort:
    names = {path: path.name[: path.name.lower().rindex(".psv")] for path in files}
    if repeated := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise InputError(f"Two files are named {repeated[0]}.psv; a stay is known by that name.")

    def texts() -> Iterator[tuple[str, str, str]]:
        for path in progress(files):
            with opened(path) as stream:
                text = stream.read().decode("utf-8-sig", errors="replace")
            yield names[path], str(path), text

    return read_physionet(texts())


def _is_export_manifest(path: Path) -> bool:
    return path.name.lower() == "manifest.json"


@contextmanager
def opened(path: Path) -> Iterator[io.BufferedIOBase]:
    """The file's bytes, unzipped; any failure while it is open names the file."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            yield stream
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"{path}: {getattr(error, 'strerror', None) or 'not a whole gzip file'}"
        ) from None
