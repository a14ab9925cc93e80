"""Observations to checked measurements. This is the hot path, so it works column by column."""

from collections import Counter
from collections.abc import Mapping
from datetime import tzinfo
from functools import partial
from itertools import count

import msgspec
import numpy as np

from sepsi.clinical.arrays import Bools, Ints
from sepsi.clinical.intake.codes import Codes
from sepsi.clinical.intake.events import Topics
from sepsi.clinical.intake.results import NO_TIME, Context, Outcomes, Readings, is_arterial
from sepsi.clinical.record.measurements import DAY, Flag, Measurements, key_of, keys_of
from sepsi.clinical.signals import SIGNALS
from sepsi.clinical.site_rules import LocalCode
from sepsi.sources.batch import WITHDRAWN, Versions
from sepsi.sources.fhir.reading import times
from sepsi.sources.fhir.reading.decoding import Memo, as_bytes, contained, decode_part
from sepsi.sources.fhir.reading.references import target
from sepsi.sources.fhir.reading.values import has_value, raw_term, unusual_values
from sepsi.sources.fhir.reading.versions import current_versions, state_of_status, states
from sepsi.sources.fhir.reading.wire import Meta, Observation, Reference, Specimen, Valued

Label = tuple[bytes, str | None, str | None]  # a code as sent, with its unit's two spellings


