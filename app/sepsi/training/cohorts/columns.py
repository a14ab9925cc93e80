"""A table with one row per case, as numbers with an outcome. A small TOML file can map it."""

import re
import tomllib
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np

from sepsi.clinical.arrays import Floats
from sepsi.clinical.intake import units
from sepsi.clinical.signals import SIGNALS
from sepsi.errors import ConfigurationError, InputError
from sepsi.sources.files import opened, suffix_of
from sepsi.sources.tables.delimited import (
    BLANK,
    NO,
    TABLE_SUFFIXES,
    YES,
    Table,
    folded,
    read_table,
    spelling,
)
from sepsi.sources.tables.files import is_plain
from sepsi.training.cohorts.dataset import Texts

MOST_LEVELS = 12  # text with more is an identifier, a date or a note
_IDENTIFIER = re.compile(r"(.*_)?(id|mrn)|(patient|encounter|visit|stay)(id|_number)?")
_PATIENT = re.compile(r"(patient|subject)_?id|patient|mrn")
_TRUTH = dict.fromkeys(YES, 1.0) | dict.fromkeys(NO, 0.0)


class Column(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    column: str
    missing: tuple[float | str, ...] = ()
    values: dict[str, float] = {}  # recodes; every cell must be listed
    scale: float = 1
    unit: str = ""  # after scaling; for variables named after a signal


class ColumnMap(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    outcome: str = ""
    classes: dict[str, str] = {}  # what each value of the outcome means
    patient: str = ""
    missing: tuple[float | str, ...] = ()
    ignore: tuple[str, ...] = ()
    columns: dict[str, str | Column] = {}  # by the variable's name
    groups: dict[str, tuple[str, ...]] = {}
    credit: str = ""


@dataclass(frozen=True)
class Cases:
    """The arrays have one entry per case."""

    variables: dict[str, Floats]
    outcome: Texts  # empty where unknown
    patient: Texts
    sources: tuple[str, ...]
    left_out: dict[str, str] = field(default_factory=dict)  # why, by column


def load_column_map(path: Path | None, outcome: str | None = None) -> ColumnMap:
    try:
        text = path.read_text("utf-8-sig") if path else ""
        mapping = msgspec.convert(tomllib.loads(text), ColumnMap)
    except (OSError, ValueError, msgspec.ValidationError) as error:
        raise ConfigurationError(f"Column file {path}: {error}") from None
    return msgspec.structs.replace(mapping, outcome=outcome or mapping.outcome)


def only_table(paths: Sequence[Path], labels: Path | None, mapped: bool) -> Path | None:
    """The table of cases, if a command was given one. `mapped`: with options for its columns."""
    tables = [
        path
        for path in paths
        if suffix_of(path) in TABLE_SUFFIXES and (mapped or not is_plain(path))
    ]
    if tables and len(paths) > 1:
        raise InputError("Give one table, and no other data beside it.")
    if tables and labels:
        raise InputError("A table holds its own outcome, so it takes no --labels.")
    if mapped and not tables:
        raise InputError("--outcome and --columns apply to a table, which ends in .csv or .tsv.")
    return tables[0] if tables else None


def read_cases(
    path: Path,
    mapping: ColumnMap,
    as_class: Callable[[str], str],
    wanted: Container[str] | None = None,
) -> Cases:
    """`wanted` limits the unmapped columns. `as_class` raises ValueError at a bad outcome."""
    mapped = {
        name: Column(entry) if isinstance(entry, str) else entry
        for name, entry in mapping.columns.items()
    }
    named = [mapping.outcome, mapping.patient, *mapping.ignore]
    named = [name for name in (*named, *(each.column for each in mapped.values())) if name]
    with opened(path) as stream:
        table = read_table(stream, [mapping.outcome])
        if absent := [name for name in named if spelling(name) not in table.columns]:
            raise InputError(f"it has no column {', '.join(absent)}")
        if not table.lines:
            raise InputError("it has no rows")
        if any(spelling(each.column) == spelling(mapping.outcome) for each in mapped.values()):
            raise InputError("its outcome cannot also be a variable")
        left_out, taken = {}, set(map(spelling, (*named, *mapped)))
        for name, title in table.titles.items():
            if name in taken:
                continue
            if _IDENTIFIER.fullmatch(name):
                left_out[title] = "An identifier"
            elif wanted is None or name in wanted:
                mapped[title if wanted is None else name] = Column(name)
            else:
                left_out[title] = "Not a known variable, and not mapped"
        variables: dict[str, Floats] = {}
        for name, column in mapped.items():
            found = _variables(table, name, column, mapping.missing)
            variables |= found
            if not found:
                left_out[name] = f"Text with over {MOST_LEVELS} values"
        outcome = read_outcomes(table, mapping, as_class)
    source = f"{mapping.credit} The outcome is the table's column {mapping.outcome}.".strip()
    return Cases(variables, outcome, _patients(table, mapping), (source,), left_out)


def read_outcomes(table: Table, mapping: ColumnMap, as_class: Callable[[str], str]) -> Texts:
    name = spelling(mapping.outcome)
    classes = {_code(value): meaning for value, meaning in mapping.classes.items()}
    blank = set(map(_code, (*BLANK, *mapping.missing))) - {"none"}
    meanings = {}
    for cell, code in _codes(table, name).items():
        if code in blank and code not in classes:
            meanings[cell] = ""
        elif classes and code not in classes:
            raise table.error(name, cell, "this value is not among the column file's classes")
        else:
            try:
                meanings[cell] = as_class(classes.get(code, code))
            except ValueError as error:
                raise table.error(name, cell, str(error)) from None
    return np.array([meanings[cell] for cell in table.columns[name]], str)


def _code(value: float | str) -> str:
    """One spelling for 1, 1.0 and "1", and for each word."""
    try:
        return f"{float(value):.15g}"
    except ValueError:
        return folded(str(value)).removesuffix(".")


def _codes(table: Table, name: str) -> dict[str, str]:
    numbers = table.numbers(name)
    return {cell: _code(numbers.get(cell, cell)) for cell in dict.fromkeys(table.columns[name])}


def _variables(
    table: Table, name: str, column: Column, missing: tuple[float | str, ...]
) -> dict[str, Floats]:
    """One variable for numbers, or one for each value of a text."""
    source = spelling(column.column)
    blank = set(map(_code, (*BLANK, *missing, *column.missing)))
    recoded = {_code(value): number for value, number in column.values.items()}
    numbers, codes = table.numbers(source), _codes(table, source)
    filled = {cell: code for cell, code in codes.items() if code not in blank or code in recoded}

    def over_rows(values: dict[str, float]) -> Floats:
        return np.array([values.get(cell, np.nan) for cell in table.columns[source]], float)

    if recoded or set(filled.values()) <= _TRUTH.keys():
        meaning = recoded or _TRUTH
        numbers = {cell: meaning[code] for cell, code in filled.items() if code in meaning}
    texts = [cell for cell in filled if cell not in numbers]
    if texts and (recoded or 2 * len(texts) <= len(filled)):
        problem = "not among its values in the column file" if recoded else "not a number"
        raise table.error(source, texts[0], f"{problem}; correct it, or list it as missing")
    if not texts:
        values = over_rows({cell: numbers[cell] for cell in filled}) * column.scale
        return {name: _in_signal_unit(name, values, column.unit) if column.unit else values}
    # Among words, "none" is an answer.
    filled |= {cell: code for cell, code in codes.items() if code == "none"}
    levels = sorted(set(filled.values()))
    return {
        f"{name}={level}": over_rows({cell: code == level for cell, code in filled.items()})
        for level in (levels[len(levels) == 2 :] if len(levels) <= MOST_LEVELS else [])
    }


def _in_signal_unit(name: str, values: Floats, unit: str) -> Floats:
    ways = units.conversions(SIGNALS[name], unit) if name in SIGNALS else []
    if not ways:
        raise ConfigurationError(f"Column file: {name} cannot be converted from {unit}; use scale.")
    return ((values - ways[0].zero) * ways[0].factor).round(4)


def _patients(table: Table, mapping: ColumnMap) -> Texts:
    """A row without a patient is a patient of its own."""
    name = spelling(mapping.patient) or next(filter(_PATIENT.fullmatch, table.columns), "")
    cells = table.columns.get(name, [""] * len(table.lines))
    return np.array(
        [f"row {at:09}" if cell.lower() in BLANK else cell for at, cell in enumerate(cells)]
    )
