"""The way in for a source that has its results as rows: a table, or the segments of messages."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from sepsi.clinical.arrays import Floats, Ints, ranges
from sepsi.clinical.intake.codes import Codes
from sepsi.clinical.intake.results import Context, Readings
from sepsi.clinical.intake.values import from_nothing, from_words
from sepsi.clinical.record.facts import Term
from sepsi.clinical.record.measurements import Flag, Measurements
from sepsi.clinical.site_rules import LocalCode

Code = str | Term  # a bare code, or codes with their systems


@dataclass(frozen=True)
class Rows:
    """Columns of equal length. Ids are keys, as `key_of` makes them, and 0 where there is none."""

    code: Sequence[Code]
    unit: Sequence[str]
    value: Floats  # NaN where the result is in `text`, or absent
    time: Ints  # NO_TIME where there is none
    patient: Ints
    encounter: Ints
    text: Sequence[str] | None = None
    record: Ints | int = 0  # the result's own id, by which it can be corrected
    span: Ints | int = 0  # seconds over which a volume was collected
    context: Context = field(default_factory=Context)
    # Where many rows share them, `code`, `unit` and `text` are short lists, and this column gives
    # each row's place in them.
    entry: Ints | None = None


def read_rows(rows: Rows, codes: Codes, rejected: Counter[str]) -> Measurements:
    readings = Readings[None](None)

    @cache
    def meaning_of(code: Code) -> LocalCode | None:
        return codes.match_bare(code) if isinstance(code, str) else codes.match(code)

    @cache
    def of_number(code: Code, unit: str) -> int:
        return readings.number(None, codes.reading(meaning_of(code), unit))

    @cache
    def of_text(code: Code, unit: str, text: str) -> list[tuple[int, float, int]]:
        meaning = meaning_of(code)
        found = (
            from_words(meaning, [text], text, codes, unit) if text else from_nothing(meaning, codes)
        )
        return [(readings.number(None, reading), value, flags) for reading, value, flags in found]

    numbers, others = np.flatnonzero(~np.isnan(rows.value)), np.flatnonzero(np.isnan(rows.value))
    entry = np.arange(len(rows.value)) if rows.entry is None else rows.entry
    reading = np.fromiter(map(of_number, rows.code, rows.unit), np.intp, len(rows.code))[entry]
    entries, of_row = np.unique(entry[others], return_inverse=True)
    worded = [
        of_text(rows.code[at], rows.unit[at], "" if rows.text is None else rows.text[at].strip())
        for at in entries.tolist()
    ]
    sizes = np.array(list(map(len, worded)), np.intp)  # a text may hold two values
    counts = sizes[of_row]
    places = ranges(sizes.cumsum()[of_row] - counts, counts)
    found = np.array([each for values in worded for each in values]).reshape(-1, 3)
    their_reading, their_value, their_flags = found[places].T
    row = np.append(numbers, np.repeat(others, counts)) if len(others) else slice(None)

    def taken(column: Any) -> Any:
        return column[row] if np.ndim(column) else column

    context = Context(*map(taken, vars(rows.context).values()))
    flags = np.append(np.zeros(len(numbers), np.uint8), their_flags.astype(np.uint8))
    stated = Measurements.of(
        record=taken(rows.record),
        patient=rows.patient[row],
        encounter=rows.encounter[row],
        time=rows.time[row],
        span=taken(rows.span),
        value=np.append(rows.value[numbers], their_value),
        flags=flags | np.uint8(Flag.APPROXIMATE_TIME) * context.date_only,
    )
    reading = np.append(reading[numbers], their_reading.astype(np.intp))
    return readings.check(stated, reading, context, rejected)[0]
