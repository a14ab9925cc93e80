"""One cycle for one source: census, pull, store, score, alert, purge."""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import structlog

from sepsi.alerts.bundle_tracking import Tracker
from sepsi.clinical.record.links import pulled_part
from sepsi.clinical.record.measurements import DAY, HOUR
from sepsi.clinical.status import DORMANT_AFTER
from sepsi.errors import SepsiError
from sepsi.monitor.counters import Counters
from sepsi.monitor.discharge.labelling import label_discharged
from sepsi.monitor.discharge.summarising import summarise_discharged
from sepsi.monitor.feed.receiving import Receiver
from sepsi.monitor.gauges import population_gauges
from sepsi.monitor.model_registry import ModelRegistry
from sepsi.monitor.polling.pull import Pull
from sepsi.monitor.polling.server_identity import check_address, check_patients
from sepsi.monitor.polling.site_change import adopt_site
from sepsi.monitor.polling.skipping import CompleteFeed, lately_read_since_discharge
from sepsi.monitor.polling.treatment import Treatment
from sepsi.monitor.record.held_roster import HeldRoster
from sepsi.monitor.record.ingest import Ingest
from sepsi.monitor.record.roster import Roster
from sepsi.monitor.scoring import Scoring
from sepsi.runtime.memory import rare_garbage_collection
from sepsi.runtime.words import counted
from sepsi.settings import Settings
from sepsi.site import load_site
from sepsi.sources.feed import configured_feeds
from sepsi.sources.source import CensusQuery, Source, configured_sources
from sepsi.store import metrics
from sepsi.store.alerting.bundles import alerts_to_track
from sepsi.store.database import Connection, Unreachable
from sepsi.store.history.retention import purge_expired
from sepsi.store.record import sources
from sepsi.store.record.servers import is_own_server
from sepsi.store.record.sources import SourceState
from sepsi.store.scores import present_hours

log = structlog.get_logger(__name__)

