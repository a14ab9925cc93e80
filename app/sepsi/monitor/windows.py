"""Which hours of a stay are due, and the timeline of its rolling window."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sepsi.clinical.arrays import run_starts
from sepsi.clinical.hours import LONGEST_STAY, LOOK_BACK
from sepsi.clinical.record.measurements import DAY, Flag, Measurements, hour_of, key_of
from sepsi.clinical.status import DORMANT_AFTER
from sepsi.clinical.stays.dating import CLOCK_DRIFT
from sepsi.clinical.stays.stay import BEFORE_ADMISSION, Stay, assign
from sepsi.clinical.timeline import Timeline
from sepsi.store.database import Connection
from sepsi.store.record.measurements import load_windows
from sepsi.store.record.roster import MonitoredStay

_SPARE_HOURS = 4  # results this late never need more than the window
_ROWS_PER_BATCH = 100_000  # of the timeline, where an hour that is scored counts twice


@dataclass(frozen=True, slots=True)
class Plan:
    monitored: MonitoredStay
    first_hour: int  # of the stay
    last_hour: int
    score_from: int
    window_day: int | None  # None: the window cannot be used, so the whole stay is read

    @property
    def timeline_from(self) -> int:
        return self.first_hour if self.window_day is None else self.window_day * 24 + 1

    def next_window_day(self, last_hour: int) -> int | None:
        """None while the stay is too young to have left anything behind."""
        day = (last_hour - LOOK_BACK - _SPARE_HOURS) // 24
        return day if day * 24 >= max(self.first_hour, self.timeline_from - 1) else None


def plan_for(monitored: MonitoredStay, present: int, layout: int) -> Plan | None:
    """None when nothing is due by the `present` hour."""
    stay = monitored.stay
    last = present if stay.end is None else min(hour_of(stay.end), present)
    due = [] if monitored.rescore_from is None else [monitored.rescore_from]
    if monitored.scored_hour is None:
        due.append(hour_of(stay.start))
    elif monitored.scored_hour < last and (monitored.state != "dormant" or due):
        due.append(monitored.scored_hour + 1)
    elif monitored.layout != layout and monitored.state == "active":
        due.append(last)  # a model or a threshold has changed
    if not due or (first := max(hour_of(stay.start), last - LONGEST_STAY + 1)) > last:
        return None
    since, day = min(*due, last), monitored.window_day
    usable = day is not None and first <= day * 24 < since - LOOK_BACK
    return Plan(monitored, first, last, max(since, first), day if usable else None)


def in_batches(plans: Sequence[Plan]) -> Iterator[list[Plan]]:
    batch, rows = [], 0
    for plan in plans:
        batch.append(plan)
        rows += 2 * (plan.last_hour + 1) - plan.timeline_from - plan.score_from
        if rows >= _ROWS_PER_BATCH:
            yield batch
            batch, rows = [], 0
    if batch:
        yield batch


@dataclass(frozen=True)
class Windows:
    """What was read for a batch. Making a timeline of it needs no database."""

    plans: list[Plan]
    others: list[Stay]  # the same patients' other stays, to which a measurement may belong
    measurements: Callable[[], Measurements]

    @classmethod
    def load(
        cls,
        connection: Connection,
        source: str,
        plans: list[Plan],
        siblings: Mapping[str, list[MonitoredStay]],
    ) -> "Windows":
        own = {plan.monitored.pk for plan in plans}
        since: dict[int, int] = {}
        others: dict[int, Stay] = {}
        carried = []
        for plan in plans:
            stay = plan.monitored.stay
            start = plan.window_day * DAY + 1 if plan.window_day else stay.start - BEFORE_ADMISSION
            keys = list(map(key_of, stay.patients))
            for key in keys:
                since[key] = min(start, since.get(key, start))
            if plan.window_day is not None:
                carried.append((plan.monitored.pk, keys[0], key_of(stay.id)))
            others |= {w.pk: w.stay for w in siblings[stay.patient] if w.pk not in own}
        return cls(plans, list(others.values()), load_windows(connection, source, since, carried))

    def timeline(self, now: int) -> tuple[Timeline, list[bool], list[int]]:
        """And which stays have been without data for too long.

        Last come those with a value that is dated later in the hour in progress, and has to wait.
        """
        plans, values = self.plans, self.measurements()
        stays = [plan.monitored.stay for plan in plans]
        owner = assign([*stays, *self.others], values)
        if self.others:
            owner[owner >= len(stays)] = -1
        ahead = np.flatnonzero((values.time > now + CLOCK_DRIFT) & (owner >= 0))
        waiting = np.unique(owner[ahead[hour_of(values.time[ahead]) == hour_of(now)]]).tolist()
        owner[ahead] = -1
        values = replace(values, flags=values.flags & ~np.uint8(Flag.UNCONFIRMED))

        last_data = np.array([stay.start for stay in stays] + [0])
        if len(runs := run_starts(owner)):
            latest = np.maximum.reduceat(values.time, runs)
            np.maximum.at(last_data, owner[runs], latest)
        first = np.array([plan.timeline_from for plan in plans])
        last = np.array([plan.last_hour for plan in plans])
        fades = np.maximum(hour_of(last_data[:-1]) + DORMANT_AFTER, first)
        fades = np.maximum(fades, [plan.monitored.scored_hour or 0 for plan in plans])
        dormant = (last > fades) & np.array([stay.end is None for stay in stays])
        return (
            Timeline(stays, values, owner, first, np.where(dormant, fades, last)),
            dormant.tolist(),
            waiting,
        )
