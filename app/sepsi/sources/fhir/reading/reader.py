"""FHIR JSON in; a batch out. Files, requests and pulls all come this way."""

from collections import Counter
from collections.abc import Container
from datetime import tzinfo

from msgspec.structs import replace

from sepsi.clinical.intake.codes import Codes, Reading
from sepsi.clinical.intake.events import Topics
from sepsi.clinical.intake.zones import refuse_mixed_times
from sepsi.clinical.record.facts import Contact, Event, Records
from sepsi.clinical.record.measurements import Measurements
from sepsi.clinical.stays.cohort import Cohort
from sepsi.site import Site
from sepsi.sources.batch import NEW, Batch
from sepsi.sources.fhir.reading import wire
from sepsi.sources.fhir.reading.collisions import Collisions
from sepsi.sources.fhir.reading.decoding import Entry, decode_json, decode_lines, pages_of
from sepsi.sources.fhir.reading.events import event_id, observed_event, to_event
from sepsi.sources.fhir.reading.medications import MedicationReader
from sepsi.sources.fhir.reading.members import as_panel
from sepsi.sources.fhir.reading.observations import Label, ObservationReader
from sepsi.sources.fhir.reading.records import has_unreadable_date, subjectless, to_record
from sepsi.sources.fhir.reading.references import url_name
from sepsi.sources.fhir.reading.specimens import Sample, sample_of
from sepsi.sources.fhir.reading.versions import recency, state_of_status

_BLOCK = 1000  # Observations at a time, so that each pass finds them in the processor's cache


