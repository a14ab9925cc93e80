"""Recognises a folder of tables by their names. A layout is the SQL that turns them into facts."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from sepsi.sources.files import files_in, suffix_of

PARQUET = ".parquet"
SUFFIXES = (".csv", ".tsv", PARQUET)
OWN_LAYOUT = "layout.sql"

_SIGNS = re.compile(r"^-- Recognised by: (.*)$", re.MULTILINE)
_SHARD = re.compile(r"([_-]?\d+)+$")


class Layout(NamedTuple):
    name: str
    sql: str

    @property
    def signs(self) -> list[list[str]]:
        """Paths within the folder, without suffixes: one of each list must be there."""
        found = _SIGNS.search(self.sql)
        return [each.split(" or ") for each in found[1].split(", ")] if found else []


@cache
def shipped_layouts() -> list[Layout]:
    entries = sorted(files(__package__).joinpath("layouts").iterdir(), key=lambda each: each.name)
    return [Layout(entry.name, entry.read_text("utf-8")) for entry in entries]


def layout_of(folder: Path) -> Layout | None:
    if (own := folder / OWN_LAYOUT).is_file():
        return Layout(str(own), own.read_text("utf-8-sig", errors="replace"))
    names = cache(_names)
    for layout in shipped_layouts():
        if all(
            any(sign.name in names(folder / sign.parent) for sign in map(Path, choice))
            for choice in layout.signs
        ):
            return layout
    return None


def _names(folder: Path) -> set[str]:
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as listing:
        return {
            _name(entry.name)
            for entry in listing
            if entry.is_dir() or suffix_of(Path(entry.name)) in SUFFIXES
        }
    return set()


def _name(file_name: str) -> str:
    return _SHARD.sub("", file_name.lower().partition(".")[0])


def tables_in(folder: Path, words: set[str]) -> dict[str, list[Path]]:
    """The files of each table that is among the words: named so, or else in a folder named so."""
    tables = defaultdict(list)
    for path in files_in(folder):
        if suffix_of(path) in SUFFIXES:
            *parents, stem = (part.lower() for part in path.relative_to(folder).parts)
            names = (stem.partition(".")[0], _name(stem), *parents)
            if name := next((each for each in names if each in words), None):
                tables[name].append(path)
    return tables
