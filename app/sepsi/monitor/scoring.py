"""Scores the hours that are new or changed, and stores them with their alerts."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import product

import numpy as np
import structlog

from sepsi.alerts.assessment import Assessment
from sepsi.alerts.evidence import evidence_for
from sepsi.alerts.patient_alerts import update_patient_alerts
from sepsi.alerts.policy import Policy
from sepsi.alerts.priority import HIGH, INFO, REVIEW
from sepsi.alerts.score_alerts import update_score_alerts
from sepsi.clinical.arrays import Floats, Ints
from sepsi.clinical.hours import Hours
from sepsi.clinical.record.measurements import HOUR, hour_of
from sepsi.clinical.status import STATUSES, vital_signs_age
from sepsi.monitor.record.roster import Roster
from sepsi.monitor.windows import Plan, Windows, in_batches, plan_for
from sepsi.risk.scored_hours import Legend, ScoredHours
from sepsi.risk.scorer import Scorer, Scores
from sepsi.runtime.parallel import beside
from sepsi.store.alerting.alerts import alert_sample, lock_feed, trigger_sample
from sepsi.store.alerting.bundles import start_clocks
from sepsi.store.database import Connection, Unreachable
from sepsi.store.metrics import Sample
from sepsi.store.record.measurements import save_carried
from sepsi.store.record.roster import mark_failed, save_touches
from sepsi.store.scores import Progress, save_legend, save_progress, save_scores
from sepsi.views.scores import StayState

log = structlog.get_logger(__name__)


@dataclass(frozen=True)
class _Scored:
    scores: Scores
    assessment: Assessment
    table: ScoredHours
    progress: list[Progress]
    waiting: list[int]  # stays whose hour has a value that is still to come


@dataclass
class Scoring:
    connection: Connection
    roster: Roster
    scorer: Scorer
    now: int
    hours_scored: int = 0
    failed: set[int] = field(default_factory=set)
    alerts_raised: int = 0
    only: set[str] | None = None  # the patients to score, if others must be left to a cycle

    def __post_init__(self) -> None:
        self._lead = Legend.of(self.scorer.definitions.values()).leads.get("adults")
        self.policy = _policy_of(self.scorer)
        self.legend_key = save_legend(self.connection, self.scorer, self.policy.version)
        # An alert's grounds can be judged again only by the triggers and model that gave them.
        leads = [each for each in self.scorer.definitions.values() if each.leads]
        self._in_force = " ".join(
            [self.policy.version, *(f"{each.version}:{each.threshold}" for each in leads)]
        )

    def run(self, synced: set[str]) -> None:
        """A stay whose pull failed gets no new hours: carried values would pass for fresh ones."""
        present = hour_of(self.now)
        plans = [
            plan
            for monitored in self.roster.live
            if monitored.pk not in self.failed
            and (self.only is None or monitored.stay.patient in self.only)
            and (
                monitored.stay.patient in synced
                or (monitored.rescore_from and monitored.scored_hour)
            )
            and (plan := plan_for(monitored, present, self.legend_key))
        ]
        for windows, scored in beside(self._score, map(self._load, in_batches(plans))):
            self._finish(windows.plans, scored.result)

    def alert_samples(self) -> Iterator[Sample]:
        """The counters of the alerts that can be raised."""
        source = self.roster.source
        for each in self.scorer.definitions.values():
            for priority in (HIGH, REVIEW) if each.leads else (INFO,):
                yield alert_sample(source, each.name, priority, "raised")
            if each.leads:
                yield alert_sample(source, each.name, HIGH, "worsened")
        for trigger, priority in product(self.policy.labels, (HIGH, REVIEW)):
            yield trigger_sample(source, trigger, priority, "raised")
        for trigger in self.policy.labels:
            yield trigger_sample(source, trigger, HIGH, "worsened")

    def _load(self, plans: list[Plan]) -> Windows:
        return Windows.load(self.connection, self.roster.source, plans, self.roster.by_patient)

    def _finish(self, plans: list[Plan], scored: Callable[[], _Scored]) -> None:
        """A batch that fails is halved until only the stays to blame are left out."""
        try:
            self._store(plans, scored())
        except Unreachable:
            raise
        except Exception:
            if len(plans) == 1:
                log.exception("stay_not_scored", source=self.roster.source)
                self.failed.add(plans[0].monitored.pk)
                mark_failed(self.connection, plans[0].monitored)
                return
            for half in (plans[: len(plans) // 2], plans[len(plans) // 2 :]):
                self._finish(half, partial(self._score, self._load(half)))

    def _score(self, windows: Windows) -> _Scored:
        timeline, dormant, waiting = windows.timeline(self.now)
        since = np.minimum([plan.score_from for plan in windows.plans], timeline.last_hour)
        scores = self.scorer.score(Hours.since(timeline, since))
        progress = self._progress(windows.plans, scores, dormant)
        return _Scored(
            scores, self.policy.assess(scores), ScoredHours.of(scores), progress, waiting
        )

    def _store(self, plans: list[Plan], scored: _Scored) -> None:
        db, scores, progress = self.connection, scored.scores, scored.progress
        monitored_stays = [plan.monitored for plan in plans]
        stays = np.array([monitored.pk for monitored in monitored_stays])[scores.hours.stay]
        ended = [each.state if each.state != "active" else None for each in progress]
        # Once a day, a window's oldest day is folded into the values carried into it.
        rolled = {
            index: each.pk
            for index, (plan, each) in enumerate(zip(plans, progress, strict=True))
            if each.window_day not in (None, plan.window_day)
        }
        evidence = partial(evidence_for, self.scorer, scores.hours, scored.table)
        with db.transaction():
            save_scores(db, self.legend_key, stays, scored.table)
            if rolled:
                day = np.array([each.window_day or 0 for each in progress])
                save_carried(db, rolled, day, *scores.hours.timeline.carried(day * 24))
            save_progress(db, self.legend_key, progress)
            lock_feed(db)
            raised = update_patient_alerts(
                db,
                self.scorer,
                scores,
                scored.assessment,
                evidence,
                self._in_force,
                monitored_stays,
                self.now,
            )
            start_clocks(db, stays[_infected_now(scored.assessment)].tolist(), self.now)
            raised += update_score_alerts(db, scores, evidence, monitored_stays, ended, self.now)
        self.alerts_raised += raised
        self.hours_scored += len(scored.table)
        for monitored, each in zip(monitored_stays, progress, strict=True):
            monitored.state, monitored.scored_hour = each.state, each.scored_hour
            monitored.window_day, monitored.layout = each.window_day, self.legend_key
            monitored.rescore_from, monitored.corrected, monitored.failed = None, False, False
        if waiting := [monitored_stays[index] for index in scored.waiting]:
            for monitored in waiting:
                monitored.touch(hour_of(self.now))
            save_touches(db, waiting)

    def _progress(self, plans: list[Plan], scores: Scores, dormant: list[bool]) -> list[Progress]:
        hours = scores.hours
        latest = np.flatnonzero(np.diff(hours.stay, append=-1))
        age = vital_signs_age(hours)[latest]
        lead = scores.results[self._lead].value[latest] if self._lead else age * np.nan
        return [
            Progress(
                plan.monitored.pk,
                _state(plan, faded),
                hour_of(plan.monitored.stay.start),
                hour,
                STATUSES[status],
                risk,
                None if vital is None else int(vital),
                plan.next_window_day(hour),
            )
            for plan, faded, hour, status, risk, vital in zip(
                plans,
                dormant,
                hours.hour[latest].tolist(),
                scores.status[latest].tolist(),
                _optional(lead),
                _optional(np.round((hours.hour[latest] - age) * HOUR)),
                strict=True,
            )
        ]


@lru_cache(maxsize=1)
def _policy_of(scorer: Scorer) -> Policy:
    return Policy(scorer.site)


def _infected_now(assessment: Assessment) -> Ints:
    """The stays' latest rows, of those with a sign of infection in that hour."""
    assert assessment.signs  # a policy's assessment has them
    signs = assessment.signs()
    latest = np.flatnonzero(np.diff(signs.moments.hours.stay, append=-1))
    return np.intersect1d(latest, signs.moments.row[signs.infection])


def _state(plan: Plan, dormant: bool) -> StayState:
    if plan.monitored.stay.end is not None:
        return "discharged"
    return "dormant" if dormant else "active"


def _optional(values: Floats) -> list[float | None]:
    return [None if value != value else value for value in values.tolist()]