class ObservationReader:
    def __init__(self, codes: Codes, topics: Topics, zone: tzinfo) -> None:
        self._codes, self._zone = codes, zone
        self.meanings = Memo[bytes, LocalCode | None](lambda raw: codes.match(raw_term(raw)))
        self.topics = Memo[bytes, str](lambda raw: topics.of(raw_term(raw)))
        self._patients = Memo[bytes, int](lambda raw: _reference_key(raw, "Patient"))
        self._encounters = Memo[bytes, int](lambda raw: _reference_key(raw, "Encounter"))
        self._times = Memo[str | None, int | None](partial(times.moment, zone=self._zone))
        self._statuses = Memo(state_of_status)
        self._plain: dict[Label, int] = {}
        self.readings = Readings[Label]((b"", None, None))
        # One entry per Observation
        self._record: list[Ints] = [keys_of([])]
        self._patient: list[int] = []
        self._encounter: list[int] = []
        self._time: list[int | None] = []
        self._status: list[int] = []
        self._meta: list[Meta | None] = []
        # Only for the few Observations concerned
        self._spans: dict[int, int] = {}
        self._approximate: list[int] = []
        self._date_only: list[int] = []
        self._about_another: list[int] = []
        self._arterial: list[int] = []
        self._specimens: dict[int, str] = {}
        # One entry per value
        self._source: list[int] = []
        self._reading: list[int] = []
        self._value: list[float] = []
        self._flags: dict[int, int] = {}

    def add(self, observations: list[Observation]) -> list[Observation]:
        """Returns those that have a topic, and so are events."""
        first = len(self)
        self._record.append(keys_of([each.id or _content(each) for each in observations]))
        subjects = as_bytes([each.subject for each in observations])
        encounters = as_bytes([each.encounter for each in observations])
        self._patient += map(self._patients.__getitem__, subjects)
        self._encounter += map(self._encounters.__getitem__, encounters)
        self._status += map(self._statuses.__getitem__, [each.status for each in observations])
        self._meta += [each.meta for each in observations]
        stated = [each.effective_date_time for each in observations]
        when = times.rfc_3339_moments(stated) or list(map(self._times.__getitem__, stated))
        self._time += when

        parts: list[Valued] = []
        sources: list[int] = []
        worded: list[Observation] = []
        for index, each, time in zip(count(first), observations, when, strict=False):
            if time is None or each.focus or each.specimen:
                self._note_context(index, each)
            if each.component or each.has_member:
                own = _parts(each)
                worded += () if has_value(each) and not each.value_quantity else (each,)
                parts += own
                sources += [index] * len(own)
            else:
                parts.append(each)
                sources.append(index)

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
        return [each for each in worded if self.topics[bytes(each.code)]]

    def __len__(self) -> int:
        return len(self._time)

    def wanted_specimens(self) -> set[str]:
        """Specimens that decide whether a blood gas is arterial."""
        return set(self._specimens.values())

    def finish(
        self, specimens: Mapping[str, Specimen], rejected: Counter[str]
    ) -> tuple[Measurements, Versions, Outcomes]:
        record, patient = np.concatenate(self._record), np.array(self._patient, np.int64)
        encounter = np.array(self._encounter, np.int64)
        state = states(self._status, self._meta)
        current = current_versions(record, self._meta)
        source, reading = np.array(self._source, np.intp), np.array(self._reading, np.intp)

        def marked(observations: list[int]) -> Bools:
            mask = np.zeros(len(record), dtype=bool)
            mask[observations] = True
            return mask[source]

        arterial = self._arterial + [
            index for index, name in self._specimens.items() if _is_arterial(specimens.get(name))
        ]
        stated = Measurements.of(
            record=record[source],
            patient=patient[source],
            encounter=encounter[source],
            time=np.array(self._time, np.int64)[source],
            span=_sparse(self._spans, len(record))[source],
            flags=_sparse(self._flags, len(source))
            | marked(self._approximate) * Flag.APPROXIMATE_TIME,
            value=self._value,
        )
        context = Context(
            current=current[source],
            withdrawn=state[source] == WITHDRAWN,
            date_only=marked(self._date_only),
            about_someone_else=marked(self._about_another),
            arterial=marked(arterial),
        )
        measurements, outcomes = self.readings.check(stated, reading, context, rejected)
        return measurements, Versions(record[current], patient[current], state[current]), outcomes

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

    def _note_context(self, index: int, observation: Observation) -> None:
        if self._time[index] is None:
            time = self._other_time(index, observation)
            self._time[index] = NO_TIME if time is None else time
        for focus in observation.focus or ():
            # A focus on a device or a tube still describes the patient.
            person = target(focus, "Patient") or target(focus, "RelatedPerson")
            if key_of(person) != self._patient[index] and (person or not focus.reference):
                self._about_another.append(index)
        meaning = self.meanings[bytes(observation.code)]
        signal = meaning and SIGNALS.get(meaning.signal)
        if (specimen := observation.specimen) and signal and signal.if_arterial:
            own = contained(observation.contained, specimen.reference or "", Specimen)
            if _is_arterial(own) or is_arterial((), [specimen.display or ""]):
                self._arterial.append(index)
            elif own is None and (name := target(specimen, "Specimen")):
                self._specimens[index] = name

    def _other_time(self, index: int, observation: Observation) -> int | None:
        moments, period = self._times, observation.effective_period
        stated = observation.effective_instant or observation.effective_date_time
        if period is not None:
            stated = period.end or period.start
            start, end = moments[period.start], moments[period.end]
            if start is not None and end is not None and 0 < end - start < 7 * DAY:
                self._spans[index] = end - start
        elif (timing := observation.effective_timing) and timing.event:
            stated = timing.event[-1]
        if (time := moments[stated]) is not None:
            return time
        self._approximate.append(index)
        issued, day_end = moments[observation.issued], times.latest(stated, self._zone)
        if day_end is None or (issued is not None and day_end - DAY < issued <= day_end):
            return issued
        self._date_only.append(index)
        return day_end


def _contained_members(panel: Observation) -> tuple[Valued, ...]:
    """Members held inside a panel arrive no other way, so they are read as its components."""
    members = (
        contained(panel.contained, member.reference or "", Observation)
        for member in panel.has_member or ()
    )
    return tuple(
        part
        for member in members
        if member and state_of_status(member.status) != WITHDRAWN
        for part in ((member,) if has_value(member) else ()) + (member.component or ())
    )


def _reference_key(raw: bytes, resource_type: str) -> int:
    return key_of(target(decode_part(raw, Reference), resource_type))


def _parts(panel: Observation) -> tuple[Valued, ...]:
    own = (panel,) if has_value(panel) else ()
    return (*own, *(panel.component or ()), *(_contained_members(panel) if panel.contained else ()))


def _content(observation: Observation) -> str:
    """Without an id, only an exact copy counts as the same resource."""
    return msgspec.json.encode(observation).decode(errors="replace")


def _sparse(entries: dict[int, int], size: int) -> Ints:
    column = np.zeros(size, np.int64)
    column[list(entries)] = list(entries.values())
    return column


def _is_arterial(specimen: Specimen | None) -> bool:
    kind = specimen and specimen.type
    return kind is not None and is_arterial(kind.codes(), kind.words())
