"""Dates and times as people and databases write them, as seconds since the epoch.

A cell is cut before its hour, so that each distinct day and each time of day is read once.
"""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import lru_cache
from math import ceil
from typing import NamedTuple

import numpy as np

from sepsi.clinical.arrays import Bools, Ints
from sepsi.clinical.intake.results import NO_TIME
from sepsi.clinical.intake.zones import UnknownZone, instants, note_offset
from sepsi.clinical.record.measurements import DAY, HOUR
from sepsi.errors import InputError
from sepsi.sources.tables.delimited import BLANK, folded

# `_cut` in SQL, for a column named `{0}`.
DAY_SQL = "if(contains({0}, ':'), left({0}, greatest(strpos({0}, ':') - 3, 0)), {0})"
CLOCK_SQL = "CASE WHEN contains({0}, ':') THEN substr({0}, greatest(strpos({0}, ':') - 2, 1)) END"
WRITE_IT_SO = "Write times as 2024-01-31 14:30."

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_YEARS = range(1850, 3000)  # 0001-01-01 and 9999-12-31 mean "not known"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*")
_CLOCK = re.compile(
    r"t?(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?(?:([ap])\.?m\.?)? ?"
    r"(?:(z|utc|gmt)?(?:([+-])(\d\d):?(\d\d)?)?)"
)
_COMPACT = re.compile(r"((?:19|2\d)\d\d)(\d\d)(\d\d)(?:t?(\d\d)(\d\d)(\d\d)?(z|[+-]\d{4})?)?")
_SERIAL = re.compile(r"\d{5}([.,]\d+)?")  # a spreadsheet's count of days
_SERIAL_OF_EPOCH = 25_569
_NO_OFFSET = 10**6


class Stamp(NamedTuple):
    """A day, a time of day, or their sum."""

    seconds: int = NO_TIME
    offset: int = _NO_OFFSET
    has_clock: bool = False


