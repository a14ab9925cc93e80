"""Tries each search that the cycle uses, and checks that its filters are really applied."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from sepsi.check.findings import Finding
from sepsi.check.survey import Survey
from sepsi.clinical.record.directory import Directory
from sepsi.clinical.record.measurements import DAY, HOUR
from sepsi.errors import FhirError
from sepsi.runtime.clock import to_iso
from sepsi.sources.fhir.http.client import FhirClient
from sepsi.sources.fhir.pull.fetcher import Fetcher
from sepsi.sources.fhir.pull.searches import TIME_PARAMETERS, Parameters, by_category, escaped
from sepsi.sources.fhir.reading import times, wire
from sepsi.sources.fhir.reading.decoding import decode_json, decode_part
from sepsi.sources.fhir.reading.references import target

WINDOW = 72 * HOUR
MOST_PAGES = 20
_PATIENTS_COMPARED = 3
_NO_LAST_UPDATED = "Set last_updated to false (SEPSI_FHIR_LAST_UPDATED)."
_ONE_AT_A_TIME = (
    "Set profile to epic or oracle, or per_patient to true (SEPSI_FHIR_PER_PATIENT), with a "
    "Group, List or pushed census."
)
_OTHER_PROFILE = "Set profile (SEPSI_FHIR_PROFILE) to the server's kind; epic asks by category."


class SamplingClient(FhirClient):
    """Stops every search early, so that a server that ignores a filter is not read whole."""

    cut_short = 0

    def search(
        self,
        resource_type: str,
        params: Mapping[str, str | list[str]],
        deadline: float | None = None,
    ) -> Iterator[bytes]:
        pages = super().search(resource_type, params, deadline)
        for number, page in enumerate(islice(pages, MOST_PAGES), 1):
            self.cut_short += number == MOST_PAGES
            yield page


class Found(NamedTuple):
    resources: list[wire.Known]
    pages: int

    @property
    def ids(self) -> set[str | None]:
        return {each.id for each in self.resources}


class Unfit(Exception):
    """The server cannot be pulled from in this way. The message names the fix."""


def find(
    client: FhirClient, kind: str, query: Parameters, fix: str, most_pages: int = MOST_PAGES
) -> Found:
    """`fix` is what to do if the server refuses the search."""
    extra = by_category(client.profile.categories) if kind == "Observation" else {}
    try:
        pages = list(islice(client.search(kind, query | extra), most_pages))
    except FhirError as error:
        if error.kind != "rejected":
            raise
        asked = " and ".join(query)
        raise Unfit(f"A search by {asked} is refused (HTTP {error.status}). {fix}") from None
    entries = (entry for page in pages for entry in decode_json(page, Counter()))
    resources = [e.resource for e in entries if e.resource and _type(e.resource) == kind]
    return Found(resources, len(pages))


def recent(kind: str, now: float) -> Parameters:
    name = TIME_PARAMETERS.get(kind)
    return {name: "ge" + to_iso(now - WINDOW)} if name else {}


def _ended(resource: wire.Known) -> str | None:
    """When a measurement or an infusion was over."""
    period = getattr(resource, "effective_period", None)
    return getattr(period, "end", None) or getattr(resource, "effective_date_time", None)


def _type(resource: wire.Known) -> str:
    return type(resource).__name__


class Searches:
    def __init__(self, fetcher: Fetcher, survey: Survey, patients: list[str], now: float) -> None:
        self._client, self._profile, self._now = fetcher.client, fetcher.profile, now
        self._since = fetcher.since
        self._zone, self._directory = survey.site.zone, Directory(survey.records)
        self._patients = patients[:_PATIENTS_COMPARED]
        self._known: dict[str, dict[str, Found]] = {}  # by type, then patient
        self.working: set[str] = set()  # types that can be searched by patient

    def run(self) -> Iterator[Finding]:
        for kind in ("Encounter", "Condition", *TIME_PARAMETERS):
            yield self._try(kind, "by patient", self._by_patient)
            if kind not in self.working:
                continue
            listed = kind == "Encounter" and self._client.connection.census != "search"
            if kind in TIME_PARAMETERS or listed:
                yield self._try(kind, "by time", self._by_time)
            if kind in self._profile.last_updated and (
                kind in TIME_PARAMETERS or not self._profile.per_patient
            ):
                yield self._try(kind, "by _lastUpdated", self._by_change)
        if "Patient" in self._profile.last_updated and not self._profile.per_patient:
            yield self._try("Patient", "by _lastUpdated", self._by_change)
        if "Observation" in self.working:
            yield self._try("Observation", "paging", self._paging)

    def _try(self, kind: str, how: str, test: Callable[[str], str | None]) -> Finding:
        """A test returns why it could prove nothing, or None when it passed."""
        about = f"{kind} {how}"
        try:
            doubt = test(kind)
        except (Unfit, FhirError) as error:
            refused = isinstance(error, Unfit) or error.kind in ("forbidden", "not_found")
            offered = kind in self._known or kind not in self._profile.optional_types
            if refused and not offered:
                return Finding("warning", about, f"Scores will go without this type. {error}")
            return Finding("failed", about, str(error))
        return Finding("ok", about, doubt or "Works as asked.")

    def _find(
        self, kind: str, patients: list[str], query: Parameters, fix: str, pages: int
    ) -> Found:
        return find(
            self._client, kind, {"patient": ",".join(map(escaped, patients))} | query, fix, pages
        )

    def _by_patient(self, kind: str) -> str | None:
        for patient in self._patients:
            found = self._find(kind, [patient], recent(kind, self._now), _OTHER_PROFILE, 3)
            self._known.setdefault(kind, {})[patient] = found
            if self._subjects(found) - {self._directory.survivor(patient)}:
                raise Unfit(
                    "The patient filter is ignored: other patients' records came back. Have the "
                    "server, or the gateway before it, apply it. No profile works without it."
                )
        known = {name: found for name, found in self._known[kind].items() if found.resources}
        if self._profile.ids_per_search > 1 and len(self._patients) > 1:
            joined = self._find(kind, self._patients, recent(kind, self._now), _ONE_AT_A_TIME, 10)
            lost = set(map(self._directory.survivor, known)) - self._subjects(joined)
            if lost and joined.pages < 10:
                raise Unfit(f"A search for several patients leaves some out. {_ONE_AT_A_TIME}")
        self.working.add(kind)
        return None if known else "Accepted, but the patients tried have no such records."

    def _subjects(self, found: Found) -> set[str]:
        names = set()
        for resource in found.resources:
            subject = getattr(resource, "subject", None)
            if isinstance(resource, wire.Observation):
                subject = decode_part(bytes(resource.subject), wire.Reference)
            names.add(self._directory.survivor(target(subject, "Patient")))
        return {name for name in names if name and "|" not in name}

    def _fullest(self, kind: str) -> tuple[list[str], Found]:
        known = self._known.get(kind) or {self._patients[0]: Found([], 0)}
        patient = max(known, key=lambda name: len(known[name].resources))
        return [patient], known[patient]

    def _by_time(self, kind: str) -> str | None:
        patient, known = self._fullest(kind)
        name, tomorrow = TIME_PARAMETERS.get(kind, "date"), self._now + DAY
        found = self._find(kind, patient, {name: "ge" + to_iso(tomorrow)}, _OTHER_PROFILE, 1)
        stated = map(_ended, found.resources)
        if any((times.moment(text, self._zone) or math.inf) < self._now for text in stated):
            raise Unfit(
                f"{name} is ignored, so each patient's whole history would be read again and "
                "again. Have the server, or the gateway before it, apply it."
            )
        return None if known.resources else "Accepted, but there were no records to try it on."

    def _by_change(self, kind: str) -> str | None:
        patient, known = self._fullest(kind)
        who = {"patient": escaped(patient[0])} if self._profile.per_patient else {}
        future = self._since(self._now + DAY)
        if find(self._client, kind, who | future, _NO_LAST_UPDATED, 1).resources:
            raise Unfit(
                "_lastUpdated is ignored: a search for tomorrow's changes found some. "
                f"{_NO_LAST_UPDATED}"
            )
        stamps = (times.moment(e.meta and e.meta.last_updated, self._zone) for e in known.resources)
        newest = max(filter(None, stamps), default=self._now - 365 * DAY)
        found = find(self._client, kind, who | self._since(newest), "", 3)
        if known.resources and not found.resources:
            raise Unfit(f"_lastUpdated misses records that did change. {_NO_LAST_UPDATED}")
        return None if found.resources else "Accepted, but there were no records to try it on."

    def _paging(self, kind: str) -> str | None:
        patient, known = self._fullest(kind)
        size = max(len(known.resources) // 4, 1)
        query = recent(kind, self._now) | {"_count": str(size)}
        paged = self._find(kind, patient, query, _OTHER_PROFILE, MOST_PAGES)
        if paged.pages < MOST_PAGES and known.ids - paged.ids:
            raise Unfit(
                "Records are lost between pages. Set profile to the server's kind (medplum sorts "
                "for a stable order), and check any proxy that rewrites next links."
            )
        return None if paged.pages > 1 else "Not tried: the sample fits on one page."
