"""Times without an offset. They are the site's own, and must never be taken for UTC in silence."""

from collections.abc import Callable
from datetime import datetime, timedelta, tzinfo
from math import ceil

from sepsi.errors import InputError

SET_THE_ZONE = 'Name their zone in the site file, as in timezone = "Europe/Paris" or "UTC".'
_AHEAD_OF_UTC, _BEHIND_UTC = 14 * 3600, 12 * 3600  # the most that any clock is


class UnknownZone(tzinfo):
    """Stands in where the site names no zone, and notes which kinds of time were read in it.

    In files, times that all lack an offset agree with each other, so they can be scored as they
    stand. A live source, which passes `on_local`, must agree with the clock, so they cannot.
    """

    def __init__(self, on_local: Callable[[], None] | None = None) -> None:
        self.on_local, self.has_local, self.has_offset = on_local, False, False

    def utcoffset(self, _: datetime | None) -> timedelta:
        return timedelta()

    def dst(self, _: datetime | None) -> None:
        return None

    def tzname(self, _: datetime | None) -> None:
        return None


def instants(time: datetime, zone: tzinfo) -> tuple[int, int]:
    """The first and last second since the epoch that a time of day can mean.

    They differ in the hour that is repeated in autumn, and live where no zone is known. A time in
    the hour skipped in spring is from a clock that was not yet put forward.
    """
    if time.tzinfo:
        note_offset(zone)
        return (exact := ceil(time.timestamp())), exact
    first, second = (ceil(time.replace(tzinfo=zone, fold=fold).timestamp()) for fold in (0, 1))
    if isinstance(zone, UnknownZone):
        was_known, zone.has_local = zone.has_local, True
        if zone.on_local:
            if not was_known:
                zone.on_local()
            return first - _AHEAD_OF_UTC, first + _BEHIND_UTC
    return first, max(first, second)


def is_unplaced(bounds: tuple[int, int]) -> bool:
    """Whether `instants` had no zone to go by."""
    return bounds[1] - bounds[0] == _AHEAD_OF_UTC + _BEHIND_UTC


def note_offset(zone: tzinfo) -> None:
    if isinstance(zone, UnknownZone):
        zone.has_offset = True


def refuse_mixed_times(zone: tzinfo) -> None:
    """Hours out of place, values would fall outside their stay, or pass for older or newer ones."""
    if isinstance(zone, UnknownZone) and zone.has_local and zone.has_offset and not zone.on_local:
        raise InputError(f"Some times have no offset from UTC, and others have one. {SET_THE_ZONE}")
