"""Whether data are arriving. Judged when asked, so that a dead monitor cannot look healthy."""

from collections.abc import Iterable

from sepsi.clinical.record.measurements import HOUR
from sepsi.runtime.clock import to_iso
from sepsi.settings import Settings
from sepsi.store.database import Connection
from sepsi.store.record.sources import SourceState, load_sources
from sepsi.views.health import Feed, FeedState, SourceHealth

SILENT_AFTER = 4 * HOUR  # beyond one interval, without a new measurement from any patient
_GRACE = 10 * 60
_WORST_FIRST: tuple[FeedState, ...] = ("down", "degraded", "silent", "starting", "ok")


def overdue_before(settings: Settings) -> float:
    """Whatever was last pulled before this time has missed a cycle."""
    return settings.clock.now() - 2 * 60 * settings.interval_minutes - _GRACE


def source_states(connection: Connection, configured: Iterable[str]) -> list[SourceState]:
    """A replica with no sources of its own reports those that others pull."""
    stored = load_sources(connection)
    return [stored.get(name, SourceState(name)) for name in sorted(configured) or sorted(stored)]


def feed_health(settings: Settings, states: list[SourceState], unwritable: str | None) -> Feed:
    """`unwritable` says why the database takes no writes, in which case its states are old."""
    found = [_health(settings, state, unwritable) for state in states]
    worst = min((_WORST_FIRST.index(each["state"]) for each in found), default=0)
    return {"state": _WORST_FIRST[worst], "sources": found}


def _health(settings: Settings, source: SourceState, unwritable: str | None) -> SourceHealth:
    state: FeedState = "ok"
    problem = source.problem
    silent_before = settings.clock.now() - 60 * settings.interval_minutes - SILENT_AFTER
    if unwritable:
        state, problem = "down", unwritable
    elif source.attempted_at is None:
        state, problem = "starting", "The first cycle has not finished."
    elif source.attempted_at < overdue_before(settings):
        state, problem = "down", "Cycles have stopped running."
    elif source.outcome != "ok":
        state = "down" if source.outcome == "failed" else "degraded"
    elif source.quiet_at and source.quiet_at < settings.clock.now():
        # Only a server is asked for anything, and it keeps the scores going.
        state = "degraded" if source.offered else "down"
        problem = "The feed has gone quiet, or all its messages are refused."
    elif not source.active_stays:
        teller = "feed has told of" if source.quiet_at and not source.offered else "server lists"
        state, problem = "silent", f"The {teller} no active stay."
    elif (source.newest_data or 0) < silent_before:
        state, problem = "silent", "Pulls succeed, but bring no recent measurement."
    return {
        "name": source.name,
        "state": state,
        "last_success": None if source.succeeded_at is None else to_iso(source.succeeded_at),
        "newest_data": None if source.newest_data is None else to_iso(source.newest_data),
        "problem": problem,
        "unavailable": sorted({*source.unavailable, *source.treatment.unread}),
    }
