"""One cycle for one source: census, pull, store, score, alert, purge."""

import gc
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import structlog

from sepsi.clinical.record.measurements import DAY
from sepsi.errors import SepsiError
from sepsi.monitor.gauges import population_gauges
from sepsi.monitor.model_registry import ModelRegistry
from sepsi.monitor.pull import Pull
from sepsi.monitor.roster import Roster
from sepsi.monitor.scoring import Scoring
from sepsi.settings import Settings
from sepsi.site import load_site
from sepsi.sources.fhir.http.client import FhirClient
from sepsi.sources.fhir.http.connection import Connection as FhirConnection
from sepsi.sources.fhir.http.transport import Limits
from sepsi.sources.fhir.pull.census import Census
from sepsi.sources.fhir.pull.fetcher import Fetcher
from sepsi.store import metrics, sources
from sepsi.store.database import Connection, Unreachable
from sepsi.store.metrics import Sample
from sepsi.store.retention import purge, purge_removed_sources
from sepsi.store.roster import forget_cursors, load_cursors
from sepsi.store.scores import present_hours
from sepsi.store.sources import SourceState

log = structlog.get_logger(__name__)

WATCHED_AFTER_DISCHARGE = DAY  # results still arrive, and discharges get undone
DURATION_BUCKETS = (0.5, 1, 2, 5, 10, 30, 60, 120, 300, 900, 1800)


@dataclass
class Report:
    outcome: Literal["ok", "incomplete", "failed"] = "failed"
    problem: str | None = None
    active_stays: int = 0
    values_taken: int = 0
    hours_scored: int = 0
    alerts_raised: int = 0
    requests: int = 0
    seconds: float = 0.0


