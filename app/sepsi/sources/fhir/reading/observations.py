"""Observations to checked measurements. This is the hot path, so it works column by column."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Mapping, Sequence
from datetime import tzinfo
from itertools import compress

import msgspec
import numpy as np
from msgspec import Raw

from sepsi.clinical.arrays import Bools, Floats, Ints, integers
from sepsi.clinical.intake.codes import Codes
from sepsi.clinical.intake.events import Topics
from sepsi.clinical.intake.origins import LABORATORY_SAMPLE, origins_of
from sepsi.clinical.intake.results import Context, Outcomes, Readings
from sepsi.clinical.record.facts import Term
from sepsi.clinical.record.measurements import Flag, Measurements, key_of, keys_of
from sepsi.clinical.site_rules import LocalCode
from sepsi.sources.batch import WITHDRAWN, Versions
from sepsi.sources.fhir.reading.dating import Dating
from sepsi.sources.fhir.reading.decoding import Memo, as_bytes, decode_part
from sepsi.sources.fhir.reading.members import members_of
from sepsi.sources.fhir.reading.references import target
from sepsi.sources.fhir.reading.specimens import (
    URINE_VOLUME,
    Sample,
    SpecimenLinks,
    is_laboratory_sample,
)
from sepsi.sources.fhir.reading.values import has_value, raw_term, unusual_values
from sepsi.sources.fhir.reading.versions import current_versions, state_of_status, states
from sepsi.sources.fhir.reading.wire import Meta, Observation, Reference, Valued

Label = tuple[bytes, str | None, str | None]  # a code as sent, with its unit's two spellings

_NOT_A_PATIENT = re.compile(rb"[/\"](Device|Location|RelatedPerson)\\?/")


class ObservationReader:
    def __init__(self, codes: Codes, topics: Topics, zone: tzinfo) -> None:
        self._codes = codes
        self.meanings = Memo[bytes, LocalCode | None](self._meaning)
        self.topics = Memo[bytes, str](lambda raw: topics.of(raw_term(raw)))
        self._patients = Memo[bytes, int](lambda raw: _reference_key(raw, "Patient"))
        self._encounters = Memo[bytes, int](lambda raw: _reference_key(raw, "Encounter"))
        self._dating = Dating(zone)
        self._statuses = Memo(state_of_status)
        self._of_panel = Memo[bytes, int](lambda raw: origins_of(raw_term(raw), "panel"))
        self._of_site = Memo[bytes, int](lambda raw: origins_of(raw_term(raw), "site"))
        self._of_method = Memo[bytes, int](lambda raw: origins_of(raw_term(raw), "method"))
        self._urine_volumes: set[bytes] = set()  # codes that may be a sample's volume
        self.specimens = SpecimenLinks(zone)
        self._plain: dict[Label, int] = {}
        self.readings = Readings[Label]((b"", None, None))
        # One entry per Observation
        self._keys: list[Ints] = [np.empty((4, 0), np.int64)]  # record, patient, encounter, state
        self._status = bytearray()
        self._meta: list[Meta | None] = []
        # Only for the few Observations concerned
        self._events: list[int] = []
        self._about_another: list[int] = []
        self._origins = defaultdict[int, int](int)
        self._holder: dict[int, int] = {}  # of each contained Observation
        # One entry per value: its Observation's number, its reading's, and the number as stated
        self._values: list[tuple[Ints, Ints, Floats]] = [(keys_of([]), keys_of([]), np.empty(0))]
        self._unusual: list[tuple[int, int, float, int]] = []  # and with flags

    def add(self, observations: list[Observation]) -> list[Observation]:
        """Returns those that have a topic, and so are events."""
        first, codes = len(self._meta), as_bytes([each.code for each in observations])
        self._add_keys(first, observations)
        self._dating.add(first, observations)
        if [each for each in observations if each.body_site or each.method]:
            self._note_origins(first, [each.body_site for each in observations], self._of_site)
            self._note_origins(first, [each.method for each in observations], self._of_method)
        panels: dict[int, Observation] = {}
        for index, each in [
            (index, each)
            for index, each in enumerate(observations, start=first)
            if each.component or each.has_member or each.specimen or each.focus
        ]:
            if each.focus:
                self._note_focus(index, each)
            if each.specimen and (each.component or self.meanings[codes[index - first]]):
                self.specimens.add(index, each.specimen, each.contained)
            if each.component or each.has_member:
                panels[index] = each
                if origins := self._of_panel[codes[index - first]]:
                    self._origins[index] |= origins

        numbers = np.arange(first, first + len(observations))
        valueless = {index for index, each in panels.items() if not has_value(each)}
        worded = self._add_values(observations, codes, numbers, valueless)
        components = [part for each in panels.values() for part in each.component or ()]
        holders = [index for index, each in panels.items() for _ in each.component or ()]
        if within := as_bytes([each.code for each in components]):
            self._add_values(components, within, integers(holders))
        if self._urine_volumes and not self._urine_volumes.isdisjoint(codes + within):
            for index, code in zip(numbers.tolist() + holders, codes + within, strict=True):
                observation = observations[index - first]
                if code in self._urine_volumes and is_laboratory_sample(observation):
                    self._origins[index] |= LABORATORY_SAMPLE
        described = {*worded, *panels, *self._cultures(first, codes)}
        events = sorted(at for at in described if self.topics[codes[at - first]])
        self._events += events
        return [observations[index - first] for index in events] + self._add_members(panels)

    def _cultures(self, first: int, codes: list[bytes]) -> list[int]:
        """They are events even if their result is a number, such as a count of colonies."""
        own = {c for c in set(codes) if not self.meanings[c] and self.topics[c] == "culture"}
        return [at for at, code in enumerate(codes, first) if code in own] if own else []

    def _add_keys(self, first: int, observations: list[Observation]) -> None:
        subjects = as_bytes([each.subject for each in observations])
        encounters = as_bytes([each.encounter for each in observations])
        status = bytes(map(self._statuses.__getitem__, [each.status for each in observations]))
        metas = [each.meta for each in observations]
        record = keys_of([each.id or _content(each) for each in observations])
        patient = integers(map(self._patients.__getitem__, subjects))
        encounter = integers(map(self._encounters.__getitem__, encounters))
        self._keys.append(np.array([record, patient, encounter, states(status, metas)]))
        self._status += status
        self._meta += metas
        for at in np.flatnonzero(patient == 0).tolist():
            if _NOT_A_PATIENT.search(subjects[at]):
                self._about_another.append(first + at)

    def _add_members(self, panels: dict[int, Observation]) -> list[Observation]:
        members: list[Observation] = []
        for holder, panel in panels.items():
            for member in members_of(panel) if panel.contained and panel.has_member else ():
                self._holder[index := len(self._meta) + len(members)] = holder
                self._origins[index] |= self._of_panel[bytes(panel.code)]
                members.append(member)
        return self.add(members) if members else []

    def _add_values(
        self,
        parts: Sequence[Valued],
        codes: list[bytes],
        source: Ints,
        skipped: Container[int] = (),
    ) -> list[int]:
        """Returns the `source` of each that is no plain Quantity."""
        known, quantities = self._plain.get, [each.value_quantity for each in parts]
        numbers = [
            known((code, q.code, q.unit)) or self._add_label((code, q.code, q.unit))
            if q and q.value is not None and not q.comparator
            else 0
            for q, code in zip(quantities, codes, strict=True)
        ]
        reading = np.fromiter(numbers, np.intp, len(numbers))
        usual, others = np.flatnonzero(reading), np.flatnonzero(reading == 0)
        values = [each.value for each in compress(quantities, numbers)]  # type: ignore[union-attr]
        self._values.append((source[usual], reading[usual], np.fromiter(values, np.float64)))
        indexes: list[int] = source[others].tolist()
        for at, index in zip(others.tolist(), indexes, strict=True):
            if index not in skipped:
                self._add_unusual(index, parts[at], codes[at])
        return indexes

    def __len__(self) -> int:
        """Contained Observations are part of the resource that holds them."""
        return len(self._meta) - len(self._holder)

    def finish(
        self, specimens: Mapping[str, Sample], rejected: Counter[str]
    ) -> tuple[Measurements, Versions, Outcomes]:
        record, patient, encounter, state = np.concatenate(self._keys, axis=1)
        current = current_versions(record, patient, self._status, self._meta)
        members, holders = list(self._holder), list(self._holder.values())
        record[members], current[members] = record[holders], current[holders]
        withdrawn = state == WITHDRAWN
        withdrawn[members] |= withdrawn[holders]
        source, reading, value, flags = self._columns()

        def marked(observations: Collection[int]) -> Bools | bool:
            if not observations:
                return False
            mask = np.zeros(len(record), dtype=bool)
            mask[list(observations)] = True
            return mask.take(source)

        dating, origins = self._dating, _sparse(self._origins, len(record))
        for indexes, sample in self.specimens.found(specimens):
            dating.use(sample, indexes)
            if sample.origins:
                origins[indexes] |= sample.origins
        stated = Measurements.of(
            record=record[source],
            patient=patient[source],
            encounter=encounter[source],
            time=dating.column()[source],
            span=_sparse(dating.spans, len(record))[source],
            flags=flags | marked(dating.approximate) * Flag.APPROXIMATE_TIME,
            value=value,
        )
        counted = current[source]
        if self._events:  # which are used, although their code is no signal's
            unmapped = np.array([e.refusal == "unmapped_code" for _, e in self.readings.entries])
            placed = ~withdrawn & ((patient != 0) | (encounter != 0))
            counted &= ~(marked(self._events) & placed[source] & unmapped[reading])
        context = Context(
            current=counted,
            withdrawn=withdrawn[source],
            date_only=marked(dating.date_only),
            about_someone_else=marked(self._about_another),
            origins=origins[source],
            no_time_zone=marked(dating.no_zone),
        )
        measurements, outcomes = self.readings.check(stated, reading, context, rejected)
        current[members] = False
        return measurements, Versions(record[current], patient[current], state[current]), outcomes

    def _columns(self) -> tuple[Ints, Ints, Floats, Ints]:
        """Of all values, in the order of their Observations."""
        *unusual, flags = np.array(self._unusual).reshape(-1, 4).T
        source, reading, value = (
            np.concatenate(parts, dtype=parts[0].dtype, casting="unsafe")
            for parts in zip(*self._values, unusual, strict=True)
        )
        flags = np.append(np.zeros(len(source) - len(flags), np.uint8), flags.astype(np.uint8))
        order = np.argsort(source, kind="stable")
        return source[order], reading[order], value[order], flags[order]

    def _meaning(self, code: bytes) -> LocalCode | None:
        term = raw_term(code)
        if self._codes.local(term) is None and URINE_VOLUME in (each for _, each in term.codes):
            self._urine_volumes.add(code)
        return self._codes.match(term)

    def _add_label(self, label: Label) -> int:
        reading = self._codes.reading(self.meanings[label[0]], *label[1:])
        self._plain[label] = number = self.readings.number(label, reading)
        return number

    def _add_unusual(self, index: int, part: Valued, code: bytes) -> None:
        quantity = part.value_quantity
        label = code, quantity and quantity.code, quantity and quantity.unit
        for reading, value, flags in unusual_values(part, self.meanings[code], self._codes):
            self._unusual.append((index, self.readings.number(label, reading), value, flags))

    def _note_focus(self, index: int, observation: Observation) -> None:
        patient = self._patients[bytes(observation.subject)]
        for focus in observation.focus or ():
            # A focus on a device or a tube still describes the patient, but for its temperature.
            person = target(focus, "Patient") or target(focus, "RelatedPerson")
            if key_of(person) != patient and (person or not focus.reference):
                self._about_another.append(index)
            elif not person:
                words = ("device" if target(focus, "Device") else "", focus.display or "")
                self._origins[index] |= origins_of(Term(words=words), "site")

    def _note_origins(self, first: int, fields: list[Raw], of: Memo[bytes, int]) -> None:
        if any(map(of.__getitem__, set(texts := as_bytes(fields)))):
            for index, text in enumerate(texts, start=first):
                if origins := of[text]:
                    self._origins[index] |= origins


def _reference_key(raw: bytes, resource_type: str) -> int:
    return key_of(target(decode_part(raw, Reference), resource_type))


def _content(observation: Observation) -> str:
    """Without an id, only an exact copy counts as the same resource."""
    return msgspec.json.encode(observation).decode(errors="replace")


def _sparse(entries: dict[int, int], size: int) -> Ints:
    column = np.zeros(size, np.int64)
    column[list(entries)] = list(entries.values())
    return column
