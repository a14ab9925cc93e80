"""What the monitor asks of a feed that is pushed to us, whatever its format.

Each message is stored before it is acknowledged. The replica that leads the source then reads the
stored messages in order, so they are to a feed what the server is to a source that is pulled.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from socket import socket
from typing import NamedTuple, Protocol

from sepsi.clinical.record.facts import Person, Records
from sepsi.settings import Settings
from sepsi.sources.batch import Batch
from sepsi.sources.registry import source_modules
from sepsi.sources.source import Apply, Census, CensusQuery, Pulled, Request, Session

Stored = tuple[int, bytes]  # a message's number in order of arrival, and its bytes


class Received(NamedTuple):
    """A message as it is stored."""

    digest: bytes  # the same for a resend
    body: bytes
    subjects: Sequence[int] = ()  # keys of the patients and visits that it is about
    threads: Sequence[int] = ()  # keys that it shares with a message that would revise it
    refusal: str | None = None  # why it cannot be understood


class Journal(Protocol):
    """The messages that have been read before, in order."""

    def describing(self, subjects: Collection[int]) -> list[Stored]:
        """Those that `Read.describing` named."""

    def in_threads(self, subjects: Collection[int], threads: Collection[int]) -> list[Stored]: ...

    def about(self, subjects: Collection[int]) -> list[Stored]: ...


class Read(NamedTuple):
    batch: Batch
    patients: set[str]
    describing: list[int]  # the messages that say who is who and where, as opposed to results


class FeedReader(Protocol):
    """It may remember what it has read. After any failure, a new one takes its place."""

    def read(self, messages: Sequence[Stored]) -> Read:
        """Raises `MessageError` if one cannot be understood."""

    def history(self, people: Sequence[Person]) -> Batch:
        """All that was ever sent about them."""


class Feed(Protocol):
    """A folder under `sources` has some if its `live.py` defines `feeds(settings)`."""

    format: str
    host: str
    port: int
    shared: bool  # its source also has a server, so its ids begin with `PUSHED`
    complete: bool  # it carries all that the server has, by the hospital's word
    quiet_after: float  # seconds without a message, after which it has failed

    def check(self) -> None:
        """Raises `ConfigurationError` for what would stop it from listening."""

    def serve(self, listener: socket, keep: Callable[[Sequence[Received]], None]) -> None:
        """For ever. `keep` returns once the messages are committed, and otherwise raises."""

    def receive(self, body: bytes) -> Received: ...

    def reader(self, journal: Journal) -> FeedReader: ...

    def subjects(self, person: Person) -> list[int]: ...


def configured_feeds(settings: Settings) -> dict[str, Feed]:
    """By the name of their source."""
    return {
        name: feed
        for module in source_modules("live")
        if hasattr(module, "feeds")
        for name, feed in module.feeds(settings).items()
    }


class NoServer:
    """The source of a feed alone, and its sessions. There is nothing to ask, so every patient is
    up to date, and the cycle is left to advance the hours."""

    format, address, reread_window = "feed", "", 0
    takes_pushed_census = pulls_by_patient = False
    incidental: Collection[str] = ()
    unavailable: Collection[str] = ()

    def __init__(self, now: Callable[[], float]) -> None:
        self._clock, self.now = now, int(now())
        self.problems: list[str] = []
        self.offered: set[str] = set()

    def open(self, offered: Collection[str]) -> Session:
        return NoServer(self._clock)

    def census(self, query: CensusQuery) -> Census:
        return Census(Batch(), True, set(), set())

    def changes(self, pulled_at: Mapping[str, int], apply: Apply) -> None:
        apply(Pulled(Batch(), [], set(pulled_at), set(pulled_at)))

    def history(self, since: Mapping[str, int], known: Records, apply: Apply) -> None:
        """It moves no cursor: that is for whoever reads the stored messages."""
        apply(Pulled(Batch(), [], set(since), set()))

    def people(self, names: Collection[str]) -> dict[str, Person | None]:
        return {}

    def verify(self, ids: Mapping[str, Collection[str]], apply: Apply) -> None:
        pass

    def take_requests(self) -> list[Request]:
        return []

    def check(self) -> None:
        pass

    def close(self) -> None:
        pass