class Times:
    def __init__(self, days: Iterable[str], zone: tzinfo) -> None:
        """`days` are all the days, as cut, whose order of day and month is not evident."""
        self._order, self._zone = _order(days), zone
        self._day = lru_cache(100_000)(self._day_of)
        self._shifts = lru_cache(100_000)(self._shifts_of)
        self._is_unknown = isinstance(zone, UnknownZone)  # which a bare date must not trouble
        self.unreadable = 0

    def columns(
        self, days: Sequence[str], day: Ints, clocks: Sequence[str], clock: Ints
    ) -> tuple[Ints, Bools]:
        """Each row's time, and whether it has only a date, which counts as that day's end."""
        on = np.array(list(map(self._day, days)), np.int64).reshape(-1, 3).T
        at = np.array(list(map(_clock, clocks)), np.int64).reshape(-1, 3).T
        known = (on[0] != NO_TIME)[day] & (at[0] != NO_TIME)[clock]
        date_only = ~(on[2].astype(bool)[day] | at[2].astype(bool)[clock])
        stated = np.where(known, on[0][day] + at[0][clock] + date_only * (DAY - 1), 0)
        offset = np.minimum(on[1][day], at[1][clock])
        local = known & (offset == _NO_OFFSET)
        if (known & ~local).any():
            note_offset(self._zone)
        if (local & ~date_only).any():
            instants(datetime(2000, 1, 1), self._zone)  # noqa: DTZ001 - so that it is noted
        # Only on a day when the clocks change does each time need a look of its own.
        dates = np.where(on[0] == NO_TIME, 0, on[0] // DAY).tolist()
        first, last = np.array(list(map(self._shifts, dates)), np.int64).reshape(-1, 2).T
        offset = np.where(local, first[day], offset)
        changing = np.flatnonzero(local & (first != last)[day])
        offset[changing] = list(map(self._shift, stated[changing].tolist()))
        return np.where(known, stated - offset, NO_TIME), date_only & known

    def cells(self, texts: Sequence[str | None], end_of_day: bool = True) -> list[int | None]:
        distinct = dict.fromkeys(texts)
        cut = [_cut(text or "") for text in distinct]
        each = np.arange(len(cut))
        time, date_only = self.columns([d for d, _ in cut], each, [c for _, c in cut], each)
        seconds = (time - (not end_of_day) * date_only * (DAY - 1)).tolist()
        found = {t: None if s == NO_TIME else s for t, s in zip(distinct, seconds, strict=True)}
        unread = {text for text, known in found.items() if known is None and not _is_blank(text)}
        self.unreadable += sum(text in unread for text in texts) if unread else 0
        return list(map(found.__getitem__, texts))

    def _shifts_of(self, day: int) -> tuple[int, int]:
        return self._shift(day * DAY), self._shift((day + 1) * DAY)

    def _shift(self, stated: int) -> int:
        clock = (_EPOCH + timedelta(seconds=stated)).replace(tzinfo=None)
        return stated - instants(clock, UTC if self._is_unknown else self._zone)[0]

    def _day_of(self, text: str) -> Stamp:
        text = folded(text)
        if match := _COMPACT.fullmatch(text):
            year, month, day, hour, minute, second, offset = match.groups()
            start = _start(_date([year, month, day], "ymd"))
            if hour is None or start == NO_TIME:
                return Stamp(start)
            clock = _clock(f"{hour}:{minute}:{second or '00'}{offset or ''}")
            return clock._replace(seconds=start + clock.seconds) if clock.has_clock else Stamp()
        if match := _SERIAL.fullmatch(text):
            seconds = round((float(text.replace(",", ".")) - _SERIAL_OF_EPOCH) * DAY)
            return Stamp(seconds, has_clock=bool(match[1]))
        readings = _readings(text)
        return Stamp(_start(readings.get("", readings.get(self._order))))


def _is_blank(text: str | None) -> bool:
    return folded(text or "") in BLANK


def _cut(text: str) -> tuple[str, str]:
    at = max(text.find(":") - 2, 0)
    return (text[:at], text[at:]) if ":" in text else (text, "")


@lru_cache(100_000)
def _clock(text: str) -> Stamp:
    if not text:
        return Stamp(0)
    if not (match := _CLOCK.fullmatch(folded(text))):
        return Stamp()
    hour, minute, second, half, utc, sign, hours, minutes = match.groups()
    seconds = ceil(float((second or "0").replace(",", ".")))
    time = (int(hour) % 12 + 12 * (half == "p") if half else int(hour)) * HOUR
    time += int(minute) * 60 + seconds
    if time > DAY or int(minute) > 59 or seconds > 60 or (half and int(hour) > 12):
        return Stamp()
    offset = int(f"{sign}1") * (int(hours) * HOUR + int(minutes or 0) * 60) if sign else 0
    return Stamp(time, offset if utc or sign else _NO_OFFSET, True)


def _start(day: date | None) -> int:
    return NO_TIME if day is None else (day - _EPOCH.date()).days * DAY


def _readings(text: str) -> dict[str, date]:
    """By the order of its parts; under "" if the spelling leaves no choice."""
    text = _WEEKDAY.sub("", folded(text))
    parts = re.findall(r"\d+|[a-z]{3,}", text)
    if len(parts) != 3:
        return {}
    if len(parts[0]) == 4 and parts[0].isdigit():
        orders = ["ymd"]
    elif not parts[0].isdigit():
        orders = ["mdy"]
    elif not parts[1].isdigit() or "." in text:
        orders = ["dmy"]
    else:
        orders = ["dmy", "mdy", *["ymd"] * ("-" in text and len(parts[2]) < 4)]
    found = {order: _date(parts, order) for order in orders}
    return {order * (len(orders) > 1): day for order, day in found.items() if day}


def _date(parts: list[str], order: str) -> date | None:
    year, month, day = (parts[order.index(each)] for each in "ymd")
    with suppress(ValueError, OverflowError):
        number = int(year)
        if len(year) == 2:  # in the past, or at most this year
            number += 2000 if 2000 + number <= datetime.now(UTC).year else 1900
        nth = int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1
        return date(number, nth, int(day)) if number in _YEARS else None
    return None


def _order(days: Iterable[str]) -> str:
    """The one order of day, month and year that fits every date."""
    open_ones = [ways for ways in map(_readings, days) if ways and "" not in ways]
    orders = [each for each in ("dmy", "mdy", "ymd") if all(each in ways for ways in open_ones)]
    if not orders:
        raise InputError(f"Some dates have the day first, and others the month. {WRITE_IT_SO}")
    if any(len({ways[each] for each in orders}) > 1 for ways in open_ones):
        raise InputError(
            "The order of day and month is ambiguous: the dates are written like 01/02/2024, and "
            f"none shows which comes first. {WRITE_IT_SO}"
        )
    return orders[0]
