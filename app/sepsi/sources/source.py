"""What the monitor asks of a live source, whatever its format."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

from pydantic import BaseModel

from sepsi.clinical.record.facts import Person, Records
from sepsi.settings import Settings
from sepsi.sources.batch import Batch
from sepsi.sources.registry import source_modules

PATIENTS_PER_PAUSE = 25


@dataclass(frozen=True)
class CensusQuery:
    known: Records  # as stored after the last cycle
    now: int
    last_census: int | None  # by the source's clock
    listed_at: int | None  # the same moment by ours
    closed_since: float  # a stay that ended earlier is no longer monitored
    abandoned_before: float  # a stay without data since then has been purged
    pushed: list[str]  # the list that the hospital sent, for a source that takes one
    due: set[str]  # patients whose facts are to be read again
    unread: set[str]  # patients not yet read to the end, who are treated as new
    full: bool  # otherwise only changes are needed
    skippable: set[str]  # patients not to ask after one by one, if the list agrees with `known`
    pause: Callable[[], None] | None = None  # to call after every few patients' requests


@dataclass(frozen=True)
class Census:
    """Who is in hospital: people, contacts, places and diagnoses."""

    batch: Batch
    complete: bool  # every stay was listed
    unfinished: set[str]  # patients whose details or diagnoses could not be read
    without_history: set[str]  # and those whose earlier contacts could not


@dataclass(frozen=True)
class Pulled:
    """Measurements and events of some patients."""

    batch: Batch
    patients: list[str]  # those who were asked for
    synced: set[str]  # those whose vital signs and results are now up to date
    complete: set[str]  # those of whom nothing is left to read


@dataclass(frozen=True)
class TreatmentQuery:
    since: Mapping[str, int]  # every monitored patient, and the clinical time from which to read
    whole: set[str]  # those to be read from that time
    watched: set[str]  # and those to keep current, where each costs requests of their own
    read_to: dict[str, int]  # by kind of request; the source moves these on
    unread: set[str]  # kinds that it refused or failed; the source keeps this up to date
    full: bool  # the time to try such a kind again
    before_alerts: bool  # only what can quieten an alert, and briefly


class Request(NamedTuple):
    resource: str
    outcome: str  # "ok", or a short fixed word for the failure
    seconds: float


Apply = Callable[[Pulled], None]


class Session(Protocol):
    """One cycle's reading. A failure goes into `problems`, and costs only whom it concerns."""

    problems: list[str]
    offered: set[str]  # kinds of request that the source has answered

    @property
    def now(self) -> int:
        """On the source's clock, no later than the session's start. It rises as data are read."""

    @property
    def unavailable(self) -> Collection[str]:
        """Optional kinds of request that it refused."""

    def people(self, names: Collection[str]) -> dict[str, Person | None]:
        """None for one who does not exist. Asked only of a source that has an `address`."""

    def census(self, query: CensusQuery) -> Census: ...

    def changes(self, pulled_at: Mapping[str, int], apply: Apply) -> None:
        """What changed for each patient since a time on the source's clock."""

    def history(self, since: Mapping[str, int], known: Records, apply: Apply) -> None:
        """All that each patient has from a clinical time on."""

    def verify(self, ids: Mapping[str, Collection[str]], apply: Apply) -> None:
        """Whether these `Batch.result_ids` of each patient still exist, and as what."""


@runtime_checkable
class TreatmentSession(Protocol):
    """A session that has to ask for orders and cultures. A failure is not among its `problems`."""

    def treatment(self, query: TreatmentQuery, apply: Callable[[Batch], None]) -> None: ...

    def verify_events(self, ids: Collection[str], unread: Collection[str]) -> Batch:
        """Whether these events still exist, and as what."""

    def readable_care(self, read: Collection[str]) -> set[str]:
        """Which of doses, fluids and cultures it would show, given the kinds that are `read`."""


class Source(Protocol):
    """A folder under `sources` has some if its `live.py` defines `configured(settings)`, and
    `VARIABLES`: the model of each group of `SEPSI_GROUP_*` variables that it reads."""

    format: str  # names the metrics of its requests
    address: str  # of the server whose ids are stored; empty for a feed that is sent to us
    takes_pushed_census: bool
    pulls_by_patient: bool  # it cannot list everyone's changes cheaply
    reread_window: int  # seconds of each patient's record to read again, to find what was missed
    incidental: Collection[str]  # kinds of request on which no score depends

    def check(self) -> None:
        """Raises `ConfigurationError` for what would stop every session. Sends nothing."""

    def open(self, offered: Collection[str]) -> Session:
        """A refusal of something that was `offered` before is a failure."""

    def take_requests(self) -> list[Request]:
        """Those made since the last call."""

    def close(self) -> None: ...


def configured_sources(settings: Settings) -> dict[str, Source]:
    return {
        name: source
        for module in source_modules("live")
        for name, source in module.configured(settings).items()
    }


def source_variables() -> dict[str, type[BaseModel]]:
    return {
        group: kind
        for module in source_modules("live")
        for group, kind in getattr(module, "VARIABLES", {}).items()
    }