PullFor = Callable[[set[str]], set[str]]
Pause = Callable[[PullFor], None]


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
        self, settings: Settings, name: str, source: Source, registry: ModelRegistry
    ) -> None:
        self.settings, self.name, self.source = settings, name, source
        self._site, self._registry = load_site(settings.site), registry
        self._counters = Counters(name)
        self._configured = {name, *configured_sources(settings)}
        feed = configured_feeds(settings).get(name)
        self._held = HeldRoster(name)
        self._receiver = feed and Receiver(
            name, feed, self._site, registry, settings.clock, self._held
        )
        spares_server = feed and feed.complete and source.pulls_by_patient
        self._complete_feed = CompleteFeed() if spares_server else None

    def close(self) -> None:
        self.source.close()

    def run(self, connection: Connection, full: bool = True, pause: Pause | None = None) -> Report:
        """A cycle that is not full only follows changes, as after a notification.

        `pause` is called every few patients, with a function that does as `run_for` does.
        """
        with sources.only_cycle(connection, self.name), rare_garbage_collection():
            started, self._report = time.perf_counter(), Report()
            now = int(self.settings.clock.now())
            self._state = sources.load_source(connection, self.name)
            with self._held.in_use(connection):
                try:
                    if self._receiver and self._receiver.run(connection):
                        now = int(self.settings.clock.now())
                        self._state = sources.load_source(connection, self.name)
                    self._pull_and_score(connection, now, full, pause)
                except Unreachable:
                    raise
                except Exception as error:
                    self._held.drop()
                    self._report.problem = self._problem(error)
                self._report.seconds = round(time.perf_counter() - started, 3)
                self._finish(connection, now)
            if full:
                with connection.transaction():
                    purge_expired(connection, self.name, self._configured, self.settings, now)
            write = log.info if self._report.outcome == "ok" else log.error
            write("cycle", source=self.name, **vars(self._report))
            return self._report

    def _problem(self, error: Exception) -> str:
        if isinstance(error, SepsiError):
            return str(error)
        log.exception("cycle_crashed", source=self.name)
        return f"Internal error ({type(error).__name__}); see the log."

    def receive(self, connection: Connection) -> None:
        """Apply what the source's feed has sent, if it has one."""
        if self._receiver and self._receiver.is_due(connection):
            with sources.only_cycle(connection, self.name), self._held.in_use(connection):
                self._receiver.run(connection)

    def _receive_meanwhile(self, scoring: Scoring) -> None:
        if self._receiver and self._receiver.run(scoring.connection, scoring.roster):
            scoring.now = int(self.settings.clock.now())  # or it would score those values as future

    def run_for(self, connection: Connection, patients: set[str]) -> set[str]:
        """Pull and score only these patients, if monitored. Returns the inpatients that were read.

        It says nothing of the others, so it leaves the source's health as it is.
        """
        with sources.only_cycle(connection, self.name), self._held.in_use(connection):
            self._report, now = Report(), int(self.settings.clock.now())
            state = sources.load_source(connection, self.name)
            roster = self._held.current(connection, state, now)
            if not is_own_server(connection, self.name, self.source.address):
                return set()
            return self._pull_some(connection, roster, state, now, patients)

    def _pull_in_a_pause(self, scoring: Scoring, patients: set[str]) -> set[str]:
        """On the roster of the cycle that `scoring` belongs to."""
        scoring.now = now = int(self.settings.clock.now())  # or it would score the values as future
        state = sources.load_source(scoring.connection, self.name)
        return self._pull_some(scoring.connection, scoring.roster, state, now, patients, True)

    def _pull_some(
        self,
        connection: Connection,
        roster: Roster,
        state: SourceState,
        now: int,
        patients: set[str],
        in_a_pause: bool = False,
    ) -> set[str]:
        stays = [each.stay for name in patients for each in roster.by_patient.get(name, ())]
        if not stays:
            return set()
        try:
            pull, scoring = self._begin(connection, roster, state.offered, now)
        except SepsiError:
            return set()
        names = {name for stay in stays for name in stay.patients}
        if in_a_pause:
            scoring.only = names  # the others' orders, which may quieten an alert, are not yet read
            pull.meanwhile = lambda: None  # the cycle itself sees to its feed
        treatment = Treatment(pull, state.treatment, full=False, only=names)
        pull.changes(names)
        treatment.read(before_alerts=True)
        scoring.run(pull.synced)
        state = self._follow_treatment(treatment, scoring, state)
        synced = pull.mark_synced()
        self._count_work(pull.ingest, scoring)
        self._save(connection, state.with_data_at(pull.ingest.newest_data))
        # New values for someone discharged may belong to a stay that is not yet listed.
        return {name for w in synced if w.stay.end is None for name in w.stay.patients}

    def _followed_by_feed(
        self, connection: Connection, roster: Roster, state: SourceState, now: int
    ) -> set[str]:
        if not self._complete_feed or now >= (state.quiet_at or 0):
            return set()
        return self._complete_feed.followed(connection, roster, now)

    def _begin(
        self, connection: Connection, roster: Roster, offered: Collection[str], now: int
    ) -> tuple[Pull, Scoring]:
        scoring = Scoring(connection, roster, self._registry.scorer(connection), now)
        ingest = Ingest(connection, roster, self._site, now, self.source.reread_window)
        pull = Pull(self.source.open(offered), ingest, self.settings.reread_hours * HOUR)
        pull.meanwhile = partial(self._receive_meanwhile, scoring)
        return pull, scoring

    def _pull_and_score(
        self, connection: Connection, now: int, full: bool, pause: Pause | None
    ) -> None:
        source, report, state = self.name, self._report, self._state
        if full:  # whatever has gone wrong in memory lasts no longer than this
            self._held.drop()
        roster = self._held.current(connection, state, now)
        if self._receiver and full:
            self._receiver.mark_needed(connection, roster, now)
        elif not self._receiver and state.quiet_at:
            sources.set_quiet_at(connection, source, None)
        # A refusal that has lasted this long is taken as the hospital's decision.
        offered = () if now - (state.succeeded_at or now) > DAY else state.offered
        check_address(connection, source, self.source.address)
        pull, scoring = self._begin(connection, roster, offered, now)
        session, scorer = pull.session, scoring.scorer
        check_patients(connection, roster, session, self.source.address)
        self._state = state = adopt_site(connection, roster, state, self._site)

        pull.by_feed = self._followed_by_feed(connection, roster, state, now)
        query = self._census_query(connection, roster, now, full, pull.by_feed)
        pull.pause = pause and partial(pause, partial(self._pull_in_a_pause, scoring))
        census = session.census(replace(query, pause=pull.pause))
        pull.ingest.apply(census.batch)
        if census.complete:
            self._state = state = state._replace(census_at=session.now, listed_at=now)
            sources.save_source(connection, state)

        pull.unfinished |= census.unfinished
        treatment = Treatment(pull, state.treatment, full)
        can_wait = self._discharged(roster, now)
        pull.changes([name for name in roster.by_patient if name not in can_wait])
        treatment.read(before_alerts=True)
        scoring.run(pull.synced)
        refused = {*state.unavailable, *session.unavailable}
        if (refused & session.offered) - {*state.offered, *self.source.incidental}:
            pull.start_over()
            scoring.run(pull.synced)
        if full:  # after the alerts, which should not wait for it
            pull.reread(query.due)
            pull.check_alerts(just_read=query.due)
            scoring.run(pull.synced)
        state = self._follow_treatment(treatment, scoring, state)
        if census.complete:  # the results have shown how far the source's clock had come
            state = state._replace(census_at=session.now)
        synced = pull.mark_synced()
        if census.without_history:
            roster.forget_cursors(connection, census.without_history)
        if full:
            present = present_hours(connection, source, scoring.legend_key)
            with connection.transaction():
                gauges = population_gauges(source, scorer, present)
                metrics.replace_gauges(connection, source, gauges)
            label_discharged(connection, roster, self._site, synced, treatment.state)
            summarise_discharged(connection, source, scorer)

        problems = session.problems
        if scoring.failed:
            failed = counted(len(scoring.failed), "stay")
            problems.append(f"{failed} could not be scored; see the log.")
        report.problem = next(iter(problems), None)
        report.outcome = "ok" if not problems else "incomplete" if synced else "failed"
        report.active_stays = roster.count_active()
        report.values_taken, report.hours_scored = pull.ingest.taken, scoring.hours_scored
        self._count_work(pull.ingest, scoring)
        self._state = state.with_data_at(pull.ingest.newest_data)._replace(
            unavailable=sorted(refused.union(session.unavailable) - session.offered),
            offered=sorted(session.offered | set(state.offered).difference(session.unavailable)),
            active_stays=report.active_stays,
        )

    def _follow_treatment(
        self, treatment: Treatment, scoring: Scoring, state: SourceState
    ) -> SourceState:
        """After the alerts. What it reads may be a sign of infection, or end in comfort care."""
        pull, db = treatment.pull, scoring.connection
        treatment.read()
        if treatment.full:
            treatment.verify()
        scoring.run(pull.synced)
        self._state = state = state.with_treatment(treatment.state)
        sources.save_source(db, state)
        try:
            tracked = alerts_to_track(db, self.name, treatment.only)
            tracker = Tracker(self._site, scoring.policy)
            kept = scoring.roster.charts
            tracker.update(db, tracked, scoring.now, pull.complete, kept, pull.ingest.now)
        except Unreachable:
            raise
        except Exception:
            log.exception("bundles_not_tracked", source=self.name)
            pull.session.problems.append("Care bundles could not be updated; see the log.")
        return state

    def _discharged(self, roster: Roster, now: int) -> set[str]:
        return lately_read_since_discharge(roster, now) if self.source.pulls_by_patient else set()

    def _census_query(
        self, connection: Connection, roster: Roster, now: int, full: bool, by_feed: set[str]
    ) -> CensusQuery:
        known, feed = pulled_part(roster.records), self._complete_feed
        due = {name for name, each in roster.cursors.items() if full and each.reread_at <= now}
        unmoved = feed.unmoved(roster, by_feed, now) if feed else set()
        return CensusQuery(
            known=known,
            now=now,
            last_census=self._state.census_at,
            listed_at=self._state.listed_at,
            closed_since=roster.closed_since,
            abandoned_before=now - self.settings.retention_days * DAY - DORMANT_AFTER * HOUR,
            pushed=sources.pushed_census(connection, self.name),
            due=due,
            unread=known.people.keys() - roster.cursors.keys(),
            full=full,
            skippable=(unmoved | self._discharged(roster, now)) - due,
        )

    def _finish(self, connection: Connection, now: int) -> None:
        report, settings, state = self._report, self.settings, self._state
        self._counters.add_cycle(report.outcome, report.seconds)
        state = state._replace(
            attempted_at=int(settings.clock.now()),
            succeeded_at=now if report.outcome == "ok" else state.succeeded_at,
            outcome=report.outcome,
            problem=report.problem,
        )
        self._save(connection, state)

    def _save(self, connection: Connection, state: SourceState) -> None:
        requests = self.source.take_requests()
        self._report.requests += len(requests)
        self._counters.add_requests(self.source.format, requests)
        with connection.transaction():
            sources.save_source(connection, state)
            self._counters.save(connection)

    def _count_work(self, ingest: Ingest, scoring: Scoring) -> None:
        self._counters.add_work(ingest, scoring)
        self._counters.start_at_zero(scoring.alert_samples())
        self._report.alerts_raised = scoring.alerts_raised
