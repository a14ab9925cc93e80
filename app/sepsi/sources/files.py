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
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "is a workbook. Save the table as CSV."),
}


@cache
def _formats() -> list[FileFormat]:
    return [module.FORMAT for module in source_modules("files")]


def suffix_of(path: Path) -> str:
    name = path.name.lower().removesuffix(".gz")
    return name[name.rfind(".") :] if "." in name[1:] else ""


def no_stay_found(site: Site) -> InputError:
    ignored = ", ".join(site.encounters.ignored_classes) or "none"
    return InputError(
        "No hospital stay was found. The files need an Encounter with a subject, a visit in PV1, "
        f"or a table's rows with an encounter, of a class that is not ignored (here: {ignored})."
    )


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
    """The data files among files and folders, and the folders that are read as one."""
    found: dict[Path, tuple[FileFormat, Path]] = {}
    skipped: set[Path] = set()
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        inside: dict[Path, FileFormat | None] = {path: _format_of(path, named=True)}
        if not inside[path] and path.is_dir():
            inside = {each: _format_of(each) for each in sorted(_files(path, set()))}
        elif not inside[path]:
            if advice := _NOT_READ.get(suffix_of(path)):
                raise InputError(f"{path} {advice}")
            inside[path] = next(each for each in _formats() if each.is_default)
        if not any(inside.values()):
            suffixes = ", ".join(suffix for each in _formats() for suffix in each.suffixes)
            raise InputError(
                f"{path} holds no {suffixes} files, no table with the columns encounter, time, "
                "code, value and unit, and no tables in a known layout."
            )
        found |= {each.absolute(): (form, each) for each, form in inside.items() if form}
        skipped.update(each.absolute() for each, form in inside.items() if not form)
    grouped: dict[FileFormat, list[Path]] = {each: [] for each in _formats()}
    for form, path in found.values():
        grouped[form].append(path)
    result = Found((each, files) for each, files in grouped.items() if files)
    result.skipped = sorted(skipped - found.keys())
    return result


def is_input(path: Path, inputs: Sequence[Path]) -> bool:
    """Whether writing to a path would destroy one of the files that a command reads."""
    target = path.resolve()
    within = [each for each in map(Path.resolve, inputs) if each in (target, *target.parents)]
    if target in within or not (within and target.is_file()):
        return target in within
    folders = [each for each in target.parents if any(map(each.is_relative_to, within))]
    return any(map(_format_of, (target, *folders)))


def _format_of(path: Path, named: bool = False) -> FileFormat | None:
    if path.name.startswith(".") and not named:
        return None
    if (form := _by_suffix().get(suffix_of(path))) and not path.is_dir():
        return form
    return next((each for each in _formats() if each.claims and each.claims(path, named)), None)


@cache
def _by_suffix() -> dict[str, FileFormat]:
    return {suffix: each for each in _formats() for suffix in each.suffixes}


def _is_clutter(name: str) -> bool:
    """What a system or a tool hides in a folder, unlike hidden data."""
    hidden = name[0] == "." and suffix_of(Path("_" + name)) not in _by_suffix()
    return hidden or name.startswith("._")


def files_in(folder: Path) -> list[Path]:
    return sorted(_files(folder, set(), claimed=False))


def _files(folder: Path, visited: set[Path], claimed: bool = True) -> Iterator[Path]:
    """`rglob` would leave out a linked or unreadable folder without a word."""
    visited.add(folder.resolve())
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if not _is_clutter(entry.name)]
    for entry in sorted(entries, key=lambda each: (each.is_symlink(), each.name)):
        path = folder / entry.name
        if not entry.is_dir() or (claimed and _format_of(path)):
            yield path
        elif path.resolve() not in visited:
            yield from _files(path, visited, claimed)


def load(paths: Sequence[Path], site: Site, progress: Progress = iter) -> list[Cohort]:
    """A cohort for each format among the files."""
    return list(cohorts(paths, site, progress, in_parts=False))


def cohorts(
    paths: Sequence[Path],
    site: Site,
    progress: Progress = iter,
    in_parts: bool = True,
    for_scoring: bool = True,
) -> Iterator[Cohort]:
    """As `load`, with a large history in parts where its format allows. No patient is in two."""
    found = find_files(paths)
    rejected, notes = found.rejected, found.notes
    for form, files in found.items():
        parts = form.parts if in_parts else None
        for batch in parts(files, site, progress) if parts else [form.read(files, site, progress)]:
            cohort = batch.cohort(site, for_scoring=for_scoring)
            yield replace(cohort, rejected=cohort.rejected + rejected, notes=cohort.notes + notes)
            rejected, notes = Counter(), ()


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
