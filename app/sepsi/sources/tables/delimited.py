"""Tables as people save them: any common separator, a title above, decimal points or commas."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from sys import intern
from unicodedata import normalize

from sepsi.errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
YES, NO = ("1", "1.0", "yes", "y", "true"), ("0", "0.0", "no", "n", "false")
BLANK = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "-", ".", "?", "\N{EM DASH}")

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
        readings = {cell: _readings(cell) for cell in dict.fromkeys(self.columns[name])}
        doubtful = [cell for cell, ways in readings.items() if len(set(ways.values())) > 1]
        mark = "."
        if doubtful:
            marks = _decimal_marks(readings.values()) or self._decimal_marks
            if len(marks) == 1:
                (mark,) = marks
            elif marks or any("," in cell for cell in doubtful):
                raise self.error(name, doubtful[0], "is that a decimal or a thousands separator?")
        return {
            cell: ways.get(mark, next(iter(ways.values())))
            for cell, ways in readings.items()
            if ways
        }

    def error(self, name: str, cell: str, problem: str) -> InputError:
        """Says where a cell is, and never what it holds."""
        line = self.lines[self.columns[name].index(cell)]
        return InputError(f"line {line}, column {self.titles[name]}: {problem}")

    @cached_property
    def _decimal_marks(self) -> set[str]:
        return _decimal_marks(_readings(c) for cells in self.columns.values() for c in set(cells))


def _readings(cell: str) -> dict[str, float]:
    """By decimal mark. A limit such as `<0.5` counts as its number."""
    text = _ORNAMENTS.sub("", cell).strip().replace("\N{MINUS SIGN}", "-")
    return {
        mark: float(text.replace(other, "").replace(mark, "."))
        for mark, other in (".,", ",.")
        if _NUMBER[mark].fullmatch(text)
    }


def _decimal_marks(readings: Iterable[dict[str, float]]) -> set[str]:
    return {mark for ways in readings if len(ways) == 1 for mark in ways}


def read_table(
    stream: io.BufferedIOBase,
    required: Sequence[str],
    spell: Callable[[str], str] = spelling,
) -> Table:
    """The header is the first row that names every required column."""
    text = stream.read().decode("utf-8-sig", errors="replace")
    wanted = set(map(spell, required))
    for separator in ",;\t|":
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True
        )
        try:
            for _, header in zip(range(100), reader, strict=False):
                names = list(map(spell, header))
                if wanted <= set(names) and sum(map(bool, names)) > 1:
                    return _body(header, names, ((reader.line_num, row) for row in reader), spell)
        except csv.Error as error:
            raise InputError(f"not a table ({error})") from None
    raise InputError(
        f"no header with the columns {', '.join(required)}; check their names, "
        "and that the file is UTF-8 CSV"
    )


def _body(
    header: list[str],
    names: list[str],
    rows: Iterable[tuple[int, list[str]]],
    spell: Callable[[str], str],
) -> Table:
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"the column {repeated[0]} appears twice")
    lines, kept = [], []
    for line, row in rows:
        cells = [intern(cell.strip()) for cell in row]  # most cells repeat
        if any(cells[len(names) :]):
            raise InputError(f"line {line} has more columns than the header")
        if any(cells) and not all(map(str.__eq__, map(spell, cells), names)):
            lines.append(line)
            kept.append(cells + [""] * (len(names) - len(cells)))
    return Table(
        {name: title.strip() for name, title in zip(names, header, strict=True) if name},
        {name: [cells[at] for cells in kept] for at, name in enumerate(names) if name},
        lines,
    )
