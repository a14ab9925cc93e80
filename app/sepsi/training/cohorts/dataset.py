"""Stays with their outcome, as training and evaluation see them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepsi.clinical.arrays import Bools, Floats, Ints
from sepsi.clinical.hours import Hours
from sepsi.clinical.record.measurements import DAY, Measurements
from sepsi.clinical.status import WITHHELD, status_of
from sepsi.clinical.stays.stay import Stay, assign
from sepsi.reports.alert_hours import HOURS_AFTER, HOURS_BEFORE

# The hourly label is PhysioNet's: it turns on before onset, and the stay ends soon after.
HOURLY_EVENT = (
    f"sepsis that begins in the next {HOURS_BEFORE} hours or began in the last {HOURS_AFTER}"
)
NEVER = np.inf  # the onset of a stay without sepsis
_CHUNK = 100_000  # hours whose features are in memory at once

Texts = NDArray[np.str_]
Progress = Callable[[Sequence[Any], str], Iterable[Any]]


def silently(items: Sequence[Any], description: str) -> Iterable[Any]:
    return items


@dataclass(frozen=True)
class Dataset:
    """The arrays have one entry per stay. The properties say when theirs are per hour."""

    stays: Sequence[Stay]
    measurements: Measurements
    onset: Floats  # an hour like `Hours.hour`; NEVER without sepsis; NaN when unknown
    unknown_because: Texts  # empty where the outcome is known
    hospital: Texts
    sources: tuple[str, ...] = ()  # where the data and labels came from, with credit
    alerted: Floats | None = None  # of a review sample: 1 or 0 as it was drawn; NaN outside it
    weight: Floats | None = None  # how many stays each stands for, if not just itself

    def select(self, chosen: Bools) -> "Dataset":
        if chosen.all():
            return self
        owner = assign(self.stays, self.measurements)
        return replace(
            self,
            stays=list(compress(self.stays, chosen)),
            measurements=self.measurements[np.append(chosen, False)[owner]],
            onset=self.onset[chosen],
            unknown_because=self.unknown_because[chosen],
            hospital=self.hospital[chosen],
            alerted=None if self.alerted is None else self.alerted[chosen],
            weight=None if self.weight is None else self.weight[chosen],
        )

    @property
    def septic(self) -> Bools:
        return np.isfinite(self.onset)

    @property
    def days(self) -> Floats:
        """Of each stay; NaN while it is open."""
        return np.array([np.nan if s.end is None else (s.end - s.start) / DAY for s in self.stays])

    @cached_property
    def weights(self) -> Floats:
        return np.ones(len(self.stays)) if self.weight is None else self.weight

    @cached_property
    def all_hours(self) -> Hours:
        """To the end of each stay. The service alerts in all of them, so workload counts them."""
        return Hours.of(self.stays, self.measurements)

    @cached_property
    def all_status(self) -> Ints:
        return status_of(self.all_hours)

    @cached_property
    def all_scored(self) -> Bools:
        """Of `all_hours`, those in which the service would give a score, and not withhold it."""
        return np.not_equal(self.all_status, WITHHELD)

    @cached_property
    def labelled_hours(self) -> Bools:
        """Of `all_hours`, the `hours` of the stays whose outcome is known."""
        return self.matters & ~np.isnan(self.onset)[self.all_hours.stay]

    @cached_property
    def matters(self) -> Bools:
        """Of `all_hours`, those in which a warning could: a septic stay stops soon after onset."""
        whole = self.all_hours
        last = np.maximum(self.onset + HOURS_AFTER, whole.timeline.first_hour)
        return ~(whole.hour > last[whole.stay])

    @cached_property
    def hours(self) -> Hours:
        """What "per hour" means below."""
        return self.all_hours[self.matters]

    @cached_property
    def first_row(self) -> Ints:
        return np.searchsorted(self.hours.stay, np.arange(len(self.stays)))

    @cached_property
    def row_count(self) -> Ints:
        return np.bincount(self.hours.stay, minlength=len(self.stays))

    @cached_property
    def to_onset(self) -> Floats:
        """Per hour: the hours left until onset, negative after it and infinite without one."""
        return self.onset[self.hours.stay] - self.hours.hour

    @cached_property
    def label(self) -> Bools:
        """Per hour: whether HOURLY_EVENT holds."""
        return self.to_onset <= HOURS_BEFORE

    @cached_property
    def scored(self) -> Bools:
        """Per hour: as `all_scored`."""
        return self.all_scored[self.matters]

    def counts(self) -> dict[str, int]:
        return {
            "stays": len(self.stays),
            "septic_stays": int(self.septic.sum()),
            "hours": len(self.hours),
        }


def in_chunks(
    compute: Callable[[Hours], NDArray[Any]], hours: Hours, progress: Progress = silently
) -> NDArray[Any]:
    """`compute(hours)`, a part at a time, to bound memory."""
    parts = np.array_split(np.arange(len(hours)), len(hours) // _CHUNK + 1)
    return np.concatenate([compute(hours[rows]) for rows in progress(parts, "Scoring")])
