"""A FHIR server as a live source."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import cached_property, lru_cache

from sepsi.clinical.record.facts import Person, Records
from sepsi.clinical.record.measurements import DAY, HOUR
from sepsi.errors import ConfigurationError
from sepsi.settings import Settings
from sepsi.site import Site, load_site
from sepsi.sources.batch import Batch
from sepsi.sources.fhir.http.client import FhirClient
from sepsi.sources.fhir.http.connection import Connection
from sepsi.sources.fhir.http.transport import Limits
from sepsi.sources.fhir.pull.abilities import Abilities
from sepsi.sources.fhir.pull.census import take_census
from sepsi.sources.fhir.pull.fetcher import Fetcher
from sepsi.sources.fhir.pull.position import Position
from sepsi.sources.fhir.pull.reader import PullReader
from sepsi.sources.fhir.pull.results import pull_changes, pull_history, verify_results
from sepsi.sources.fhir.pull.treatment import CULTURES, TreatmentPull
from sepsi.sources.fhir.reading.reader import Reader
from sepsi.sources.fhir.reading.specimens import Sample
from sepsi.sources.source import (
    Apply,
    Census,
    CensusQuery,
    Request,
    Session,
    Source,
    TreatmentQuery,
)

VARIABLES = {"fhir": Connection}

Specimens = Callable[[int], dict[str, Sample]]  # those read in a period, by its number

_DOSES = "MedicationAdministration"
_SPECIMENS_LAST = 12 * HOUR  # so that a result which is read again costs no further request
_REREAD_WINDOW = 72 * HOUR
_LONG_REREAD_WINDOW = 14 * DAY  # without _lastUpdated, nothing else finds a result days late


def connections(settings: Settings) -> dict[str, Connection]:
    """The server in `SEPSI_FHIR_*`, and those in the site file."""
    found = settings.of_source(Connection, "fhir", "sources")
    for name, connection in found.items():
        if connection.behaviour.per_patient and connection.census == "search":
            raise ConfigurationError(
                f"Source {name} is searched one patient at a time, so it needs a census: "
                "set it (SEPSI_FHIR_CENSUS) to Group/ID, List/ID or pushed."
            )
    return found


def configured(settings: Settings) -> dict[str, Source]:
    site = load_site(settings.site)
    return {name: FhirSource(each, site) for name, each in connections(settings).items()}


class FhirSource:
    format = "fhir"
    incidental: Collection[str] = ("Location",)

    def __init__(self, connection: Connection, site: Site, limits: Limits | None = None) -> None:
        self._connection, self._site, self._limits = connection, site, limits
        self._requests: list[Request] = []
        self._specimens: Specimens = lru_cache(maxsize=1)(lambda _period: {})
        self._undated: set[str] = set()
        profile = connection.behaviour
        lists_changes = "Observation" in profile.last_updated
        self.address = connection.url
        self.takes_pushed_census = connection.census == "pushed"
        self.pulls_by_patient = profile.per_patient or not lists_changes
        self.reread_window = _REREAD_WINDOW if lists_changes else _LONG_REREAD_WINDOW

    @cached_property
    def _client(self) -> FhirClient:
        return FhirClient(
            self._connection, lambda *made: self._requests.append(Request(*made)), self._limits
        )

    @cached_property
    def _abilities(self) -> Abilities:
        return Abilities(self._client)

    def check(self) -> None:
        FhirClient(self._connection).close()

    def open(self, offered: Collection[str]) -> Session:
        fetcher = Fetcher(self._client, self._site, offered, self._abilities)
        return _FhirSession(fetcher, self._specimens, self._other_fetcher, self._undated)

    def _other_fetcher(self, seconds: float) -> Fetcher:
        return Fetcher(self._client, self._site, (), self._abilities, seconds)

    def take_requests(self) -> list[Request]:
        made, self._requests = self._requests, []
        return made

    def close(self) -> None:
        self._client.close()


class _FhirSession:
    def __init__(
        self,
        fetcher: Fetcher,
        specimens: Specimens,
        new_fetcher: Callable[[float], Fetcher],
        undated: set[str],
    ) -> None:
        self._fetcher = fetcher
        self._position = Position(
            fetcher.client.server_time(), 60 * fetcher.profile.overlap_minutes
        )
        self._specimens = specimens(int(self._position.date) // _SPECIMENS_LAST)
        self.problems, self.offered = fetcher.problems, fetcher.offered
        self._treatment = TreatmentPull(
            new_fetcher, self._treatment_reader, lambda: self.now, undated
        )

    @property
    def now(self) -> int:
        return self._position.value(by_stamps=bool(self._fetcher.profile.last_updated))

    @property
    def unavailable(self) -> Collection[str]:
        return self._fetcher.unavailable

    def people(self, names: Collection[str]) -> dict[str, Person | None]:
        reader = Reader(self._fetcher.site, self._fetcher.zone)
        gone = self._fetcher.by_id(reader, "Patient", names)
        return {**reader.records.people, **dict.fromkeys(gone)}

    def census(self, query: CensusQuery) -> Census:
        self._position.resume(query.last_census, query.now, query.listed_at)
        last = query.last_census and min(query.last_census, self._position.date)
        return take_census(self._fetcher, self._reader(), replace(query, last_census=last))

    def changes(self, pulled_at: Mapping[str, int], apply: Apply) -> None:
        self._position.resume(max(pulled_at.values(), default=None))
        date = self._position.date  # in case the server's clock was put back
        since = {name: min(last, date) for name, last in pulled_at.items()}
        pull_changes(self._fetcher, self._reader, since, apply)

    def history(self, since: Mapping[str, int], known: Records, apply: Apply) -> None:
        pull_history(self._fetcher, self._reader, since, known, apply)

    def verify(self, ids: Mapping[str, Collection[str]], apply: Apply) -> None:
        verify_results(self._fetcher, self._reader, ids, apply)

    def treatment(self, query: TreatmentQuery, apply: Callable[[Batch], None]) -> None:
        date = self._position.date  # in case the server's clock was put back
        query.read_to.update({kind: min(last, date) for kind, last in query.read_to.items()})
        self._treatment.read(query, apply)

    def verify_events(self, ids: Collection[str], unread: Collection[str]) -> Batch:
        return self._treatment.verify(ids, {*unread, *self.unavailable})

    def readable_care(self, read: Collection[str]) -> set[str]:
        has_doses = _DOSES in self.offered and _DOSES not in self.unavailable
        return {
            *(("doses", "fluids") if has_doses else ()),
            *(("cultures",) if {*read} >= CULTURES else ()),
        }

    def _treatment_reader(self, fetcher: Fetcher) -> PullReader:
        """With no known Specimens, since a culture needs its own as an event."""
        return PullReader(fetcher.site, fetcher.zone, {}, (), self._position.note)

    def _reader(self) -> PullReader:
        fetcher = self._fetcher
        return PullReader(
            fetcher.site,
            fetcher.zone,
            self._specimens,
            fetcher.profile.last_updated,
            self._position.note,
        )
