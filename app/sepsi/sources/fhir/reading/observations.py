"""Observations to checked measurements. This is the hot path, so it works column by column."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from datetime import tzinfo

import msgspec
import numpy as np
from msgspec import Raw

from sepsi.clinical.arrays import Bools, Ints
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
        self._record: list[Ints] = [keys_of([])]
        self._patient: list[int] = []
        self._encounter: list[int] = []
        self._status: list[int] = []
        self._meta: list[Meta | None] = []
        # Only for the few Observations concerned
        self._events: list[int] = []
        self._about_another: list[int] = []
        self._origins = defaultdict[int, int](int)
        self._holder: dict[int, int] = {}  # of each contained Observation
        # One entry per value
        self._source: list[int] = []
        self._reading: list[int] = []
        self._value: list[float] = []
        self._flags: dict[int, int] = {}

    def add(self, observations: list[Observation]) -> list[Observation]:
        """Returns those that have a topic, and so are events."""
        first = len(self._meta)
        self._record.append(keys_of([each.id or _content(each) for each in observations]))
        subjects = as_bytes([each.subject for each in observations])
        encounters = as_bytes([each.encounter for each in observations])
        self._patient += (patients := list(map(self._patients.__getitem__, subjects)))
        if not all(patients):
            self._about_another += (
                index
                for index, subject in enumerate(subjects, start=first)
                if _NOT_A_PATIENT.search(subject)
            )
        self._encounter += map(self._encounters.__getitem__, encounters)
        self._status += map(self._statuses.__getitem__, [each.status for each in observations])
        self._meta += [each.meta for each in observations]
        self._dating.add(observations)

        parts: list[Valued] = []
        sources: list[int] = []
        worded: list[Observation] = []
        members: list[tuple[int, Observation]] = []
        has_site = False
        for index, each in enumerate(observations, start=first):
            if each.body_site or each.method:
                has_site = True
            if each.focus:
                self._note_focus(index, each)
            if each.specimen and (each.component or self.meanings[bytes(each.code)]):
                self.specimens.add(index, each.specimen, each.contained)
            if each.component or each.has_member:
                own = each.component or ()
                valued = has_value(each)
                own = (each, *own) if valued else own
                worded += () if valued and not each.value_quantity else (each,)
                if origins := self._of_panel[bytes(each.code)]:
                    self._origins[index] |= origins
                if each.contained and each.has_member:
                    members += ((index, member) for member in members_of(each))
                parts += own
                sources += [index] * len(own)
            else:
                parts.append(each)
                sources.append(index)

        if has_site:
            self._note_origins(first, [each.body_site for each in observations], self._of_site)
            self._note_origins(first, [each.method for each in observations], self._of_method)

        plain, source, reading, value = self._plain, self._source, self._reading, self._value
        codes = as_bytes([part.code for part in parts])
        for index, part, code in zip(sources, parts, codes, strict=True):
            quantity = part.value_quantity
            if quantity is None or quantity.value is None or quantity.comparator:
                self._add_unusual(index, part, code)
                if type(part) is Observation and part is observations[index - first]:
                    worded.append(part)
            else:
                label = code, quantity.code, quantity.unit
                source.append(index)
                reading.append(plain.get(label) or self._add_label(label))
                value.append(quantity.value)
        if self._urine_volumes and not self._urine_volumes.isdisjoint(codes):
            for index, code in zip(sources, codes, strict=True):
                if code in self._urine_volumes and is_laboratory_sample(
                    observations[index - first]
                ):
                    self._origins[index] |= LABORATORY_SAMPLE
        events = [each for each in worded if self.topics[bytes(each.code)]]
        if events:
            found = set(map(id, events))
            self._events += (
                first + at for at, each in enumerate(observations) if id(each) in found
            )
        if members:
            for index, (holder, _) in enumerate(members, start=len(self._meta)):
                self._holder[index] = holder
                self._origins[index] |= self._of_panel[bytes(observations[holder - first].code)]
            events += self.add([member for _, member in members])
        return events

    def __len__(self) -> int:
        """Contained Observations are part of the resource that holds them."""
        return len(self._meta) - len(self._holder)

    def finish(
        self, specimens: Mapping[str, Sample], rejected: Counter[str]
    ) -> tuple[Measurements, Versions, Outcomes]:
        record, patient = np.concatenate(self._record), np.fromiter(self._patient, np.int64)
        encounter = np.fromiter(self._encounter, np.int64)
        state = states(self._status, self._meta)
        current = current_versions(record, patient, self._status, self._meta)
        members, holders = list(self._holder), list(self._holder.values())
        record[members], current[members] = record[holders], current[holders]
        withdrawn = state == WITHDRAWN
        withdrawn[members] |= withdrawn[holders]
        source, reading = np.fromiter(self._source, np.intp), np.fromiter(self._reading, np.intp)

        def marked(observations: Iterable[int]) -> Bools:
            mask = np.zeros(len(record), dtype=bool)
            mask[list(observations)] = True
            return mask[source]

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
            flags=_sparse(self._flags, len(source))
            | marked(dating.approximate) * Flag.APPROXIMATE_TIME,
            value=np.fromiter(self._value, np.float64),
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
            if flags:
                self._flags[len(self._source)] = flags
            self._source.append(index)
            self._reading.append(self.readings.number(label, reading))
            self._value.append(value)

    def _note_focus(self, index: int, observation: Observation) -> None:
        for focus in observation.focus or ():
            # A focus on a device or a tube still describes the patient, but for its temperature.
            person = target(focus, "Patient") or target(focus, "RelatedPerson")
            if key_of(person) != self._patient[index] and (person or not focus.reference):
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
