"""Scores the hours that are new or changed, from each stay's rolling window."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import structlog

from sepsi.clinical.arrays import Floats, Ints
from sepsi.clinical.hours import LONGEST_STAY, LOOK_BACK, Hours
from sepsi.clinical.measurements import DAY, HOUR, Flag, Measurements, hour_of, key_of
from sepsi.clinical.signals import VITAL_SIGNS
from sepsi.clinical.status import STATUSES
from sepsi.clinical.stays import BEFORE_ADMISSION, Stay, assign
from sepsi.clinical.timeline import Timeline
from sepsi.monitor.alerting import update_alerts
from sepsi.monitor.roster import Roster
from sepsi.risk.scorer import Scorer, Scores
from sepsi.risk.snapshots import Layout, pack
from sepsi.store import measurements as stored
from sepsi.store import scores as stored_scores
from sepsi.store.database import Connection, Unreachable
from sepsi.store.roster import Watch, mark_failed
from sepsi.store.scores import Progress

log = structlog.get_logger(__name__)

DORMANT_AFTER = 7 * 24  # hours without any data, after which an open stay gets no more rows
_SPARE_HOURS = 6  # results this late never need more than the window
_ROWS_PER_BATCH = 120_000


@dataclass(frozen=True)
class _Plan:
    watch: Watch
    first_hour: int  # of the stay
    last_hour: int
    score_from: int
    window_day: int | None  # None: the window cannot be used, so the whole stay is read

    @property
    def timeline_from(self) -> int:
        return self.first_hour if self.window_day is None else self.window_day * 24 + 1


@dataclass
class Scoring:
    connection: Connection
    roster: Roster
    scorer: Scorer
    now: int
    hours_scored: int = 0
    failed: set[int] = field(default_factory=set)
    alerts_raised: int = 0

    def __post_init__(self) -> None:
        self.layout = Layout.of(self.scorer.score(Hours.of([], Measurements.join([]))))
        self.layout_id = stored_scores.save_layout(self.connection, self.layout)
        self._siblings = self.roster.by_patient()

    def run(self, heard: set[str]) -> None:
        """A stay whose pull failed gets no new hours: carried values would pass for fresh ones."""
        plans = [
            plan
            for watch in self.roster.live
            if watch.pk not in self.failed
            and (watch.stay.patient in heard or (watch.rescore_from and watch.scored_hour))
            and (plan := self._plan(watch))
        ]
        for batch in _by_size(plans):
            self._isolating_failures(batch)

    def _plan(self, watch: Watch) -> _Plan | None:
        stay, present = watch.stay, hour_of(self.now)
        last = present if stay.end is None else min(hour_of(stay.end), present)
        first = max(hour_of(stay.start), last - LONGEST_STAY + 1)
        due = [] if watch.rescore_from is None else [watch.rescore_from]
        if watch.scored_hour is None:
            due.append(first)
        elif watch.scored_hour < last and (watch.state != "dormant" or due):
            due.append(watch.scored_hour + 1)
        elif watch.layout != self.layout_id and watch.state == "active":
            due.append(last)  # a model or a threshold has changed
        if not due or first > last:
            return None
        since, day = min(*due, last), watch.window_day
        usable = day is not None and first <= day * 24 < since - LOOK_BACK
        return _Plan(watch, first, last, max(since, first), day if usable else None)

    def _isolating_failures(self, plans: list[_Plan]) -> None:
        try:
            self._score(plans)
        except Unreachable:
            raise
        except Exception:
            if len(plans) > 1:
                self._isolating_failures(plans[: len(plans) // 2])
                self._isolating_failures(plans[len(plans) // 2 :])
                return
            log.exception("stay_not_scored", source=self.roster.source)
            self.failed.add(plans[0].watch.pk)
            mark_failed(self.connection, plans[0].watch)

    def _score(self, plans: list[_Plan]) -> None:
        timeline, dormant = self._timeline(plans)
        since = np.minimum([plan.score_from for plan in plans], timeline.last_hour)
        scores = self.scorer.score(Hours.since(timeline, since))
        hours, rows = scores.hours, pack(scores)
        keys = np.array([plan.watch.pk for plan in plans])
        window_day = (timeline.last_hour - LOOK_BACK - _SPARE_HOURS) // 24
        progress = self._progress(plans, scores, dormant, window_day)
        with self.connection.transaction():
            stored_scores.save_scores(
                self.connection,
                self.layout_id,
                keys[hours.stay].tolist(),
                hours.hour.tolist(),
                rows,
            )
            self._roll_windows(plans, progress, timeline)
            stored_scores.save_progress(self.connection, self.layout_id, progress)
            watches = [plan.watch for plan in plans]
            ended = [each.state if each.state != "active" else None for each in progress]
            raised = update_alerts(
                self.connection, self.scorer, self.layout, scores, rows, watches, ended, self.now
            )
        self.alerts_raised += raised
        self.hours_scored += len(rows)
        for watch, each in zip(watches, progress, strict=True):
            watch.state, watch.scored_hour, watch.window_day = (
                each.state,
                each.scored_hour,
                each.window_day,
            )
            watch.layout, watch.rescore_from, watch.corrected = self.layout_id, None, False

    def _timeline(self, plans: list[_Plan]) -> tuple[Timeline, list[bool]]:
        """And which stays have been without data for too long."""
        stays = [plan.watch.stay for plan in plans]
        own = {plan.watch.pk for plan in plans}
        since: dict[int, int] = {}
        others: dict[int, Stay] = {}
        for plan, stay in zip(plans, stays, strict=True):
            day = plan.window_day or stored.day_of(stay.start - BEFORE_ADMISSION)
            for key in map(key_of, stay.patients):
                since[key] = min(day, since.get(key, day))
            others |= {w.pk: w.stay for w in self._siblings[stay.patient] if w.pk not in own}
        recent = stored.load_days(self.connection, self.roster.source, since)
        owner = assign([*stays, *others.values()], recent)
        owner[owner >= len(stays)] = -1
        windowed = np.flatnonzero([plan.window_day is not None for plan in plans])
        carried = stored.load_carried(self.connection, [plans[at].watch.pk for at in windowed])
        owner = np.append(windowed[carried.patient], owner)
        measurements = Measurements.join([carried, recent])
        measurements = replace(measurements, flags=measurements.flags & ~np.uint8(Flag.UNCONFIRMED))

        last_data = np.array([stay.start for stay in stays] + [0])
        np.maximum.at(last_data, owner, measurements.time * (measurements.time <= self.now + DAY))
        first = np.array([plan.timeline_from for plan in plans])
        last = np.array([plan.last_hour for plan in plans])
        fades = np.maximum(hour_of(last_data[:-1]) + DORMANT_AFTER, first)
        fades = np.maximum(fades, [plan.watch.scored_hour or 0 for plan in plans])
        dormant = (last > fades) & np.array([stay.end is None for stay in stays])
        timeline = Timeline(stays, measurements, owner, first, np.where(dormant, fades, last))
        return timeline, dormant.tolist()

    def _progress(
        self, plans: list[_Plan], scores: Scores, dormant: list[bool], window_day: Ints
    ) -> list[Progress]:
        hours = scores.hours
        latest = np.flatnonzero(np.diff(hours.stay, append=-1))
        age = np.fmin.reduce([hours.age(name)[latest] for name in VITAL_SIGNS])
        lead = scores.results[self.layout.lead].value[latest] if self.layout.lead else age * np.nan
        return [
            Progress(
                plan.watch.pk,
                "discharged"
                if plan.watch.stay.end is not None
                else "dormant"
                if faded
                else "active",
                hour_of(plan.watch.stay.start),
                hour,
                STATUSES[status],
                risk,
                None if vital is None else int(vital),
                day if day * 24 >= max(plan.first_hour, plan.timeline_from - 1) else None,
            )
            for plan, faded, hour, status, risk, vital, day in zip(
                plans,
                dormant,
                hours.hour[latest].tolist(),
                scores.status[latest].tolist(),
                _optional(lead),
                _optional(np.round((hours.hour[latest] - age) * HOUR)),
                window_day.tolist(),
                strict=True,
            )
        ]

    def _roll_windows(
        self, plans: list[_Plan], progress: list[Progress], timeline: Timeline
    ) -> None:
        """Once a day, fold the window's oldest day into the values carried into it."""
        rolled = {
            index: each.pk
            for index, (plan, each) in enumerate(zip(plans, progress, strict=True))
            if each.window_day not in (None, plan.window_day)
        }
        if rolled:
            cut = np.array([(each.window_day or 0) * 24 for each in progress])
            stored.save_carried(self.connection, rolled, *timeline.carried(cut))


def _by_size(plans: list[_Plan]) -> Iterator[list[_Plan]]:
    batch, rows = [], 0
    for plan in plans:
        batch.append(plan)
        rows += plan.last_hour - plan.timeline_from + 1
        if rows >= _ROWS_PER_BATCH:
            yield batch
            batch, rows = [], 0
    if batch:
        yield batch


def _optional(values: Floats) -> list[float | None]:
    return [None if value != value else value for value in values.tolist()]
