"""FHIR JSON in; a batch out. Files, requests and pulls all come this way."""

from collections import Counter
from collections.abc import Container

import numpy as np

from sepsi.clinical.record.facts import Records
from sepsi.clinical.record.measurements import Measurements
from sepsi.clinical.stays.cohort import Cohort
from sepsi.site import Site
from sepsi.sources.batch import Batch, Versions
from sepsi.sources.fhir.reading import wire
from sepsi.sources.fhir.reading.codes import Codes, Reading
from sepsi.sources.fhir.reading.decoding import Entry, decode_json, decode_lines
from sepsi.sources.fhir.reading.infusions import read_infusions
from sepsi.sources.fhir.reading.observations import Label, ObservationReader
from sepsi.sources.fhir.reading.records import has_unreadable_date, to_record
from sepsi.sources.fhir.reading.references import target, url_name
from sepsi.sources.fhir.reading.versions import recency

_BLOCK = 500  # Observations at a time, so that each pass finds them in the processor's cache


class Reader:
    """Takes resources in any order; a later version of one replaces an earlier."""

    def __init__(self, site: Site) -> None:
        self.records = Records()
        self.server_warnings = 0
        self._site, self._zone = site, site.zone
        self._codes = Codes(site)
        self._rejected: Counter[str] = Counter()
        self._observations = ObservationReader(site, self._codes)
        self._administrations: list[wire.MedicationAdministration] = []
        self._medications: dict[str, wire.Medication] = {}
        self._specimens: dict[str, wire.Specimen] = {}
        self._versions: dict[tuple[type, str], wire.Meta | None] = {}

    def add_json(self, data: bytes) -> int:
        """Read a Bundle or one resource, and return the number of resources understood."""
        return self._add(decode_json(data, self._rejected))

    def add_lines(self, lines: list[bytes]) -> int:
        return self._add(decode_lines(lines, self._rejected))

    def has(self, resource_type: str, name: str) -> bool:
        """Whether a resource that others refer to has been read."""
        read: dict[str, Container[str]] = {
            "Patient": self.records.people,
            "Encounter": self.records.contacts,
            "Location": self.records.places,
            "Medication": self._medications,
            "Specimen": self._specimens,
        }
        return name in read[resource_type]

    def wanted(self) -> dict[str, set[str]]:
        """Ids, by type, of resources that were referred to and are needed to read a value."""
        medications = {
            target(each.medication_reference, "Medication") for each in self._administrations
        }
        return {
            "Medication": {name for name in medications if name and name[0] != "#"}
            - self._medications.keys(),
            "Specimen": self._observations.wanted_specimens() - self._specimens.keys(),
        }

    def batch(self) -> Batch:
        rejected = self._rejected.copy()
        observed, observations, _ = self._observations.finish(self._specimens, rejected)
        infused, administrations = read_infusions(
            self._administrations, self._medications, self._codes, self._zone, rejected
        )
        versions = Versions(
            np.append(observations.record, administrations.record),
            np.append(observations.patient, administrations.patient),
            np.append(observations.state, administrations.state),
        )
        arrived = len(self._observations) + len(self._administrations)
        rejected["superseded"] = arrived - len(versions.record)
        return Batch(self.records, Measurements.join([observed, infused]), versions, +rejected)

    def outcomes(self) -> list[tuple[Label, Reading, str, int]]:
        """How often each code and unit was met, with the reason for refusal or "" if taken."""
        *_, outcomes = self._observations.finish(self._specimens, Counter())
        return [
            (*self._observations.readings[number], reason, count)
            for (number, reason), count in outcomes.items()
        ]

    def cohort(self) -> Cohort:
        return self.batch().cohort(self._site)

    def _add(self, entries: list[Entry]) -> int:
        observations = [e.resource for e in entries if type(e.resource) is wire.Observation]
        for start in range(0, len(observations), _BLOCK):
            self._observations.add(observations[start : start + _BLOCK])
        if len(observations) < len(entries):
            for entry in entries:
                if isinstance(entry.resource, wire.Resource):
                    self._add_other(entry.resource, entry.full_url)
        return len(entries)

    def _add_other(self, resource: wire.Resource, url: str | None) -> None:
        match resource:
            case wire.MedicationAdministration():
                self._administrations.append(resource)
            case wire.Medication():
                self._medications[resource.id or ""] = resource
                self._medications[url_name(url, "Medication")] = resource
                self._medications.pop("", None)
            case wire.Specimen():
                self._specimens[resource.id or ""] = resource
                self._specimens[url_name(url, "Specimen")] = resource
            case wire.OperationOutcome():
                self.server_warnings += 1
            case _ if (record := to_record(resource, url, self._zone)) is None:
                self._rejected["malformed_resource"] += 1
            case _:
                if has_unreadable_date(resource, self._zone):
                    self._rejected["unreadable_date"] += 1
                key = type(record), record.id
                if key not in self._versions or recency(resource.meta) >= recency(
                    self._versions[key]
                ):
                    self._versions[key] = resource.meta
                    self.records.add([record])