class Reader:
    """Takes resources in any order; a later version of one replaces an earlier."""

    def __init__(
        self, site: Site, zone: tzinfo | None = None, known: dict[str, Sample] | None = None
    ) -> None:
        """A live source passes its `source_zone`, and the Specimens `known` from earlier pulls."""
        self.records = Records()
        self.subjectless: list[Contact] = []  # Encounters that name no patient
        self.server_warnings = 0
        self._site, self._zone = site, zone or site.source_zone()
        codes, self._topics = Codes(site), Topics(site)
        self.unused: Counter[str] = Counter()  # but for values, which `batch` counts
        self._observations = ObservationReader(codes, self._topics, self._zone)
        self._medications = MedicationReader(codes, self._zone)
        self._specimens: dict[str, Sample] = {}
        self._known = {} if known is None else known
        self._versions: dict[tuple[type, str], wire.Meta | None] = {}
        self._collisions = None if zone else Collisions()  # one server's ids are its own

    def add_json(self, data: bytes) -> int:
        """Read a Bundle or one resource, and return the number of resources understood."""
        return sum(self._add(decode_json(page, self.unused)) for page in pages_of(data))

    def add_lines(self, lines: list[bytes]) -> int:
        return self._add(decode_lines(lines, self.unused))

    def has(self, resource_type: str, name: str) -> bool:
        """Whether a resource that others refer to has been read."""
        read: dict[str, Container[str]] = {
            "Patient": self.records.people,
            "Encounter": self.records.contacts,
            "Location": self.records.places,
            "Medication": self._medications.medications,
            "Specimen": self._specimens,
        }
        return name in read[resource_type]

    def wanted(self) -> dict[str, set[str]]:
        """Ids, by type, of resources that were referred to and are needed to read a value."""
        return {
            "Medication": self._medications.wanted(),
            "Specimen": self._observations.specimens.wanted() - self._samples().keys(),
        }

    def batch(self) -> Batch:
        rejected = self.unused.copy()
        observed, observations, _ = self._observations.finish(self._samples(), rejected)
        events, infused, administrations = self._medications.finish(rejected)
        self._check_times()
        if self._collisions:
            self._collisions.refuse(self.records)
        self.records.add(self._with_specimens())
        self.records.events.update((event.id, event) for event in events)
        versions = observations + administrations
        arrived = len(self._observations) + len(self._medications.administrations)
        rejected["superseded"] = arrived - len(versions.record)
        return Batch(self.records, Measurements.join([observed, infused]), versions, +rejected)

    def outcomes(self) -> list[tuple[Label, Reading, str, int]]:
        """How often each code and unit was met, with the reason for refusal or "" if taken."""
        *_, outcomes = self._observations.finish(self._samples(), Counter())
        return [
            (*self._observations.readings.entries[number], reason, count)
            for (number, reason), count in outcomes.items()
        ]

    def cohort(self, now: float | None = None) -> Cohort:
        return self.batch().cohort(self._site, now)

    def _samples(self) -> dict[str, Sample]:
        """Of the Specimens that results refer to."""
        wanted = self._observations.specimens.wanted()
        self._known |= {name: self._specimens[name] for name in wanted & self._specimens.keys()}
        return {name: self._known[name] for name in wanted if name in self._known}

    def _check_times(self) -> None:
        refuse_mixed_times(self._zone)

    def _add(self, entries: list[Entry]) -> int:
        observations = [e.resource for e in entries if type(e.resource) is wire.Observation]
        for start in range(0, len(observations), _BLOCK):
            self._add_findings(self._observations.add(observations[start : start + _BLOCK]))
        if len(observations) < len(entries):
            for entry in [each for each in entries if type(each.resource) is not wire.Observation]:
                if isinstance(entry.resource, wire.Resource):
                    self._add_other(entry.resource, entry.full_url)
        return len(entries)

    def _add_report(self, report: wire.DiagnosticReport, name: str) -> bool:
        """A revision counts even if it holds nothing, since an earlier version may have."""
        panel = as_panel(report, name)
        if read := bool(report.contained or state_of_status(panel.status) != NEW):
            self._add_findings([e for e in self._observations.add([panel]) if e is not panel])
        return read

    def _add_findings(self, observations: list[wire.Observation]) -> None:
        for each in observations:
            is_culture = self._observations.topics[bytes(each.code)] == "culture"
            event = observed_event(each, "culture" if is_culture else "finding", self._zone)
            self._add_event(event, each.meta)

    def _add_other(self, resource: wire.Resource, url: str | None) -> None:
        match resource:
            case wire.MedicationAdministration():
                self._medications.administrations.append(resource)
            case wire.MedicationRequest() | wire.MedicationStatement():
                self._count_repeat(Event, name := event_id(resource, url))
                if self._is_latest(Event, name, resource.meta):
                    self._medications.orders[name] = resource
            case wire.Medication():
                self._medications.add_medication(resource, url)
                if (code := resource.code) and resource.id:
                    self._note(resource, resource.id, frozenset((*code.codes(), *code.words())))
            case (
                wire.ServiceRequest() | wire.Procedure() | wire.DiagnosticReport() | wire.Specimen()
            ):
                read = False
                if isinstance(resource, wire.Specimen):
                    self._specimens[resource.id or ""] = sample = sample_of(resource, self._zone)
                    self._specimens[url_name(url, "Specimen")] = sample
                elif isinstance(resource, wire.DiagnosticReport):
                    read = self._add_report(resource, event_id(resource, url))
                event = to_event(resource, event_id(resource, url), self._zone)
                if event.kind != "culture" or self._topics.of(event.what) == "culture":
                    if not (event.patient or event.encounter or event.kind == "specimen"):
                        self.unused["no_patient"] += 1
                    self._count_repeat(Event, event.id)
                    self._note(resource, event.id, event)
                    self._add_event(event, resource.meta)
                elif not read:
                    self.unused["unread_type"] += 1
            case wire.OperationOutcome():
                self.server_warnings += 1
                self.unused["unread_type"] += 1
            case _ if (record := to_record(resource, url, self._zone)) is None:
                self.unused["malformed_resource"] += 1
                if isinstance(resource, wire.Encounter):
                    self.subjectless += filter(None, [subjectless(resource, self._zone)])
            case _:
                if has_unreadable_date(resource, record, self._zone):
                    self.unused["unreadable_date"] += 1
                self._count_repeat(type(record), record.id)
                self._note(resource, record.id, record)
                if self._is_latest(type(record), record.id, resource.meta):
                    self.records.add([record])

    def _add_event(self, event: Event, meta: wire.Meta | None) -> None:
        if (event.patient or event.encounter) and self._is_latest(Event, event.id, meta):
            self.records.add(filter(None, (event, self._topics.stated_flag(event))))

    def _with_specimens(self) -> list[Event]:
        """Cultures, with the kind of their specimen, and its time where they have none."""
        events = self.records.events
        return [
            replace(event, route=specimen.what, start=event.start or specimen.start)
            for event in events.values()
            if event.kind == "culture" and (specimen := events.get(event.based_on))
        ]

    def _note(self, resource: wire.Resource, name: str, content: object) -> None:
        if self._collisions:
            self._collisions.note(type(resource).__name__, name, content, resource.meta)

    def _count_repeat(self, kind: type, name: str) -> None:
        if (kind, name) in self._versions:
            self.unused["repeated_resource"] += 1

    def _is_latest(self, kind: type, name: str, meta: wire.Meta | None) -> bool:
        key = kind, name
        if key in self._versions and recency(meta) < recency(self._versions[key]):
            return False
        self._versions[key] = meta
        return True
