"""A table of results, a batch of rows at a time, as CSV or as data frames."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TextIO

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NEEDS_QUOTES = re.compile(r'[",\r\n]')
_DECIMALS = 6


@dataclass(frozen=True)
class Column:
    """Text is empty where it is missing, and the rest NaN. Times are seconds since the epoch."""

    kind: Literal["text", "number", "integer", "time"]
    values: Any

    def cells(self) -> list[str]:
        """Most columns hold few distinct values, so each is formatted once."""
        if self.kind == "text":
            texts = {text: _quoted(as_text_cell(text)) for text in set(self.values)}
            return list(map(texts.__getitem__, self.values))
        distinct, at = np.unique(self._floats, return_inverse=True)
        known = distinct[~np.isnan(distinct)]
        if self.kind == "time":
            shown = np.datetime_as_string(known.astype("datetime64[s]"), "s", "UTC").tolist()
        else:
            shown = [f"{value:.{_DECIMALS}f}".rstrip("0").rstrip(".") for value in known.tolist()]
        cells: list[str] = np.array([*shown, ""], dtype=object)[at].tolist()
        return cells

    def series(self) -> "pd.Series[Any]":
        import pandas as pd

        if self.kind == "text":
            return pd.Series([text or None for text in self.values], dtype="string")
        if self.kind == "time":
            return pd.Series(pd.DatetimeIndex(self._floats.astype("datetime64[s]"), tz="UTC"))
        numbers = pd.Series(self._floats.round(_DECIMALS))
        return numbers.astype("Int64") if self.kind == "integer" else numbers

    @property
    def _floats(self) -> NDArray[np.float64]:
        return np.asarray(self.values, np.float64)


Columns = dict[str, Column]


def as_text_cell(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


def write_csv(out: TextIO, batches: Iterable[Columns]) -> None:
    for number, columns in enumerate(batches):
        if not number:
            out.write(",".join(columns) + "\n")
        rows = zip(*(column.cells() for column in columns.values()), strict=True)
        out.write("\n".join([*map(",".join, rows), ""]))


def as_frame(columns: Columns) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame({name: column.series() for name, column in columns.items()})


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
