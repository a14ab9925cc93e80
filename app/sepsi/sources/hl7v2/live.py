"""An HL7 v2 feed as a live source, alone or beside a FHIR server."""

import asyncio
from collections.abc import Callable, Sequence
from functools import cached_property
from socket import socket

import structlog
from xxhash import xxh3_128_digest

from sepsi.clinical.record.facts import Person
from sepsi.clinical.record.links import PUSHED
from sepsi.errors import ConfigurationError, MessageError
from sepsi.settings import DEFAULT_SOURCE, Settings
from sepsi.site import Site, load_site
from sepsi.sources.feed import Feed, FeedReader, Journal, NoServer, Received
from sepsi.sources.hl7v2.content import content_of
from sepsi.sources.hl7v2.journal import JournalReader, subjects_of, subjects_of_person, threads_of
from sepsi.sources.hl7v2.listening import Listening
from sepsi.sources.hl7v2.message import Message
from sepsi.sources.hl7v2.mllp import Judged, MllpServer
from sepsi.sources.hl7v2.results import Meanings
from sepsi.sources.source import Source

log = structlog.get_logger(__name__)

VARIABLES = {"hl7": Listening}

_OWN_SOURCE = "hl7"


def feeds(settings: Settings) -> dict[str, Feed]:
    if not (listening := settings.of_group(Listening, "hl7")):
        return {}
    site = load_site(settings.site)
    servers = {*site.sources, *[DEFAULT_SOURCE] * bool(settings.source_groups.get("fhir"))}
    if not listening.source and servers - {DEFAULT_SOURCE}:
        raise ConfigurationError(
            "Set SEPSI_HL7_SOURCE to the source whose patients the feed tells of "
            f"({', '.join(sorted(servers))}), or to a new name if they are another hospital's."
        )
    name = listening.source or (DEFAULT_SOURCE if servers else _OWN_SOURCE)
    return {name: Hl7Feed(listening, site, name in servers, settings.clock.now)}


def configured(settings: Settings) -> dict[str, Source]:
    alone = (name for name, feed in feeds(settings).items() if not feed.shared)
    return {name: NoServer(settings.clock.now) for name in alone}


class Hl7Feed:
    format = "hl7"

    def __init__(
        self, listening: Listening, site: Site, shared: bool, now: Callable[[], float]
    ) -> None:
        self._listening, self._site, self._now = listening, site, now
        self._zone = site.source_zone(on_local=lambda: None)  # the refusal says what to do
        self.host, self.port, self.shared = listening.host, listening.port, shared
        self.complete, self.quiet_after = listening.complete, 60 * listening.quiet_minutes

    def check(self) -> None:
        self._listening.tls()

    def serve(self, listener: socket, keep: Callable[[Sequence[Received]], None]) -> None:
        asyncio.run(MllpServer(self._listening, self._judge, keep, self._now).run(listener))

    def receive(self, body: bytes) -> Received:
        return self._judge(body)[0]

    def _judge(self, body: bytes) -> Judged:
        try:
            message = Message(body)
            parts = content_of(message, self._zone).parts
            return Received(message.digest, body, [*subjects_of(parts)], [*threads_of(parts)]), None
        except MessageError as refusal:
            error = refusal
        except Exception as fault:  # ours, and it must not hold up the messages behind this one
            log.exception("message_crashed")
            error = MessageError(f"Internal error ({type(fault).__name__}).", "207")
        return Received(xxh3_128_digest(body), body, refusal=str(error)), error

    @cached_property
    def _meanings(self) -> Meanings:
        return Meanings(self._site)

    def reader(self, journal: Journal) -> FeedReader:
        prefix = PUSHED if self.shared else ""
        return JournalReader(journal, self._site, self._meanings, self._zone, prefix)

    def subjects(self, person: Person) -> list[int]:
        return list(subjects_of_person(person))
