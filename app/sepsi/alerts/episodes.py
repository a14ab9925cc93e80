"""A patient's episode: it opens with a trigger, grows more severe, and lasts until recovery.

`advance` is the whole rule. Files apply it hour by hour. The service goes through `follow`, which
also squares hours that were scored again with what has already been announced.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from sepsi.alerts.priority import Severity

QUIET_HOURS = 6  # an alert survives this long without grounds, so hovering makes one alert
SHOCK_LASTS = 24  # hours; shock that comes back after longer is a new emergency

Ending = Literal["recovered", "cleared", "data_corrected"]


class Hour(NamedTuple):
    """One row of an `Assessment`."""

    hour: int
    severity: int = Severity.NONE
    measured: bool = False
    cleared: bool = False
    comfort_care: bool = False


@dataclass(slots=True)
class Episode:
    """Stored with its alert: add fields only with defaults."""

    reached: tuple[int, ...]  # the hours in which it became review, high and shock, so far
    last_hour: int  # the latest in which a trigger held
    clear: tuple[int, int] | None = None  # the first and last hour measured since then
    cleared: bool = False  # it was a lone low reading, and the repeat was normal
    last_shock: int = 0  # the latest hour in which a shock trigger held

    @property
    def severity(self) -> Severity:
        return Severity(len(self.reached))

    @property
    def is_over(self) -> bool:
        """Hours without measurements count towards recovery only between measured ones."""
        return self.cleared or bool(self.clear and self.clear[1] - self.clear[0] >= QUIET_HOURS)

    def before(self, hour: int) -> "Episode | None":
        """As it stood before that hour. Where that is not known, it errs towards lasting."""
        reached = tuple(each for each in self.reached if each < hour)
        clear = self.clear
        if clear and clear[1] >= hour:
            clear = (clear[0], clear[0]) if clear[0] < hour else None
        last_hour, last_shock = min(self.last_hour, hour - 1), min(self.last_shock, hour - 1)
        return Episode(reached, last_hour, clear, last_shock=last_shock) if reached else None


def advance(episode: Episode | None, hour: Hour) -> Episode | None:
    """The episode under way, changed in place by one more hour, or the one that this opens."""
    number, severity, measured, cleared, comfort_care = hour
    if severity:
        episode = episode or Episode((), number)
        episode.reached += (number,) * (severity - len(episode.reached))
        episode.last_hour, episode.clear = number, None
    elif episode is None:
        return None
    elif cleared and episode.reached == (number - 1,):
        episode.cleared = True
    elif measured:
        episode.clear = (episode.clear[0] if episode.clear else number, number)
    if severity == Severity.SHOCK:
        episode.last_shock = number
    elif measured and number - max(episode.last_shock, *episode.reached, 0) > SHOCK_LASTS:
        episode.reached = episode.reached[: Severity.HIGH]
    if comfort_care:  # if the order is lifted, a trigger interrupts again
        episode.reached = episode.reached[: Severity.REVIEW]
    return episode


@dataclass(frozen=True)
class Track:
    """The consecutive hours of one stay that were just scored."""

    hours: Sequence[Hour]
    complete_hour: int  # the latest hour that has ended; a later one can still bring a trigger
    monitored_since: int = 0  # the hour in which the stay was first seen
    synced_hour: int = 0  # of the last complete pull before this one
    corrected: bool = False  # data behind these hours were changed or withdrawn

    @property
    def news_since(self) -> int:
        """Earlier hours are the past, and raise nothing.

        A trigger holds while its readings are the latest, so someone first seen in shock is news.
        """
        return max(self.monitored_since, self.synced_hour - QUIET_HOURS)


def follow(
    announced: Episode | None, track: Track, retractable: bool = True
) -> tuple[Ending | None, Episode | None]:
    """How the announced episode has ended, if it has, and the episode that is now under way.

    One that other triggers or another stay's data raised is not `retractable` by these hours.
    """
    hours = _counted(track, announced.severity if announced else Severity.NONE)
    # A page stands even when a later value in its hour replaces the one that caused it.
    if announced and (not retractable or (_paged(announced) and not track.corrected)):
        hours = _upholding(announced, hours)
    episodes = _episodes(announced.before(hours[0].hour) if announced else None, hours)
    present = episodes[-1] if episodes and not _has_ended(episodes[-1], track) else None
    if announced is None:
        return None, present
    own = next((each for each in reversed(episodes) if _near(each, announced)), None)
    quietened = any(hour.comfort_care for hour in hours)
    if own is None or (_paged(announced) and not _paged(own) and not quietened):
        return "data_corrected" if track.corrected else "cleared", present
    if own is not present:
        return "cleared" if own.cleared else "recovered", present
    return None, present


def has_grounds(episode: Episode, track: Track) -> bool:
    """False if these hours cover what raised an episode that has ended, and no longer show it."""
    needed = min(episode.severity, Severity.HIGH)
    raised = episode.reached[needed - 1]
    return raised < track.hours[0].hour or any(
        hour.severity >= needed and raised - QUIET_HOURS <= hour.hour <= episode.last_hour
        for hour in track.hours
    )


def _counted(track: Track, announced: Severity) -> list[Hour]:
    since = track.news_since
    return [
        hour._replace(severity=announced)
        if hour.hour < since and hour.severity > announced
        else hour
        for hour in track.hours
    ]


def _upholding(announced: Episode, hours: list[Hour]) -> list[Hour]:
    by_number = {hour.hour: hour for hour in hours}
    for severity, number in enumerate(announced.reached, Severity.REVIEW):
        if number >= hours[0].hour:
            hour = by_number.get(number, Hour(number))
            by_number[number] = hour._replace(severity=max(hour.severity, severity))
    return list(by_number.values())


def _episodes(earlier: Episode | None, hours: Sequence[Hour]) -> list[Episode]:
    episodes = [earlier] if earlier else []
    for hour in hours:
        present = episodes[-1] if episodes and not episodes[-1].is_over else None
        if (episode := advance(present, hour)) and not present:
            episodes.append(episode)
    return episodes


def _has_ended(episode: Episode, track: Track) -> bool:
    in_progress = episode.clear is not None and episode.clear[1] > track.complete_hour
    return episode.cleared or (episode.is_over and not in_progress)


def _near(one: Episode, other: Episode) -> bool:
    began, held = max(one.reached[0], other.reached[0]), min(one.last_hour, other.last_hour)
    return began - held <= QUIET_HOURS


def _paged(episode: Episode) -> bool:
    return episode.severity >= Severity.HIGH
