"""A message's times as seconds since the epoch."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import NamedTuple

from sepsi.clinical.intake.zones import SET_THE_ZONE, instants, is_unplaced
from sepsi.clinical.record.measurements import DAY
from sepsi.errors import MessageError
from sepsi.sources.hl7v2.message import Segment

_TIME = re.compile(
    r"(\d{4})(\d\d)?(\d\d)?(\d\d)?(\d\d)?(\d\d)?(?:\.(\d{1,6})\d*)?(?:([+-])(\d\d):?(\d\d)|(Z))?",
    re.ASCII,
)


class Stated(NamedTuple):
    time: datetime
    has_day: bool
    has_hour: bool


@lru_cache(maxsize=20_000)
def parse_time(text: str) -> Stated | None:
    if not (found := _TIME.fullmatch(text)):
        return None
    year, month, day, hour, minute, second, fraction, sign, hours, minutes, utc = found.groups("")
    try:
        zone = UTC if utc else None
        if sign:
            zone = timezone(int(f"{sign}1") * timedelta(hours=int(hours), minutes=int(minutes)))
        date = int(year), int(month or 1), int(day or 1)
        clock = int(hour or 0), int(minute or 0), int(second or 0), int(fraction.ljust(6, "0"))
        if clock == (24, 0, 0, 0):
            time = datetime(*date, tzinfo=zone) + timedelta(days=1)
        else:
            time = datetime(*date, *clock, tzinfo=zone)
    except (ValueError, OverflowError):
        return None
    return Stated(time, bool(day), bool(hour)) if 1800 < time.year < 9000 else None


class Times:
    """An offset in MSH-7 holds for the message's times that have none."""

    def __init__(self, header: Segment, zone: tzinfo) -> None:
        self.unreadable = 0
        self._zone, self._header = zone, header
        self._sent = sent = parse_time(header.text(7))
        self._offset = sent.time.tzinfo if sent else None
        # The site's zone, where it agrees, also knows the offset before a change of the clocks.
        if sent and self._offset and _agrees(zone, sent.time):
            self._offset = None
        self._known: dict[str, tuple[int, bool] | None] = {}

    @property
    def sent(self) -> int | None:
        return self.earliest(self._header.text(7))

    def read(self, text: str) -> tuple[int, bool] | None:
        """The time, or a bare date's first second; and whether it has a time of day."""
        if text not in self._known:
            self._known[text] = found = self._read(text)
            self.unreadable += found is None and bool(text)
        return self._known[text]

    def earliest(self, text: str) -> int | None:
        return found[0] if (found := self.read(text)) else None

    def latest(self, text: str) -> int | None:
        return found[0] + (0 if found[1] else DAY - 1) if (found := self.read(text)) else None

    def birth(self, text: str) -> int | None:
        """Hours do not matter here, so it needs no zone and says nothing of the other times."""
        if not (stated := parse_time(text)):
            self.unreadable += bool(text)
            return None
        zone = stated.time.tzinfo or (self._zone if self._zone.tzname(stated.time) else UTC)
        return int(stated.time.replace(tzinfo=zone).timestamp())

    def _read(self, text: str) -> tuple[int, bool] | None:
        if not (stated := parse_time(text)) or not stated.has_day:
            return None
        time = stated.time
        if not time.tzinfo and self._offset:
            time = time.replace(tzinfo=self._offset)
        if not stated.has_hour:
            return int(time.replace(tzinfo=time.tzinfo or self._zone).timestamp()), False
        first, last = instants(time, self._zone)
        if is_unplaced((first, last)):
            raise MessageError(f"Its times have no offset from UTC. {SET_THE_ZONE}", "102")
        # Of the two in the hour that is repeated in autumn, the last before it was sent.
        sent = self._sent
        is_later = first != last and sent and sent.time.tzinfo and last <= sent.time.timestamp()
        return last if is_later else first, True


def _agrees(zone: tzinfo, time: datetime) -> bool:
    return bool(zone.tzname(time)) and time.astimezone(zone).utcoffset() == time.utcoffset()
