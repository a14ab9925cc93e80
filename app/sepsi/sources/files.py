"""Finds and opens the files that a command was given."""

import io
import os
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

from sepsi.clinical.stays.cohort import Cohort
from sepsi.errors import InputError
from sepsi.site import Site
from sepsi.sources.batch import listed
from sepsi.sources.file_format import FileFormat, Progress
from sepsi.sources.registry import source_modules
from sepsi.sources.unpacking import blocks, unpacked

_NOT_READ = {
    **dict.fromkeys((".tar", ".tgz", ".xz", ".zip"), "is an archive. Unpack it first."),
    **dict.fromkeys(
        (".csv", ".xlsx"),
        "is a table. Hourly data are read from FHIR or .psv files; tables serve only "
        "`sepsi discover` and `--recipe triage`.",
    ),
}


@cache
def _formats() -> dict[str, FileFormat]:
    """By suffix, with the default under the empty one."""
    formats: list[FileFormat] = [module.FORMAT for module in source_modules("files")]
    return {end: each for each in formats for end in (*each.suffixes, *[""] * each.is_default)}


def suffix_of(path: Path) -> str:
    name = path.name.lower().removesuffix(".gz")
    return name[name.rfind(".") :] if "." in name[1:] else ""


class Found(dict[FileFormat, list[Path]]):
    """Data files by format."""

    skipped: Sequence[Path] = ()  # the other files in the folders

    @property
    def rejected(self) -> Counter[str]:
        return +Counter(unread_file=len(self.skipped))

    @property
    def notes(self) -> tuple[str, ...]:
        if not self.skipped:
            return ()
        # One of each kind first, so that many of one kind do not hide another.
        each_kind = {suffix_of(path): path for path in reversed(self.skipped)}.values()
        names = [path.name for path in dict.fromkeys([*sorted(each_kind), *self.skipped])]
        return (f"Files that are not read: {listed(names)}.",)


def find_files(paths: Sequence[Path]) -> Found:
    """The data files among files and folders."""
    found: dict[Path, Path] = {}
    seen: set[Path] = set()
    formats = _formats()
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        if path.is_file() and not _is_data(path) and (advice := _NOT_READ.get(suffix_of(path))):
            raise InputError(f"{path} {advice}")
        inside = [path]
        if path.is_dir():
            listing = sorted(_files(path, set()))
            inside = list(filter(_is_data, listing))
            if len(inside) < len(listing):
                seen.update(each.absolute() for each in listing)
        if not inside:
            *others, last = filter(None, formats)
            raise InputError(f"{path} holds no {', '.join(others)} or {last} files.")
        found |= {each.absolute(): each for each in inside}
    grouped: dict[FileFormat, list[Path]] = {each: [] for each in formats.values()}
    for path in found.values():
        grouped[formats.get(suffix_of(path)) or formats[""]].append(path)
    result = Found((each, files) for each, files in grouped.items() if files)
    result.skipped = sorted(seen - found.keys())
    return result


def is_input(path: Path, inputs: Sequence[Path]) -> bool:
    """Whether writing to a path would destroy one of the files that a command reads."""
    target = path.resolve()
    return any(
        target == given or (_is_data(target) and target.is_file() and given in target.parents)
        for given in map(Path.resolve, inputs)
    )


def _is_data(path: Path) -> bool:
    return (suffix := suffix_of(path)) != "" and suffix in _formats() and path.name[0] != "."


def _is_clutter(name: str) -> bool:
    """What a system or a tool hides in a folder, unlike hidden data."""
    return name.startswith("._") or (name[0] == "." and not _is_data(Path("_" + name)))


def _files(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """`rglob` would leave out a linked or unreadable folder without a word."""
    visited.add(folder.resolve())
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if not _is_clutter(entry.name)]
    for entry in sorted(entries, key=lambda each: (each.is_symlink(), each.name)):
        path = folder / entry.name
        if not entry.is_dir():
            yield path
        elif path.resolve() not in visited:
            yield from _files(path, visited)


def load(paths: Sequence[Path], site: Site, progress: Progress = iter) -> list[Cohort]:
    """A cohort for each format among the files."""
    found = find_files(paths)
    cohorts = [form.read(files, site, progress).cohort(site) for form, files in found.items()]
    return [
        replace(each, rejected=each.rejected + found.rejected, notes=each.notes + found.notes)
        for each in cohorts[:1]
    ] + cohorts[1:]


@contextmanager
def opened(path: Path) -> Iterator[io.BufferedIOBase]:
    """The file's bytes, unzipped; any failure while it is open names the file."""
    try:
        with path.open("rb") as stream:
            yield unpacked(blocks(stream)) if path.suffix.lower() == ".gz" else stream
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"{path}: {getattr(error, 'strerror', None) or 'not a whole gzip file'}"
        ) from None
