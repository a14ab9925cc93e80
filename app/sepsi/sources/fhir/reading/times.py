"""FHIR dates and times as whole seconds since the epoch."""

import re
from datetime import date, datetime, time, tzinfo
from typing import Annotated, Any

import msgspec
import numpy as np

from sepsi.clinical.arrays import Ints
from sepsi.clinical.intake.results import NO_TIME
from sepsi.clinical.intake.zones import instants, is_unplaced, note_offset
from sepsi.clinical.record.measurements import HOUR

# Years 1850 to 2999. Placeholders such as 0001-01-01 and 9999-12-31 mean "not known".
_EARLIEST, _LATEST = -3_786_825_600, 32_503_680_000
_YEARS = range(1850, 3000)
_LEAP_SECOND = re.compile(r"(?<=:\d\d):60")  # FHIR allows one
_DATE_LENGTH = len("2000-01-31")
_ZONED_TIMES: Any = list[Annotated[datetime, msgspec.Meta(tz=True)] | None]


def moment(text: str | None, zone: tzinfo, after: int | None = None) -> int | None:
    """A time of day, read in `zone` if it names none; None for a bare date or junk.

    Of a repeated hour it is the first, which is never in the future, unless that is not `after`.
    """
    bounds = _time_of_day(text, zone)
    if bounds is None or is_unplaced(bounds):
        return None
    return bounds[1] if after is not None and bounds[0] < after else bounds[0]


def measured_at(text: str | None, zone: tzinfo, recorded: str | None) -> tuple[int | None, bool]:
    """`moment`, and whether it is in doubt. When it was recorded may tell two hours apart."""
    bounds = _time_of_day(text, zone)
    if bounds is None or is_unplaced(bounds):
        return None, False
    first, second = bounds
    stamp = moment(recorded, zone) if first != second else None
    if stamp is None:
        return first, first != second
    return (second if second <= stamp < second + HOUR else first), stamp >= second


def lacks_zone(text: str | None, zone: tzinfo) -> bool:
    return (bounds := _time_of_day(text, zone)) is not None and is_unplaced(bounds)


def certain_moment(text: str | None, zone: tzinfo) -> int | None:
    """None too for a time that can mean more than one instant."""
    first, last = _time_of_day(text, zone) or (None, None)
    return first if first == last else None


def rfc_3339_moments(texts: list[str | None], zone: tzinfo) -> Ints | None:
    """`moment` for many times at once, or NO_TIME; None unless all are well formed, as is usual."""
    try:
        parsed = list(filter(None, msgspec.convert(texts, _ZONED_TIMES)))
    except msgspec.ValidationError:
        return None
    known = np.ceil(np.fromiter(map(datetime.timestamp, parsed), np.float64, len(parsed)))
    if parsed:
        note_offset(zone)
    if not _EARLIEST < known.min(initial=0) <= known.max(initial=0) < _LATEST:
        return None
    if len(parsed) == len(texts):
        return known.astype(np.int64)
    seconds = np.full(len(texts), NO_TIME)
    seconds[np.fromiter(map(bool, texts), bool)] = known
    return seconds


def earliest(text: str | None, zone: tzinfo) -> int | None:
    """The start of a time, a day, a month or a year."""
    text = _tidy(text or "")
    if len(text) > _DATE_LENGTH:
        return (bounds := _time_of_day(text, zone)) and bounds[0]
    return _on_date(text + "-01-01"[len(text) - 4 :] if len(text) in (4, 7) else text, time(), zone)


def latest(text: str | None, zone: tzinfo) -> int | None:
    """The last that a time can mean, or the last second of a bare date."""
    text = _tidy(text or "")
    if len(text) > _DATE_LENGTH:
        return (bounds := _time_of_day(text, zone)) and bounds[1]
    return _on_date(text, time(23, 59, 59, fold=1), zone)


def happened(text: str | None, zone: tzinfo, after: int | None = None) -> int | None:
    """`moment`, or the last second of a bare date."""
    return (
        moment(text, zone, after) if len(_tidy(text or "")) > _DATE_LENGTH else latest(text, zone)
    )


def _tidy(text: str) -> str:
    """Drops the offset from a date such as 2000-01-31+02:00, which would be read as a time."""
    text = text.strip()
    return text[:_DATE_LENGTH] if len(text) > _DATE_LENGTH and text[_DATE_LENGTH] in "+-Z" else text


def _time_of_day(text: str | None, zone: tzinfo) -> tuple[int, int] | None:
    if text is None or len(text := _tidy(text)) <= _DATE_LENGTH:
        return None
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError:
        tidied = _LEAP_SECOND.sub(":59", text.upper())
        return _time_of_day(tidied, zone) if tidied != text else None
    return instants(parsed, zone) if parsed.year in _YEARS else None


def _on_date(text: str, clock: time, zone: tzinfo) -> int | None:
    try:
        day = date.fromisoformat(text)
    except ValueError:
        return None
    return int(datetime.combine(day, clock, zone).timestamp()) if day.year in _YEARS else None
