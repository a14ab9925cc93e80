"""Runs each source's cycles: at start, on the interval, and pulls of changes in between."""

import threading
import time
from contextlib import closing
from datetime import UTC, datetime

import structlog
from apscheduler.schedulers.background import BackgroundScheduler

from sepsi.alerts.workflow import run_timers
from sepsi.errors import DatabaseError
from sepsi.monitor.cycle import Cycle, PullFor
from sepsi.monitor.model_registry import ModelRegistry
from sepsi.monitor.polling.pull_queue import PullQueue
from sepsi.monitor.polling.treatment import WaitingForCare
from sepsi.settings import Settings
from sepsi.site import load_site
from sepsi.sources.source import configured_sources
from sepsi.store.database import Connection, Unreachable, Unwritable, connect, failure_in_words
from sepsi.store.postgres.periodic import PeriodicJob, log_unreachable
from sepsi.store.postgres.write_probe import try_writing
from sepsi.store.record import sources

log = structlog.get_logger(__name__)

_ELECTION_SECONDS = 2
_RETRY_SECONDS = 120  # after a failed cycle, rather than a whole interval
_UNWRITABLE_SECONDS = 10
_FIRST_CYCLE_SECONDS = 30  # for which escalation waits at the start
_POLL_SECONDS = 0.1
_JUST_PAST_THE_HOUR = datetime(2000, 1, 1, 0, 1, tzinfo=UTC)


class Puller:
    """Stands for election to pull one source and, while it leads, runs the cycles."""

    def __init__(self, cycle: Cycle, address: str, stop: threading.Event) -> None:
        self._cycle, self._address, self._stop = cycle, address, stop
        # A tick that comes during a cycle is remembered, so an overrun loses no run.
        self.due, self.changes_due = threading.Event(), threading.Event()
        self.has_pulled = threading.Event()

    def run(self) -> None:
        while not self._stop.is_set():
            try:
                with connect(self._address) as connection:
                    try_writing(connection)  # or each attempt would query the source for nothing
                    while not sources.try_to_lead(connection, self._cycle.name):
                        if self._stop.wait(_ELECTION_SECONDS):
                            return
                    try:
                        self._lead(connection)
                    except Unwritable as error:
                        self._record_failure(connection, failure_in_words(error))
                        raise
            except (DatabaseError, *Unreachable) as error:
                log_unreachable(error, source=self._cycle.name)
                if isinstance(error, Unwritable):
                    self._stop.wait(_UNWRITABLE_SECONDS)
            except Exception:
                log.exception("puller_crashed", source=self._cycle.name)
            self._stop.wait(_ELECTION_SECONDS)

    def _record_failure(self, connection: Connection, problem: str) -> None:
        """A disk that is too full for a cycle may have room for this, and for the probes."""
        if state := sources.load_sources(connection).get(self._cycle.name):
            sources.save_source(connection, state._replace(outcome="failed", problem=problem))

    def _lead(self, connection: Connection) -> None:
        log.info("leading", source=self._cycle.name)
        self.due.set()
        retry_at, queue = float("inf"), PullQueue(self._cycle.source.pulls_by_patient)
        waiting = WaitingForCare(self._cycle.name, self._cycle.settings.clock)

        next_pause = 0.0

        def pause(pull_for: PullFor) -> None:
            """Such a cycle takes minutes. It goes on for at least as long as each pause took."""
            nonlocal next_pause
            queue.add(sources.pulls_requested(connection, self._cycle.name, 0))
            if (began := time.monotonic()) >= next_pause and (
                patients := queue.patients_due(began)
            ):
                synced, ended = pull_for(patients), time.monotonic()
                queue.pulled_patients(synced, ended)
                next_pause = ended + (ended - began)

        while not self._stop.is_set():
            wait = 0 if self.due.is_set() else _POLL_SECONDS
            queue.add(sources.pulls_requested(connection, self._cycle.name, wait))
            self._cycle.receive(connection)
            if self.changes_due.is_set():
                self.changes_due.clear()
                queue.add([""])
            started = time.monotonic()
            full = self.due.is_set() or time.monotonic() >= retry_at
            if full or queue.everyone_due(started):
                if full:
                    self.due.clear()
                    retry_at = float("inf")
                queue.pulling_everyone()
                report = self._cycle.run(connection, full, pause if queue.names_patients else None)
                if report.outcome == "failed":
                    retry_at = time.monotonic() + _RETRY_SECONDS
                self.has_pulled.set()
                queue.pulled_everyone(started, time.monotonic(), scheduled=full)
            elif patients := waiting.due(connection):  # first: notifications may never stop
                self._cycle.run_for(connection, patients)
            elif patients := queue.patients_due(started):
                synced = self._cycle.run_for(connection, patients)
                queue.pulled_patients(synced, time.monotonic())


def run_monitor(settings: Settings, address: str, stop: threading.Event) -> None:
    """Returns once `stop` is set."""
    site = load_site(settings.site)
    registry = ModelRegistry(site)
    scheduler = BackgroundScheduler(timezone=UTC)

    def every(minutes: float, due: threading.Event) -> None:
        scheduler.add_job(
            due.set,
            "interval",
            seconds=minutes * 60 / (settings.clock.speed or 1),
            start_date=_JUST_PAST_THE_HOUR,
            coalesce=True,
            misfire_grace_time=None,  # however late a tick is, it still counts
        )

    def pull(puller: Puller, cycle: Cycle) -> None:
        with closing(cycle):
            puller.run()

    pullers, patience = [], time.monotonic() + _FIRST_CYCLE_SECONDS
    for name, source in configured_sources(settings).items():
        cycle = Cycle(settings, name, source, registry)
        puller = Puller(cycle, address, stop)
        threading.Thread(
            target=pull, args=[puller, cycle], name=f"pull-{name}", daemon=True
        ).start()
        pullers.append(puller)
        every(settings.interval_minutes, puller.due)
        if settings.changes_minutes and not source.pulls_by_patient:
            every(settings.changes_minutes, puller.changes_due)

    def timers_once_caught_up(connection: Connection) -> None:
        """After a stop, an alert must not escalate for someone who has left meanwhile."""
        if time.monotonic() >= patience or all(each.has_pulled.is_set() for each in pullers):
            run_timers(connection, site, settings.clock.now())

    timers = PeriodicJob(address, timers_once_caught_up, stop)
    threading.Thread(target=timers.run, name="alerts", daemon=True).start()
    scheduler.start()
    stop.wait()
    scheduler.shutdown(wait=False)
