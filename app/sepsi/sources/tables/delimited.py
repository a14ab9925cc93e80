"""Tables as people save them: any common separator, a title above, decimal points or commas."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice
from sys import intern
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from sepsi.clinical.arrays import Floats
from sepsi.errors import InputError
from sepsi.runtime.words import counted

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
YES, NO = ("1", "1.0", "yes", "y", "true"), ("0", "0.0", "no", "n", "false")
BLANK = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "-", ".", "?", "\N{EM DASH}")

DOUBTFUL_NUMBER = "is that a decimal or a thousands separator?"

_LONGEST_TITLE = 100  # rows searched for the header
TOTALS = ("total", "totals", "grand total", "sum")
_SIGNS = str.maketrans("\N{MINUS SIGN}\uff0d\uff0e\uff0c", "--.,")  # with the full-width ones
_ORNAMENTS = re.compile(r"^[<>≤≥]=?|%$|['\N{RIGHT SINGLE QUOTATION MARK}]|(?<=\d)\s(?=\d{3})")
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(([1-9]\d{{0,2}}(\{other}\d{{3}})+|\d+)(\{mark}\d*)?|\{mark}\d+)(e[+-]?\d\d?)?",
        re.I,
    )
    for mark, other in (".,", ",.")
}


def folded(text: str) -> str:
    return normalize("NFKC", text).strip().casefold()


@lru_cache(maxsize=1024)  # a folder of thousands of files repeats one header
def spelling(name: str) -> str:
    """`Heart rate`, `heart-rate` and `HEART_RATE` are one name."""
    return re.sub(r"[\s_-]+", "_", folded(name).strip('"\ufeff'))


@dataclass(frozen=True)
class Table:
    titles: dict[str, str]  # as typed, by spelling
    columns: dict[str, list[str]]  # by spelling
    lines: list[int]  # of each row in the file

    def numbers(self, name: str) -> dict[str, float]:
        """What each distinct cell of a column amounts to, if it is a number."""
        cells = dict.fromkeys(self.columns[name])
        try:
            mark = decimal_mark(cells, lambda: self._decimal_marks)
        except Doubtful as doubt:
            raise self.error(name, doubt.cell, DOUBTFUL_NUMBER) from None
        return {cell: value for cell in cells if (value := number(cell, mark)) is not None}

    def floats(self, name: str) -> list[float]:
        """A column that must hold only numbers and blanks, which become NaN."""
        numbers = self.numbers(name)
        for cell in dict.fromkeys(self.columns[name]):
            if cell not in numbers and folded(cell) not in BLANK:
                try:
                    numbers[cell] = float(cell)  # `inf`, which numpy reads too
                except ValueError:
                    raise self.error(name, cell, "not a number") from None
        return [numbers.get(cell, np.nan) for cell in self.columns[name]]

    def error(self, name: str, cell: str, problem: str) -> InputError:
        """Says where a cell is, and never what it holds."""
        line = self.lines[self.columns[name].index(cell)]
        return InputError(f"line {line}, column {self.titles[name]}: {problem}")

    @cached_property
    def _decimal_marks(self) -> set[str]:
        return _decimal_marks(_readings(c) for cells in self.columns.values() for c in set(cells))


class Doubtful(Exception):
    def __init__(self, cell: str) -> None:
        self.cell = cell


def decimal_mark(cells: Iterable[str], elsewhere: Callable[[], set[str]] = set) -> str:
    """The one that a column uses. `elsewhere` gives those of the other columns."""
    readings = {cell: _readings(cell) for cell in cells}
    doubtful = [cell for cell, ways in readings.items() if len(set(ways.values())) > 1]
    if doubtful:
        marks = _decimal_marks(readings.values()) or elsewhere()
        if len(marks) == 1:
            return marks.copy().pop()
        if marks or any("," in cell for cell in doubtful):
            raise Doubtful(doubtful[0])
    return "."


def number(cell: str, mark: str) -> float | None:
    ways = _readings(cell)
    return ways.get(mark, next(iter(ways.values()), None))


def _readings(cell: str) -> dict[str, float]:
    """By decimal mark. A limit such as `<0.5` counts as its number."""
    text = _ORNAMENTS.sub("", cell).strip().translate(_SIGNS)
    return {
        mark: float(text.replace(other, "").replace(mark, "."))
        for mark, other in (".,", ",.")
        if _NUMBER[mark].fullmatch(text)
    }


def _decimal_marks(readings: Iterable[dict[str, float]]) -> set[str]:
    return {mark for ways in readings if len(ways) == 1 for mark in ways}


class Header(NamedTuple):
    separator: str
    titles: list[str]
    names: list[str]  # the titles' spellings
    header_line: int
    body: str  # the text below the header


def read_table(
    stream: io.BufferedIOBase,
    required: Sequence[str],
    spell: Callable[[str], str] = spelling,
) -> Table:
    """The header is the first row that names every required column."""
    wanted = set(map(spell, required))
    header = find_header(
        stream.read().decode("utf-8-sig", errors="replace"),
        lambda names: wanted <= set(names) and sum(map(bool, names)) > 1,
        spell,
    )
    if header is None:
        raise no_header(required)
    return _table(header, positions_of(header, filter(None, header.names)), spell)


def no_header(required: Sequence[str]) -> InputError:
    return InputError(
        f"no header with the columns {', '.join(required)}; check their names, "
        "and that the file is UTF-8 CSV"
    )


class Numbers(NamedTuple):
    values: Floats  # rows by the columns asked for, with NaN for a blank or a missing column
    others: list[tuple[str, list[str]]]  # each further column's title and filled cells


def read_numbers(text: str, columns: Sequence[str], unneeded: Sequence[str] = ()) -> Numbers:
    """A table of numbers, whose `unneeded` columns are passed over.

    The header is the first row that names two of the columns, or one and nothing else.
    """
    wanted = list(map(spelling, columns))
    header = find_header(
        text, lambda names: len(set(names).intersection(wanted)) >= min(2, len(names)), spelling
    )
    if header is None:
        raise InputError(f"no header with column names such as {', '.join(columns[:3])}")
    positions = positions_of(header, wanted)
    values = _plain_numbers(header, positions.values())
    if values is None:
        table = _table(header, positions, spelling, fewest_cells=max(positions.values()) + 1)
        values = np.array([table.floats(name) for name in positions]).T
    if not len(values):
        raise InputError("it has a header but no rows")
    numbers = np.full((len(values), len(wanted)), np.nan)
    numbers[:, [at for at, name in enumerate(wanted) if name in positions]] = values
    known = {*wanted, *map(spelling, unneeded)}
    return Numbers(numbers, [] if known.issuperset(header.names) else _others(header, known))


def _others(header: Header, known: set[str]) -> list[tuple[str, list[str]]]:
    positions = {str(at): at for at, name in enumerate(header.names) if name not in known}
    table = _table(header, positions, spelling)
    return [
        (table.titles[key], filled)
        for key, cells in table.columns.items()
        if (filled := [cell for cell in cells if folded(cell) not in BLANK])
    ]


def find_header(
    text: str, is_header: Callable[[list[str]], bool], spell: Callable[[str], str]
) -> Header | None:
    first_line = text.partition("\n")[0]
    for separator in sorted("|\t;,", key=first_line.count, reverse=True):
        stream = io.StringIO(text, newline="")
        for line, titles in islice(_rows(stream, separator), _LONGEST_TITLE):
            names = list(map(spell, titles))
            if names and is_header(names):
                return Header(separator, titles, names, line, text[stream.tell() :])
    return None


def _rows(stream: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            yield reader.line_num, row
    except csv.Error as error:
        raise InputError(f"not a table ({error})") from None


def positions_of(header: Header, wanted: Iterable[str]) -> dict[str, int]:
    found = {name: at for at, name in enumerate(header.names)}
    positions = {name: found[name] for name in wanted if name in found}
    if len(found) < len(header.names):
        for name, at in positions.items():
            if header.names.index(name) != at:
                raise InputError(f"the column {name} appears twice")
    return positions


def _plain_numbers(header: Header, positions: Collection[int]) -> Floats | None:
    """A short cut, many times faster, for a table in which numpy can read every cell."""
    if header.body.strip():
        with suppress(ValueError):
            lines = header.body.splitlines()
            whole = np.loadtxt(lines, delimiter=header.separator, comments=None, ndmin=2)
            if whole.shape[1] == len(header.names):
                return whole[:, list(positions)]
    return None


def _table(
    header: Header, positions: dict[str, int], spell: Callable[[str], str], fewest_cells: int = 0
) -> Table:
    rows = list(body_rows(header, io.StringIO(header.body, newline=""), spell, fewest_cells))
    lines, kept = [line for line, _ in rows], [cells for _, cells in rows]
    return Table(
        {name: header.titles[at].strip() for name, at in positions.items()},
        {name: [cells[at] for cells in kept] for name, at in positions.items()},
        lines,
    )


def body_rows(
    header: Header,
    body: Iterable[str],
    spell: Callable[[str], str] = spelling,
    fewest_cells: int = 0,
) -> Iterator[tuple[int, list[str]]]:
    """Leaves out empty rows, Markdown's rules and fences, repeated headers and a closing total."""
    names, last = header.names, None
    for below, row in _rows(body, header.separator):
        line = header.header_line + below
        cells = [intern(cell.strip()) for cell in row]  # most cells repeat
        if not any(cell.strip("-`") for cell in cells):
            continue
        if len(cells) < fewest_cells:
            columns = counted(len(cells), "column")
            raise InputError(f"line {line} has {columns} and the header {len(names)}")
        if any(cells[len(names) :]):
            raise InputError(f"line {line} has more columns than the header")
        if not all(map(str.__eq__, map(spell, cells), names)):
            if last:
                yield last
            last = line, (cells + [""] * len(names))[: len(names)]
    if last and folded(last[1][0]).rstrip(":") not in TOTALS:
        yield last
