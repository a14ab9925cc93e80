"""What triage needs of FHIR and the hourly scores do not: skin, drugs, wards, cultures, deaths.

It is read in a pass of its own, so that the hourly pull pays nothing for it.
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from sepsi.clinical.tables import load_table
from sepsi.site import Site
from sepsi.sources.fhir.reading import times, wire
from sepsi.sources.fhir.reading.decoding import DEEPEST_BUNDLE, UNREADABLE, contained, decode_part
from sepsi.sources.fhir.reading.references import target, url_name, usable
from sepsi.sources.fhir.reading.versions import recency

_TABLE = load_table("sepsi.triage", "triage")
CODES = {name: tuple(codes) for name, codes in _TABLE["codes"].items()}
_PATTERNS = {name: re.compile(text) for name, text in (_TABLE["patterns"] | _TABLE["skin"]).items()}
_DRUG_TYPES = ("MedicationAdministration", "MedicationRequest", "MedicationStatement")
_TYPES = ("Patient", "Encounter", "Location", "Medication", "Observation", *_DRUG_TYPES)
_VOID = ("entered-in-error", "cancelled", "not-done", "not-taken", "draft", "intended")


class _Hospitalization(wire.Element):
    admit_source: wire.Concept | None = None
    discharge_disposition: wire.Concept | None = None


class _Item(wire.Element):
    """The elements read from any of the types."""

    resource_type: str
    meta: wire.Meta | None = None
    status: str = ""
    subject: wire.Reference | None = None
    encounter: wire.Reference | None = None
    context: wire.Reference | None = None
    code: wire.Concept | None = None
    effective_date_time: str | None = None
    effective_instant: str | None = None
    effective_period: wire.Period | None = None
    authored_on: str | None = None
    date_asserted: str | None = None
    value_string: str | None = None
    value_codeable_concept: wire.Concept | None = None
    medication_codeable_concept: wire.Concept | None = None
    medication_reference: wire.Reference | None = None
    dosage: wire.Dosage | tuple[wire.Dosage, ...] = ()
    dosage_instruction: tuple[wire.Dosage, ...] = ()
    contained: tuple[dict[str, Any], ...] = ()
    deceased_date_time: str | None = None
    type: tuple[wire.Concept, ...] = ()
    service_type: wire.Concept | None = None
    hospitalization: _Hospitalization | None = None
    location: tuple[wire.EncounterLocation, ...] = ()
    name: Any = None
    part_of: Any = None


class Event(NamedTuple):
    patient: str
    encounter: str
    time: int | None  # of a bare date, its last second
    facts: frozenset[str]


def _says(pattern: str, texts: Iterable[str]) -> bool:
    return any(_PATTERNS[pattern].search(text.strip().lower()) for text in texts)


def _texts(*concepts: wire.Concept | None) -> list[str]:
    return [text for each in concepts if each for text in (*each.codes(), *each.words())]


class Background:
    def __init__(self, site: Site) -> None:
        self.unreadable = 0
        self._site, self._zone = site, site.zone
        self._skin = {*CODES["skin"], *site.triage.skin_codes}
        self._cultures = {*CODES["blood_culture"], *site.triage.blood_culture_codes}
        self._wanted = self._skin | self._cultures
        self._items: dict[tuple[str, str], _Item] = {}
        self._ids: dict[tuple[str, str], str] = {}  # by type and full URL

    def add_json(self, data: bytes) -> None:
        try:
            self._add(json.loads(data.decode(errors="replace")))
        except UNREADABLE:
            self.unreadable += 1

    def add_lines(self, lines: list[bytes]) -> None:
        for line in lines:
            self._add(decode_part(line, dict))

    def _add(self, resource: Any, url: Any = None, depth: int = 0) -> None:
        if isinstance(resource, list) and not depth:
            for each in resource:
                self._add(each, None, 1)
        if not isinstance(resource, dict):
            return
        kind, entries = resource.get("resourceType"), resource.get("entry")
        if kind == "Bundle" and isinstance(entries, list) and depth <= DEEPEST_BUNDLE:
            for entry in (each for each in entries if isinstance(each, dict)):
                self._add(entry.get("resource"), entry.get("fullUrl"), depth + 1)
        if kind not in _TYPES:
            return
        try:
            if kind == "Observation":
                code = msgspec.convert(resource.get("code") or {}, wire.Concept, strict=False)
                if self._wanted.isdisjoint(code.codes()):
                    return
            stated = {name: value for name, value in resource.items() if value is not None}
            item = msgspec.convert(stated, _Item, strict=False)
        except msgspec.ValidationError:
            self.unreadable += 1
            return
        by_url = url_name(url, kind) if isinstance(url, str) else ""
        name = usable(str(resource.get("id") or "")) or by_url or f"#{len(self._items)}"
        self._ids[kind, by_url or name] = name
        before = self._items.get((kind, name))
        if before is None or recency(item.meta) >= recency(before.meta):
            self._items[kind, name] = item

    def _find(self, kind: str, name: str) -> _Item | None:
        return self._items.get((kind, self._ids.get((kind, name), name)))

    def death(self, patient: str) -> tuple[int, int] | None:
        """The earliest and latest moments that the time of death allows."""
        item = self._find("Patient", patient)
        text = item and item.deceased_date_time
        first, last = times.earliest(text, self._zone), times.latest(text, self._zone)
        return None if first is None or last is None else (first, last)

    def of_encounter(self, name: str) -> set[str]:
        """Which of `emergency`, `intensive_care` and `died` hold."""
        if (item := self._find("Encounter", name)) is None:
            return set()
        places = [
            text
            for spell in item.location
            if spell.location and spell.status not in ("planned", "reserved")
            for text in self._place(spell.location)
        ]
        stay = item.hospitalization or _Hospitalization()
        wards = {ward.strip().casefold() for ward in self._site.triage.intensive_care_wards}
        facts = {
            "emergency": _says("emergency", places + _texts(stay.admit_source)),
            "intensive_care": not wards.isdisjoint(map(str.casefold, places))
            or _says("intensive_care", places + _texts(item.service_type, *item.type)),
            "died": _says("died", _texts(stay.discharge_disposition)),
        }
        return {fact for fact, holds in facts.items() if holds}

    def _place(self, reference: wire.Reference, depth: int = 0) -> list[str]:
        """The names and roles of a place and of the places that hold it."""
        texts = [reference.display] if reference.display else []
        if place := self._find("Location", target(reference, "Location")):
            texts += [str(place.name or ""), *_texts(*place.type)]
            parent = decode_part(msgspec.json.encode(place.part_of), wire.Reference)
            if parent and depth < 3:  # bed, room, ward
                texts += self._place(parent, depth + 1)
        return texts

    def events(self) -> Iterator[Event]:
        for (kind, _), item in self._items.items():
            if kind not in ("Observation", *_DRUG_TYPES) or item.status.lower() in _VOID:
                continue
            if facts := frozenset(
                self._observed(item) if kind == "Observation" else self._drug(item)
            ):
                when = item.date_asserted or item.authored_on  # when it became known
                when = when or item.effective_date_time or item.effective_instant
                when = when or (item.effective_period and item.effective_period.start)
                encounter = target(item.encounter or item.context, "Encounter")
                time = times.latest(when, self._zone)
                yield Event(target(item.subject, "Patient"), encounter, time, facts)

    def _observed(self, item: _Item) -> Iterator[str]:
        answer = item.value_codeable_concept or wire.Concept(text=item.value_string)
        texts = [text.lower() for text in _texts(answer)]
        if item.code and not self._cultures.isdisjoint(item.code.codes()):
            if _says("growth", texts) and not _says("no_growth", texts):
                yield "bacteraemia"
            return
        affirmed = [_PATTERNS["denial"].sub("", text) for text in texts]
        found = [f"skin_{finding}" for finding in _TABLE["skin"] if _says(finding, affirmed)]
        if found or answer.words():  # an unknown code without words says nothing
            yield from ("skin", *found)

    def _drug(self, item: _Item) -> Iterator[str]:
        drug = _texts(item.medication_codeable_concept)
        if reference := item.medication_reference:
            medication = self._find("Medication", target(reference, "Medication"))
            inner = contained(item.contained, reference.reference or "", wire.Medication)
            drug += [reference.display or "", *_texts(medication and medication.code)]
            drug += _texts(inner and inner.code)
        dosages = item.dosage if isinstance(item.dosage, tuple) else (item.dosage,)
        route = _texts(*(each.route for each in (*dosages, *item.dosage_instruction)))
        if _says("intravenous", route + drug):
            yield "intravenous"
        if _says("antibiotic", drug) and not _says("topical", route + drug):
            yield from ["antibiotics"] + ["carbapenem"] * _says("carbapenem", drug)
