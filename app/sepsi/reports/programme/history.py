"""What a report is made from, whether it was read from files or from the database."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta, tzinfo
from typing import Any, NamedTuple

import msgspec
import numpy as np

from sepsi.alerts.bundle.clock import Bundle
from sepsi.clinical.infection.label import Definition, Label
from sepsi.clinical.record.measurements import HOUR, hour_of
from sepsi.errors import InputError
from sepsi.store.history.paged_alerts import PagedAlert
from sepsi.store.history.summaries import Summary

NOT_LABELLED = "Not labelled yet"
BEFORE_WATCHING = "Sepsis began before Sepsi was watching the stay"


def midnight(day: date, zone: tzinfo) -> int:
    return int(datetime(day.year, day.month, day.day, tzinfo=zone).timestamp())


@dataclass(frozen=True)
class Selection:
    since: int | None = None
    until: int | None = None
    ward: str | None = None
    setting: str | None = None
    definition: Definition = "sepsis3"

    @classmethod
    def of_days(
        cls, first: date | None, last: date | None, zone: tzinfo, *rest: Any
    ) -> "Selection":
        """Both days are included."""
        if first and last and first > last:
            raise InputError("The period ends before it begins.")
        if any(day and not 1900 <= day.year <= 2999 for day in (first, last)):
            raise InputError("A day of the period is not between the years 1900 and 2999.")
        since = midnight(first, zone) if first else None
        return cls(since, midnight(last + timedelta(1), zone) if last else None, *rest)

    def covers(self, time: int) -> bool:
        return (self.since is None or time >= self.since) and (
            self.until is None or time < self.until
        )

    def includes(self, ward: str, setting: str) -> bool:
        in_ward = self.ward is None or ward.casefold() == self.ward.casefold()
        return in_ward and self.setting in (None, setting)


class Review(NamedTuple):
    id: int
    alerted: bool | None  # None: it was not drawn at random, but sent from the missed cases
    sepsis: bool | None  # None until it is finished
    onset: int | None

    @classmethod
    def of_hour(cls, onset: float | None, alerted: bool | None) -> "Review":
        """From a labels file, in which the onset is infinite without sepsis and may be left out."""
        septic = onset != np.inf
        return cls(0, alerted, septic, int(onset) * HOUR if septic and onset is not None else None)


class EndedStay(msgspec.Struct, frozen=True, gc=False):
    key: int
    source: str
    encounter: str
    patient: str
    end: int
    age: float | None
    sex: str | None
    monitored_since: int | None  # an hour; None in files
    label: Label | None
    review: Review | None
    summary: Summary

    @property
    def is_reviewed(self) -> bool:
        return self.review is not None and self.review.sepsis is not None

    def outcome(self) -> tuple[float, str]:
        """The hour of onset: infinite without sepsis, or NaN with why it cannot be judged."""
        septic: bool | None
        if self.review and self.review.sepsis is not None:
            septic, onset, reason = self.review.sepsis, self.review.onset, ""
            if septic and onset is None and self.label:
                onset = self.label.onset
        elif self.label:
            septic, onset, reason = self.label.septic, self.label.onset, self.label.reason
        else:
            return np.nan, NOT_LABELLED
        if onset is None:
            return (np.inf, "") if septic is False else (np.nan, reason or "The onset is unknown")
        first = self.summary.first_hour
        hour = max(hour_of(onset), first)
        # An admission is seen within a cycle or two, and its patient is then Sepsi's to catch.
        if self.monitored_since is not None and self.monitored_since > hour + 1:
            return np.nan, BEFORE_WATCHING
        return hour, ""


class PlacedBundle(NamedTuple):
    ward: str
    setting: str
    bundle: Bundle


@dataclass(frozen=True)
class History:
    stays: Sequence[EndedStay]
    legends: dict[int, str]
    bundles: Sequence[PlacedBundle] = ()
    alerts: Sequence[PagedAlert] | None = None  # None in files, where nobody answers
    watched: tuple[int, int] | None = None  # the part of the period in which the service ran
    left_out: dict[str, int] = field(default_factory=dict)  # stays, by reason
    dated: bool = True
    labelled_by: str | None = None  # where the files bring labels of their own
