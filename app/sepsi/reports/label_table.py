"""Sepsis labels as CSV: one row per stay."""

import csv
from collections.abc import Iterable
from typing import TextIO

from msgspec.structs import astuple

from sepsi.clinical.infection.label import Label
from sepsi.clinical.stays.stay import Stay
from sepsi.reports.score_table import as_text_cell
from sepsi.runtime.clock import to_iso

_COLUMNS = Label.__struct_fields__
_TIMES = ("onset", "suspected_infection", "culture_time", "antimicrobial_time", "organ_time")


def write_labels(out: TextIO, labelled: Iterable[tuple[Stay, Label]]) -> None:
    table = csv.writer(out, lineterminator="\n")
    table.writerow(["encounter", *_COLUMNS])
    for stay, label in labelled:
        table.writerow([as_text_cell(stay.id), *map(_cell, _COLUMNS, astuple(label))])


def _cell(column: str, value: int | str | tuple[str, ...] | None) -> str:
    if isinstance(value, int):
        return to_iso(value) if column in _TIMES else str(int(value))
    return as_text_cell(" ".join(value) if isinstance(value, tuple) else value or "")
