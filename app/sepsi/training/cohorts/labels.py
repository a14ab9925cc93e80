"""Reviewed labels: a CSV of `encounter,sepsis,onset` that overrides what the data say."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, tzinfo
from io import BufferedIOBase
from pathlib import Path
from typing import NamedTuple

import numpy as np
from dateutil import parser  # type: ignore[import-untyped]

from sepsi.clinical.infection.coded import NO_ONSET, first_sofa_rise
from sepsi.clinical.intake.zones import SET_THE_ZONE
from sepsi.clinical.record.measurements import HOUR, hour_of
from sepsi.clinical.stays.stay import BEFORE_ADMISSION, Stay
from sepsi.errors import InputError
from sepsi.reports.columns import as_text_cell
from sepsi.runtime.words import counted
from sepsi.sources.files import opened
from sepsi.sources.tables.delimited import BLANK, NO, YES, Table, read_table, spelling
from sepsi.training.cohorts.dataset import NEVER, Dataset

_COLUMNS = ("encounter", "sepsis", "onset")
_DAY_AND_MONTH = re.compile(r"(\d\d?)([/.-])(\d\d?)[/.-]")


class Label(NamedTuple):
    line: int
    encounter: str
    septic: bool
    onset: str  # as typed; may be empty
    alerted: bool | None = None  # the group that a review drew it from


def read_labels(table: Table) -> list[Label]:
    """Rows with neither a verdict nor an onset are not reviewed yet, and are skipped."""
    labels = []
    columns = (table.columns[name] for name in _COLUMNS)
    drawn: Sequence[str | None] = table.columns.get("alerted", [None for _ in table.lines])
    for line, encounter, sepsis, onset, group in zip(table.lines, *columns, drawn, strict=True):
        sepsis, onset = ("" if cell.lower() in BLANK else cell for cell in (sepsis, onset))
        if not sepsis and not onset:
            continue
        if sepsis.lower() not in (*YES, *NO):
            raise InputError(f"line {line}: sepsis must be 1 or 0, yes or no, true or false")
        if not encounter:
            raise InputError(f"line {line} names no encounter")
        if onset and sepsis.lower() in NO:
            raise InputError(f"line {line} gives an onset for a stay without sepsis")
        if group and group.lower() not in (*YES, *NO):
            raise InputError(f"line {line}: alerted must be 1 or 0, as the review drew the stay")
        alerted = group.lower() in YES if group else None
        labels.append(Label(line, encounter, sepsis.lower() in YES, onset, alerted))
    return labels


def read_label_table(stream: BufferedIOBase, columns: Sequence[str]) -> Table:
    return read_table(stream, columns, _name)


def stay_index(stays: Sequence[Stay]) -> dict[str, int]:
    """Each stay's position, by every way that a labels file may name it."""
    return {
        spelt: at
        for at, stay in enumerate(stays)
        for name in (stay.id, *stay.parts)
        for spelt in (as_text_cell(name), f"Encounter/{name}", f"{name}.psv", name)
    }


def _name(title: str) -> str:
    """`Encounter ID` and `onset_time` mean what they seem to."""
    return re.sub(r"_?(id|time|hour)$", "", spelling(title)) or spelling(title)


def read_verdicts(
    stays: Sequence[Stay], path: Path, zone: tzinfo | None
) -> tuple[dict[int, tuple[float | None, bool | None]], int]:
    """By stay, the hour of onset (None if it is not given) and the group that it was drawn from.

    With the number of labels whose encounter is not in the data.
    """
    index = stay_index(stays)
    reviewed: dict[int, tuple[float | None, int]] = {}
    with opened(path) as stream:
        labels = read_labels(read_label_table(stream, _COLUMNS))
        matched = [label for label in labels if label.encounter in index]
        if not matched:
            raise InputError("none of its labels names an encounter in the data")
        day_first = _day_first(labels)
        for label in matched:
            at = index[label.encounter]
            hour = _onset(label, stays[at], zone, day_first)
            if reviewed.setdefault(at, (hour, label.line))[0] != hour:
                raise InputError(f"lines {reviewed[at][1]} and {label.line} disagree on one stay")
    groups = {index[each.encounter]: each.alerted for each in matched}
    verdicts = {at: (hour, groups[at]) for at, (hour, _) in reviewed.items()}
    return verdicts, len(labels) - len(matched)


