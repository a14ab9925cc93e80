"""FHIR dates and times as whole seconds since the epoch."""

from datetime import datetime, tzinfo
from math import ceil
from typing import Annotated, Any

import msgspec

from sepsi.clinical.record.measurements import DAY

# Years 1850 to 2999. Placeholders such as 0001-01-01 and 9999-12-31 mean "not known".
_EARLIEST, _LATEST = -3_786_825_600, 32_503_680_000
_DATE_LENGTH = len("2000-01-31")
_ZONED_TIMES: Any = list[Annotated[datetime, msgspec.Meta(tz=True)] | None]


def moment(text: str | None, zone: tzinfo) -> int | None:
    """A time of day, read in `zone` if it names none; None for a bare date or junk."""
    if text is None or len(text := _tidy(text)) <= _DATE_LENGTH:
        return None
    return _parse(text, zone)


def rfc_3339_moments(texts: list[str | None]) -> list[int | None] | None:
    """`moment` for many times at once; None unless all are well formed, as is usual."""
    try:
        parsed = msgspec.convert(texts, _ZONED_TIMES)
    except msgspec.ValidationError:
        return None
    seconds = [time and ceil(time.timestamp()) for time in parsed]
    known = [*filter(None, seconds), 0]
    return seconds if min(known) > _EARLIEST and max(known) < _LATEST else None


def earliest(text: str | None, zone: tzinfo) -> int | None:
    """The start of a time, a day, a month or a year."""
    if text is None:
        return None
    text = _tidy(text)
    return _parse(text + "-01-01"[len(text) - 4 :] if len(text) in (4, 7) else text, zone)


def latest(text: str | None, zone: tzinfo) -> int | None:
    """A time, or the last second of a bare date."""
    if text is None:
        return None
    text = _tidy(text)
    start = _parse(text, zone)
    return start + DAY - 1 if start is not None and len(text) <= _DATE_LENGTH else start


def _tidy(text: str) -> str:
    """Drops the offset from a date such as 2000-01-31+02:00, which would be read as a time."""
    text = text.strip()
    return text[:_DATE_LENGTH] if len(text) > _DATE_LENGTH and text[_DATE_LENGTH] in "+-Z" else text


def _parse(text: str, zone: tzinfo) -> int | None:
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError:
        tidied = text.upper().replace(":60Z", ":59Z")  # FHIR allows a leap second
        return _parse(tidied, zone) if tidied != text else None
    try:
        seconds = ceil((parsed if parsed.tzinfo else parsed.replace(tzinfo=zone)).timestamp())
    except OverflowError:
        return None
    return seconds if _EARLIEST < seconds < _LATEST else None
