"""One part's results as columns. Text comes out of the database once for each distinct value."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sepsi.clinical.arrays import Bools, Floats, Ints, positions_in
from sepsi.errors import InputError
from sepsi.sources.tables.delimited import (
    BLANK,
    DOUBTFUL_NUMBER,
    Doubtful,
    decimal_mark,
    folded,
    number,
)
from sepsi.sources.tables.staging import Distinct, Staging
from sepsi.sources.tables.terms import CODING
from sepsi.sources.tables.times import CLOCK_SQL, DAY_SQL, Times

_BOUND = re.compile("[<>≤≥]=?")
_AN_ANSWER = "none"  # as for eye opening, or an oxygen device


class Entry(NamedTuple):
    """What many results share. `text` stands in for a number."""

    coding: tuple[str, ...]  # system, code, standard code and name
    unit: str
    text: str


class Results(NamedTuple):
    entries: list[Entry]
    entry: Ints
    value: Floats
    time: Ints
    date_only: Bools
    key: Ints  # of the patient and the encounter, in `ids`


def mark_of(staging: Staging) -> str:
    """The decimal mark, from the shapes of all values."""
    if not staging.rows("SELECT 1 FROM sepsi.results WHERE contains(value, ',') LIMIT 1"):
        return "."
    shapes = staging.rows(
        """SELECT DISTINCT translate(value, '23456789', '11111111') FROM sepsi.results
        WHERE strlen(value) < 20 AND (contains(value, ',') OR contains(value, '.'))"""
    )
    try:
        return decimal_mark(shape for (shape,) in shapes)
    except Doubtful:
        raise InputError(
            f"A value is written like 1,234 or 1.234: {DOUBTFUL_NUMBER} Write values with a "
            "decimal point, and without thousands separators."
        ) from None


def read_results(staging: Staging, times: Times, mark: str) -> Results:
    plain = "NOT contains(value, '_')" + (" AND NOT contains(value, '.')" if mark == "," else "")
    staging.sql.execute(
        f"""CREATE OR REPLACE VIEW cut AS SELECT key, {CODING}, unit,
            CASE WHEN {plain} THEN try_cast(value AS DOUBLE) END AS number,
            CASE WHEN number IS NULL THEN coalesce(value, text) END AS words,
            number IS NULL AND value IS NOT NULL AS is_value,
            {DAY_SQL.format("time")} AS day, {CLOCK_SQL.format("time")} AS clock
        FROM results"""
    )
    entry_columns = f"{CODING}, unit, words, is_value"
    groups = [staging.distinct(columns, "cut") for columns in (entry_columns, "day", "clock")]
    keys = ", ".join(each.key for each in groups)
    key, value, *found = staging.columns(f"SELECT key, coalesce(number, 'nan'), {keys} FROM cut")
    (kinds, entry), (days, day), (clocks, clock) = (_places(each, found.pop(0)) for each in groups)
    entries, numbers = [], np.full(len(kinds), np.nan)
    for at, (*coding, unit, text, is_value) in enumerate(kinds):
        if is_value and (amount := number(text, mark)) is not None:
            bound = _BOUND.match(text)
            numbers[at], text = (np.nan, f"{bound[0]}{amount:f}") if bound else (amount, "")
        elif folded(text) in BLANK and folded(text) != _AN_ANSWER:
            text = ""
        entries.append(Entry(tuple(coding), "" if folded(unit) in BLANK else unit, text))
    return Results(
        entries,
        entry,
        np.where(np.isnan(value), numbers[entry], value),
        *times.columns([each for (each,) in days], day, [each for (each,) in clocks], clock),
        key,
    )


def _tidy(cell: str | bool | None) -> str | bool:
    """Fixed-width exports pad with NUL."""
    return cell.rstrip("\0") if isinstance(cell, str) else cell or ""


def _places(distinct: Distinct, keys: Ints) -> tuple[list[Sequence[Any]], Ints]:
    """The distinct values, and each row's place among them."""
    known = np.fromiter(distinct.cells, np.uint64)
    return [list(map(_tidy, row)) for row in distinct.cells.values()], positions_in(known, keys)