def apply_labels(data: Dataset, path: Path, zone: tzinfo | None) -> tuple[Dataset, int]:
    """With the number of labels whose encounter is not in the data."""
    reviewed, unmatched = read_verdicts(data.stays, path, zone)
    onset, reasons = data.onset.copy(), data.unknown_because.tolist()
    if any(hour is None for hour, _ in reviewed.values()):
        unreviewed = np.where(data.septic, onset, first_sofa_rise(data.stays, data.measurements))
    for at, (hour, _) in reviewed.items():
        onset[at] = unreviewed[at] if hour is None else hour
        reasons[at] = NO_ONSET if np.isnan(onset[at]) else ""
    source, alerted = f"A labels file sets the outcome of {counted(len(reviewed), 'stay')}.", None
    if any(group is not None for _, group in reviewed.values()):
        alerted = np.full(len(onset), np.nan)
        alerted[list(reviewed)] = np.array([group for _, group in reviewed.values()], float)
    elif others := int((~np.isnan(np.delete(onset, list(reviewed)))).sum()):
        source += f" The data's own holds for {counted(others, 'stay')} without a review."
    sources = (*data.sources, source)
    labelled = replace(
        data, onset=onset, unknown_because=np.array(reasons), sources=sources, alerted=alerted
    )
    return labelled, unmatched


def _day_first(labels: list[Label]) -> bool | None:
    """None unless the file itself settles it, by a day over 12 or by dots."""
    orders = set()
    for match in filter(None, (_DAY_AND_MONTH.match(label.onset) for label in labels)):
        if int(match[1]) > 12 or match[2] == ".":
            orders.add(True)
        if int(match[3]) > 12:
            orders.add(False)
    return orders.pop() if len(orders) == 1 else None


def _onset(label: Label, stay: Stay, zone: tzinfo | None, day_first: bool | None) -> float | None:
    if not label.septic:
        return NEVER
    if not label.onset:
        return None
    if re.fullmatch(r"\d{1,6}([.,]0*)?", label.onset):
        time = (hour_of(stay.start) + int(re.split("[.,]", label.onset)[0])) * HOUR
    elif stay.dated:
        time = _time(label, zone, day_first)
    else:
        raise InputError(f"line {label.line}: a .psv stay has no dates; give the onset's hour")
    last = np.inf if stay.end is None else hour_of(stay.end) * HOUR
    if not stay.start - BEFORE_ADMISSION <= time <= last:
        raise InputError(f"line {label.line}: the onset lies outside the stay")
    return float(hour_of(max(time, stay.start)))


def _time(label: Label, zone: tzinfo | None, day_first: bool | None) -> int:
    hint = "write it as 2024-03-25 14:30"
    numeric = _DAY_AND_MONTH.match(label.onset)
    if numeric and day_first is None and int(numeric[1]) != int(numeric[3]):
        raise InputError(f"line {label.line}: is the onset's day or its month first? Please {hint}")
    text = re.sub(r"(UTC|GMT)(?=[+-])", "", label.onset)  # dateutil would reverse that sign
    try:
        with warnings.catch_warnings(action="error"):  # an unknown time zone is only a warning
            # Parts that the text lacks come from the default, so two defaults expose them.
            time, again = (
                parser.parse(text, default=default, dayfirst=bool(numeric and day_first))
                for default in (
                    datetime(2000, 1, 1, tzinfo=zone),
                    datetime(2004, 3, 2, 1, 0, 0, 0, zone),
                )
            )
        if time == again and time.tzinfo is None:
            raise InputError(f"line {label.line}: the onset has no offset from UTC. {SET_THE_ZONE}")
        if time == again:
            return int(time.timestamp())
    except (ValueError, OverflowError, Warning):
        pass
    raise InputError(f"line {label.line}: the onset needs a date and a time of day; {hint}")
