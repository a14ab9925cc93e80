"""What the routes of one API process share."""

import time

from fastapi import Request

from sepsi.alerts.bundle_tracking import Tracker
from sepsi.alerts.delivery.targets import alert_targets
from sepsi.alerts.policy import Policy
from sepsi.api.auth.oidc import Provider
from sepsi.api.auth.smart import launchers
from sepsi.clinical.record.measurements import HOUR
from sepsi.clinical.status import STALE_AFTER_HOURS
from sepsi.monitor.health import feed_health, source_states
from sepsi.monitor.model_registry import ModelRegistry
from sepsi.settings import Settings
from sepsi.site import load_site
from sepsi.sources.source import configured_sources
from sepsi.store.access.audit import Trail
from sepsi.store.access.sessions import Identity
from sepsi.store.database import Connection
from sepsi.store.pool import Pool
from sepsi.store.postgres.write_probe import WriteProbe
from sepsi.store.record.sources import SourceState
from sepsi.views.health import Feed

_STATES_LAST = 0.25  # seconds; spares a query on every poll


class Service:
    def __init__(self, settings: Settings, address: str) -> None:
        self.settings = settings
        self.site = load_site(settings.site)
        self.policy = Policy(self.site)
        self.tracker = Tracker(self.site, self.policy)
        self.configured = configured_sources(settings)
        self.alert_targets = list(alert_targets(settings))
        self.registry = ModelRegistry(self.site)
        self.provider: Provider | None = None
        if settings.oidc:
            secret = settings.secret("oidc.client_secret")
            self.provider = Provider(settings.oidc, secret, str(settings.public_url))
        self.launchers = launchers(settings, self.configured)
        self.pool, self.writes = Pool(address), WriteProbe(address)
        self.database, self.trail = self.pool.connection, Trail(self.pool)
        self.recent_keys: dict[str, tuple[float, Identity]] = {}  # with when each was looked up
        self._states: tuple[float, list[SourceState]] = (0, [])

    def sources(self, connection: Connection) -> list[SourceState]:
        if time.monotonic() >= self._states[0]:
            states = source_states(connection, self.configured)
            self._states = time.monotonic() + _STATES_LAST, states
        return self._states[1]

    def stale_before(self) -> float:
        """A stay whose last vital sign is no later than this is stale."""
        return self.settings.clock.now() - STALE_AFTER_HOURS * HOUR

    def public_url(self, request: Request) -> str:
        return str(self.settings.public_url or request.base_url).rstrip("/")

    def feed(self, connection: Connection) -> Feed:
        return feed_health(self.settings, self.sources(connection), self.writes.problem)

    async def polled_feed(self) -> Feed:
        """`feed`, for a route on the event loop."""
        until, states = self._states
        if time.monotonic() >= until:
            states = await self.pool.in_thread(self.sources)
        return feed_health(self.settings, states, self.writes.problem)