class Cycle:
    """Runs cycles for a source. Every step commits by itself and can be repeated, so a cycle that
    is cut short at any point is finished by the next."""

    def __init__(
        self,
        settings: Settings,
        source: str,
        fhir: FhirConnection,
        registry: ModelRegistry,
        limits: Limits | None = None,
    ) -> None:
        self.settings, self.source = settings, source
        self._site, self._registry = load_site(settings.site), registry
        self._counts: defaultdict[Sample, float] = defaultdict(float)
        self._configured = {source, *settings.connections()}
        self._counting = threading.Lock()
        self._client = FhirClient(fhir, self._count_request, limits)
        profile = fhir.behaviour
        self.pulls_by_patient = profile.per_patient or "Observation" not in profile.last_updated

    def close(self) -> None:
        self._client.close()

    def run(self, connection: Connection, full: bool = True) -> Report:
        """A cycle that is not full only follows changes, as after a notification."""
        with sources.only_cycle(connection, self.source), _rare_garbage_collection():
            started, self._report = time.perf_counter(), Report()
            now = int(self.settings.clock.now())
            self._state = sources.load_sources(connection).get(
                self.source, SourceState(self.source)
            )
            try:
                self._pull_and_score(connection, now, full)
            except Unreachable:
                raise
            except SepsiError as error:
                self._report.problem = str(error)
            except Exception as error:
                log.exception("cycle_crashed", source=self.source)
                self._report.problem = f"Internal error ({type(error).__name__}); see the log."
            self._report.seconds = round(time.perf_counter() - started, 3)
            self._finish(connection, now, full)
            return self._report

    def run_for(self, connection: Connection, patients: set[str]) -> set[str]:
        """Pull and score only these patients, if watched. Returns the inpatients that were read.

        It says nothing of the others, so it leaves the source's health as it is.
        """
        with sources.only_cycle(connection, self.source):
            self._report, now = Report(), int(self.settings.clock.now())
            closed_since = now - WATCHED_AFTER_DISCHARGE
            roster = Roster.load(connection, self.source, closed_since)
            roster.monitored_stays = [
                w for w in roster.live if not patients.isdisjoint(w.stay.patients)
            ]
            if not roster.monitored_stays:
                return set()
            try:
                scoring = Scoring(connection, roster, self._registry.scorer(connection), now)
                server_now = int(self._client.server_time())
            except SepsiError:
                return set()
            state = sources.load_sources(connection)[self.source]
            fetcher = Fetcher(self._client, self._site, set(state.offered))
            cursors = load_cursors(connection, self.source, closed_since)
            every = self.settings.reread_hours * 3600
            pull = Pull(connection, fetcher, self._site, roster, cursors, now, server_now, every)
            pull.changes()
            scoring.run(pull.synced)
            synced = pull.mark_synced()
            self._count_work(pull, scoring)
            newest = max(pull.newest_data, state.newest_data or 0) or None
            with connection.transaction():
                sources.save_source(connection, state._replace(newest_data=newest))
                metrics.add_to_counters(connection, self._counts)
            self._counts.clear()
            # New values for someone discharged may belong to a stay that is not yet listed.
            return {name for w in synced if w.stay.end is None for name in w.stay.patients}

    def _pull_and_score(self, connection: Connection, now: int, full: bool) -> None:
        source, report, state = self.source, self._report, self._state
        scorer = self._registry.scorer(connection)
        server_now = int(self._client.server_time())
        # A refusal that has lasted this long is taken as the hospital's decision.
        offered = set(() if now - (state.succeeded_at or now) > DAY else state.offered)
        fetcher = Fetcher(self._client, self._site, offered)
        # After an outage, the stays that ended during it are still caught up on.
        closed_since = min(now, state.listed_at or now) - WATCHED_AFTER_DISCHARGE
        roster = Roster.load(connection, source, closed_since)
        cursors = load_cursors(connection, source, closed_since)
        due = {name for name, cursor in cursors.items() if full and cursor.reread_at <= now}

        kept_since = now - self.settings.retention_days * DAY
        census = Census(
            fetcher, self._site, roster.records, now, closed_since, state.census_at, kept_since
        )
        unread = roster.records.people.keys() - cursors.keys()
        records, listed = census.take(sources.pushed_census(connection, source), due, unread, full)
        for name in roster.update(
            connection, records, self._site, now, closed_since, state.listed_at
        ):
            cursors.pop(name, None)
        if listed:
            self._state = state = state._replace(census_at=server_now, listed_at=now)
            sources.save_source(connection, state)

        reread_every = self.settings.reread_hours * 3600
        pull = Pull(connection, fetcher, self._site, roster, cursors, now, server_now, reread_every)
        scoring = Scoring(connection, roster, scorer, now)
        pull.look_again |= census.unfinished
        pull.changes()
        scoring.run(pull.synced)
        refused = {*state.unavailable, *fetcher.unavailable}
        if (refused & fetcher.offered) - {*state.offered, "Location"}:
            pull.start_over()
            scoring.run(pull.synced)
        if due:  # after the alerts, which should not wait for it
            pull.reread(due)
            scoring.run(pull.synced)
        synced = pull.mark_synced()
        if census.without_history:
            forget_cursors(connection, source, census.without_history)
        if full:
            present = present_hours(connection, source, scoring.legend_key)
            with connection.transaction():
                gauges = population_gauges(source, scorer, present)
                metrics.replace_gauges(connection, source, gauges)

        problems = fetcher.problems
        if scoring.failed:
            problems.append(f"{len(scoring.failed)} stays could not be scored; see the log.")
        report.problem = next(iter(problems), None)
        report.outcome = "ok" if not problems else "incomplete" if synced else "failed"
        report.active_stays = sum(
            monitored.state == "active" for monitored in roster.monitored_stays
        )
        report.values_taken, report.hours_scored = pull.taken, scoring.hours_scored
        self._count_work(pull, scoring)
        self._state = state._replace(
            newest_data=max(pull.newest_data, state.newest_data or 0) or None,
            unavailable=sorted(refused.union(fetcher.unavailable) - fetcher.offered),
            offered=sorted(fetcher.offered | (set(state.offered) - fetcher.unavailable.keys())),
            active_stays=report.active_stays,
        )

    def _finish(self, connection: Connection, now: int, full: bool) -> None:
        report, settings, state = self._report, self.settings, self._state
        self._count("sepsi_cycles_total", 1, outcome=report.outcome)
        name, labels = "sepsi_cycle_duration_seconds", (("source", self.source),)
        self._counts.update(metrics.observation(name, labels, DURATION_BUCKETS, report.seconds))
        state = state._replace(
            attempted_at=int(settings.clock.now()),
            succeeded_at=now if report.outcome == "ok" else state.succeeded_at,
            outcome=report.outcome,
            problem=report.problem,
        )
        with connection.transaction():
            sources.save_source(connection, state)
            metrics.add_to_counters(connection, self._counts)
        self._counts.clear()
        if full:
            with connection.transaction():
                before = now - settings.retention_days * DAY
                purge(connection, self.source, before, settings.audit_retention_days)
                purge_removed_sources(connection, self._configured, before)
        write = log.info if report.outcome == "ok" else log.error
        write("cycle", source=self.source, **vars(report))

    def _count_work(self, pull: Pull, scoring: Scoring) -> None:
        self._count("sepsi_observations_taken_total", pull.taken)
        for reason, count in pull.rejected.items():
            self._count("sepsi_observations_rejected_total", count, reason=reason)
        self._count("sepsi_hours_scored_total", scoring.hours_scored)
        for each in scoring.scorer.definitions.values():  # so that the first alert is an increase
            self._count(
                "sepsi_alerts_total", 0, score=each.name, priority=each.priority, change="raised"
            )
        self._report.alerts_raised = scoring.alerts_raised

    def _count_request(self, resource: str, outcome: str, seconds: float) -> None:
        with self._counting:
            self._report.requests += 1
            self._count("sepsi_fhir_requests_total", 1, resource=resource)
            self._count("sepsi_fhir_request_seconds_total", seconds, resource=resource)
            if outcome != "ok":
                self._count("sepsi_fhir_errors_total", 1, resource=resource, kind=outcome)

    def _count(self, name: str, amount: float, **labels: str) -> None:
        self._counts[name, (("source", self.source), *labels.items())] += amount


@contextmanager
def _rare_garbage_collection() -> Iterator[None]:
    """A cycle makes millions of short-lived objects, which need no collector."""
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000, *thresholds[1:])
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        gc.collect(1)
