"""Turns one score's hours into its `info` alerts: one per crossing, however long it lasts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from sepsi.alerts.episodes import QUIET_HOURS

WORSE_BY_POINTS = 2
WORSE_BY_ODDS, WORSE_BY_PROBABILITY = 2, 0.05

Change = Literal["raised", "worsened", "resolved", "retracted"]


@dataclass
class Crossing:
    first_hour: int
    last_hour: int  # the latest hour in which it held
    baseline: float | None  # for a rise: it holds while the score stays that far above this
    reference: float  # the score as last announced; worsening is measured from it
    is_open: bool = True
    retractable: bool = True  # false once the model or threshold that raised it has changed
    alert: int | None = None


@dataclass(frozen=True)
class Track:
    """One score of one stay, over the consecutive hours that were just computed."""

    first_hour: int
    value: Sequence[float]
    crossed: Sequence[bool]
    baseline: Sequence[float] | None
    threshold: float
    is_probability: bool = False
    monitored_since: int = 0  # earlier hours are backfill, and raise nothing
    synced_hour: int = 0  # the hour of the last complete pull before this one
    corrected: bool = False  # data behind these hours were changed or withdrawn
    ended: bool = False  # the stay is over

    @property
    def last_hour(self) -> int:
        return self.first_hour + len(self.value) - 1


def follow(known: list[Crossing], track: Track) -> list[tuple[Crossing, Change]]:
    """Bring the known crossings up to date in place, and return the changes to announce."""
    changes: list[tuple[Crossing, Change]] = []
    unsupported = [crossing for crossing in known if crossing.first_hour >= track.first_hour]
    crossings = list(known)
    for span in _spans(known, track):
        same = [
            crossing
            for crossing in known
            if crossing.first_hour - QUIET_HOURS <= span.last_hour
            and span.first_hour <= crossing.last_hour + QUIET_HOURS
        ]
        unsupported = [crossing for crossing in unsupported if crossing not in same]
        if still_open := [crossing for crossing in same if crossing.is_open]:
            *doubles, crossing = sorted(still_open, key=lambda each: each.first_hour)
            changes += [_closed(double, "resolved") for double in doubles]
            # A value that was announced stays in the crossing even when a later one replaced it.
            crossing.last_hour = max(span.last_hour, crossing.first_hour)
            now = track.value[-1]
            if span.last_hour == track.last_hour and _clearly_worse(now, crossing.reference, track):
                crossing.reference = now
                changes.append((crossing, "worsened"))
        elif _is_news(span, same, track):
            if same:
                span.first_hour = span.last_hour
            span.reference = track.value[span.first_hour - track.first_hour]
            crossings.append(span)
            changes.append((span, "raised"))
    if track.corrected:
        changes += [_closed(each, "retracted") for each in unsupported if each.retractable]
    changes += [
        _closed(each, "resolved") for each in crossings if each.is_open and _over(each, track)
    ]
    return changes


def _spans(known: list[Crossing], track: Track) -> list[Crossing]:
    """The crossings that these hours show, the first perhaps continuing an earlier one."""
    earlier = [crossing for crossing in known if crossing.first_hour < track.first_hour]
    spans = []
    if earlier:
        latest = max(earlier, key=lambda crossing: crossing.last_hour)
        last_hour = min(latest.last_hour, track.first_hour - 1)
        if latest.is_open or track.first_hour - last_hour <= QUIET_HOURS:
            spans.append(Crossing(latest.first_hour, last_hour, latest.baseline, latest.reference))
    for at in range(max(track.monitored_since - track.first_hour, 0), len(track.value)):
        hour, value = track.first_hour + at, track.value[at]
        if spans and hour - spans[-1].last_hour <= QUIET_HOURS:
            baseline = spans[-1].baseline
            if track.crossed[at] or (baseline is not None and value - baseline >= track.threshold):
                spans[-1].last_hour = hour
        elif track.crossed[at]:
            spans.append(
                Crossing(hour, hour, track.baseline[at] if track.baseline else None, value)
            )
    return spans


def _is_news(span: Crossing, resolved: list[Crossing], track: Track) -> bool:
    if resolved:  # late data, or an undone discharge, show that it is not over after all
        return span.last_hour >= track.first_hour and not _over(span, track)
    return span.last_hour >= track.synced_hour - QUIET_HOURS


def _over(crossing: Crossing, track: Track) -> bool:
    return track.ended or track.last_hour - crossing.last_hour > QUIET_HOURS


def _closed(crossing: Crossing, change: Change) -> tuple[Crossing, Change]:
    crossing.is_open = False
    return crossing, change


def _clearly_worse(value: float, reference: float, track: Track) -> bool:
    if not track.is_probability:
        return value >= reference + WORSE_BY_POINTS
    odds_rose = value * (1 - reference) >= WORSE_BY_ODDS * reference * (1 - value)
    return odds_rose and value >= reference + WORSE_BY_PROBABILITY
