"""Goes through what a cycle does, for a few patients and with no database."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from sepsi.check.findings import Finding
from sepsi.check.searches import SamplingClient, Searches, Unfit, find, recent
from sepsi.check.survey import Survey
from sepsi.check.text import plain
from sepsi.check.treatment import offered_treatment
from sepsi.clinical.record.directory import Directory
from sepsi.errors import FhirError, InputError
from sepsi.runtime.clock import Clock
from sepsi.runtime.words import counted
from sepsi.sources.fhir.pull.fetcher import Fetcher
from sepsi.sources.fhir.pull.members import members
from sepsi.sources.fhir.pull.searches import Parameters
from sepsi.sources.fhir.reading import wire
from sepsi.sources.fhir.reading.records import OPEN_STATUSES

_NOTICEABLE_SKEW, _HARMFUL_SKEW = 60, 300  # seconds
_CENSUS_PAGES = 5
_MOST_PLACES = 1000
_NEEDS_A_LIST = (
    "If the server searches one patient at a time, set profile to epic or oracle, and census "
    "(SEPSI_FHIR_CENSUS) to Group/ID, List/ID or pushed."
)
_AUTH_METHODS = {
    None: "no credentials",
    "service_account": "a Google service account",
    "token": "a fixed token",
    "client_secret": "a client secret",
    "private_key": "SMART Backend Services",
}


class ServerCheck:
    """`run` leaves the sampled patients' records in the survey."""

    def __init__(
        self, client: SamplingClient, survey: Survey, clock: Clock, size: int, chosen: Sequence[str]
    ) -> None:
        self._client, self._survey, self._clock = client, survey, clock
        self._size, self._chosen = size, list(chosen)
        self._fetcher = Fetcher(client, survey.site)
        self.patients: list[str] = []  # those whose measurements were read

    def run(self) -> Iterator[Finding]:
        about = "connection"
        try:
            yield self._connection()
            now = self._client.server_time()
            yield self._skew(now - self._clock.now())
            about = "census"
            listed = self._census()
        except (FhirError, InputError, Unfit) as error:
            denied = isinstance(error, FhirError) and error.kind in ("auth", "unauthorized")
            yield Finding("failed", "authentication" if denied else about, str(error))
            return
        method = _AUTH_METHODS[self._client.connection.auth_method]
        yield Finding("ok", "authentication", f"Admitted with {method}.")
        # Spread over the list, whose start may be one ward or the oldest stays.
        sample = self._chosen or listed[:: max(len(listed) // self._size, 1)][: self._size]
        read = counted(len(listed), "patient")
        yield Finding("ok", "census", f"{read} read; {len(sample):,} sampled.")
        gone = self._fetcher.by_id(self._survey, "Patient", sample)
        ids = map(Directory(self._survey.records).patient, sample)  # some are known by identifier
        sample = [name for name in ids if name not in gone and "|" not in name]
        if not sample:
            yield Finding("failed", "Patient", "None of the ids exists. Check census and url.")
            return
        searches = Searches(self._fetcher, self._survey, sample, now)
        yield from searches.run()
        self._pull(sample, searches.working, now)
        yield from self._problems()
        yield from offered_treatment(self._client, self._survey.site, sample[:1], now)

    def _connection(self) -> Finding:
        statement = self._client.capabilities()
        if statement.get("resourceType") != "CapabilityStatement":
            raise Unfit("/metadata is not a CapabilityStatement. Set url to the FHIR R4 base.")
        version = plain(str(statement.get("fhirVersion")))
        if not version.startswith("4."):
            raise Unfit(f"The server speaks FHIR {version}. Set url to its R4 endpoint.")
        return Finding("ok", "connection", f"FHIR {version}, profile {self._client.profile.name}.")

    def _skew(self, ahead: float) -> Finding:
        if abs(ahead) <= _NOTICEABLE_SKEW:
            return Finding("ok", "clock", "The server's clock agrees with this machine's.")
        return Finding(
            "failed" if abs(ahead) > _HARMFUL_SKEW else "warning",
            "clock",
            f"The server's clock is {abs(ahead) / 60:,.0f} min {'ahead' if ahead > 0 else 'behind'}"
            ", which can delay scores and void sign-ins. Synchronise both machines with NTP.",
        )

    def _census(self) -> list[str]:
        census, survey = self._client.connection.census, self._survey
        named: dict[str, list[str]] = {"Patient": [*self._chosen], "Encounter": []}
        if census == "search":
            self._search_census()
        elif census == "pushed":
            if not self._chosen:
                raise Unfit("A pushed census is in the database. Name patients with --patient ID.")
            self._client.read("Patient", self._chosen[0])  # shows whether we are admitted
        else:
            kind, _, name = census.partition("/")
            listed = members(self._client.read(kind, name) or b"")
            if listed is None:
                raise Unfit(f"The server has no such {kind}. Check census (SEPSI_FHIR_CENSUS).")
            for kind, _, name in (reference.partition("/") for reference in listed):
                named[kind].append(name)
            self._fetcher.by_id(survey, "Encounter", named["Encounter"][: self._size])
        ignored = survey.site.encounters.ignored
        contacts = survey.records.contacts.values()
        current = (v.patient for v in contacts if v.state == "open" and not v.is_of(ignored))
        patients = list(dict.fromkeys([*named["Patient"], *current]))
        if not patients:
            kinds = plain(", ".join(sorted({contact.kind for contact in contacts} & ignored)))
            raise Unfit(
                f"Every open Encounter is of an ignored class ({kinds}). Set "
                "encounters.ignored_classes in the site file."
                if kinds
                else "The census is empty. Check census, and what this client may see."
            )
        return patients

    def _search_census(self) -> None:
        query = {"status": ",".join(OPEN_STATUSES)}
        first = find(self._client, "Encounter", query, _NEEDS_A_LIST, 1)
        statuses = {
            (each.status or "").strip().lower()
            for each in first.resources
            if isinstance(each, wire.Encounter)
        }
        if "finished" in statuses:
            raise Unfit(
                "The status filter is ignored, so every past Encounter would be read. Set census "
                "(SEPSI_FHIR_CENSUS) to Group/ID, List/ID or pushed."
            )
        for page in islice(self._client.search("Encounter", query), _CENSUS_PAGES):
            self._survey.add_json(page)

    def _pull(self, sample: list[str], kinds: set[str], now: float) -> None:
        """One patient a search, so that the limit on pages falls on each alike."""
        fetcher, survey = self._fetcher, self._survey
        self._read_places()
        self._client.profile = self._client.profile.model_copy(update={"ids_per_search": 1})
        self._client.cut_short = 0
        for kind in sorted(kinds):
            read = fetcher.by_patient(survey, kind, sample, _always(recent(kind, now)))
            if kind == "Observation":
                self.patients = sorted(read)
        for kind, names in survey.wanted().items():
            fetcher.by_id(survey, kind, sorted(names)[: self._size])

    def _read_places(self) -> None:
        """Of every stay that was listed, and not only the sample's, to find each ward."""
        records = self._survey.records
        current = (each for each in records.contacts.values() if each.state == "open")
        names = {move.place for contact in current for move in contact.moves}
        for _ in ("bed", "room", "ward", "department"):
            self._fetcher.by_id(self._survey, "Location", sorted(names - {""})[:_MOST_PLACES])
            names = {records.places[name].part_of for name in names if name in records.places}

    def _problems(self) -> Iterator[Finding]:
        for problem in dict.fromkeys(self._fetcher.problems):
            yield Finding("failed", "sample", problem)
        for kind in sorted(self._fetcher.unavailable):
            yield Finding("warning", kind, "Cannot be read. Add it to the client's scopes.")
        if self._client.cut_short:
            yield Finding("warning", "sample", "Long searches were cut short; coverage is higher.")
        if self._survey.server_warnings:
            yield Finding(
                "warning",
                "sample",
                "The server put warnings in its results, which can mean that it withholds some. "
                "Compare the coverage below with a chart.",
            )


def _always(query: Parameters) -> Callable[[list[str]], Parameters]:
    return lambda patients: query
