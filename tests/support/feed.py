"""A deployment that takes a feed, alone or beside its FHIR server. Messages skip the socket."""

from contextlib import closing

from sepsi.monitor.cycle import Cycle
from sepsi.monitor.feed.inbox import Inbox
from sepsi.monitor.model_registry import ModelRegistry
from sepsi.site import load_site
from sepsi.sources.feed import configured_feeds
from sepsi.sources.source import configured_sources
from tests.support.deployment import HOUR, START, Deployment


class FeedDeployment(Deployment):
    def __init__(self, address, *, with_fhir=False, hl7=None, **options):
        groups = {"hl7": {"port": 2575, **(hl7 or {})}} | ({} if with_fhir else {"fhir": {}})
        super().__init__(address, source_groups=groups, **options)
        [(self.source, self.feed)] = configured_feeds(self.settings).items()
        if not with_fhir:
            source = configured_sources(self.settings)[self.source]
            registry = ModelRegistry(load_site(self.settings.site))
            self.cycles[self.source] = Cycle(self.settings, self.source, source, registry)
        self._inbox = self._stack.enter_context(
            closing(Inbox(address, self.source, self.clock.now))
        )

    def send(self, *messages, hour=None, read=True):
        if hour is not None:
            self.set_time(START + hour * HOUR)
        bodies = [each if isinstance(each, bytes) else each.encode() for each in messages]
        self._inbox.keep(list(map(self.feed.receive, bodies)))
        if read:
            self.cycles[self.source].receive(self.db)

    def cycle(self, hour=None, **options):
        return super().cycle(hour, source=self.source, **options)

    def stays(self):
        query = "SELECT id, state, ward, bed FROM stays WHERE state != 'cancelled' ORDER BY id"
        return self.db.execute(query).fetchall()

    def urgent(self):
        """The changes to high alerts."""
        events = self.get("/v1/alerts", limit=2000, priority="high")["items"]
        return [event["change"] for event in events]
