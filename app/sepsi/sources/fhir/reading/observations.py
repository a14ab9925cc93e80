"""Observations to checked measurements. This is the hot path, so it works column by column."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import count

import msgspec
import numpy as np

from sepsi.clinical.arrays import Bools, Floats, Ints
from sepsi.clinical.derived import URINE_DAY
from sepsi.clinical.record.measurements import (
    DAY,
    DECIMALS,
    HOUR,
    Flag,
    Measurements,
    key_of,
    keys_of,
)
from sepsi.clinical.signals import SIGNALS, VITAL_SIGNS
from sepsi.site import Site
from sepsi.sources.batch import WITHDRAWN, Versions
from sepsi.sources.fhir.reading import times
from sepsi.sources.fhir.reading.codes import Codes, Reading
from sepsi.sources.fhir.reading.decoding import Memo, as_bytes, contained, decode_part
from sepsi.sources.fhir.reading.references import target
from sepsi.sources.fhir.reading.values import has_value, unusual_values
from sepsi.sources.fhir.reading.versions import current_versions, state_of_status, states
from sepsi.sources.fhir.reading.wire import Meta, Observation, Reference, Specimen, Valued

Label = tuple[bytes, str | None, str | None]  # a code as sent, with its unit's two spellings

_NO_TIME = -(2**62)
_ARTERIAL_SPECIMEN = ("122552005", "BLDA")  # SNOMED CT and HL7 version 2
_VITAL = np.isin(np.arange(256), [SIGNALS[name].id for name in (*VITAL_SIGNS, "mean_bp")])
_URINE, _URINE_24H = SIGNALS["urine_output"].id, SIGNALS["urine_24h"].id
_IF_ARTERIAL = np.arange(256, dtype=np.uint8)
for _signal in SIGNALS.values():
    _IF_ARTERIAL[_signal.id] = SIGNALS[_signal.if_arterial or _signal.name].id


class ObservationReader:
    def __init__(self, site: Site, codes: Codes) -> None:
        self._codes, self._zone = codes, site.zone
        self._patients = Memo[bytes, int](lambda raw: _reference_key(raw, "Patient"))
        self._encounters = Memo[bytes, int](lambda raw: _reference_key(raw, "Encounter"))
        self._times = Memo[str | None, int | None](partial(times.moment, zone=self._zone))
        self._statuses = Memo(state_of_status)
        self._plain: dict[Label, int] = {}
        self.readings: list[tuple[Label, Reading]] = [((b"", None, None), Reading())]  # 0 is unused
        self._numbers: dict[tuple[object, ...], int] = {}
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

    def add(self, observations: list[Observation]) -> None:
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
        for index, each, time in zip(count(first), observations, when, strict=False):
            if time is None or each.focus or each.specimen:
                self._note_context(index, each)
            if each.component or each.has_member:
                own = _parts(each)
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
                self._add_unusual(index, part)
            else:
                label = code, quantity.code, quantity.unit
                source.append(index)
                reading.append(plain.get(label) or self._add_label(label))
                value.append(quantity.value)

    def __len__(self) -> int:
        return len(self._time)

    def wanted_specimens(self) -> set[str]:
        """Specimens that decide whether a blood gas is arterial."""
        return set(self._specimens.values())

    def finish(
        self, specimens: Mapping[str, Specimen], rejected: Counter[str]
    ) -> tuple[Measurements, Versions, Counter[tuple[int, str]]]:
        """Also counts the values by their index in `readings` and reason ("" when taken)."""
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
        time = np.array(self._time, np.int64)[source]
        span = _sparse(self._spans, len(record))[source]
        signal, value, span = self._convert(reading, span)
        flags = (
            _sparse(self._flags, len(source)) | marked(self._approximate) * Flag.APPROXIMATE_TIME
        )
        refusals = np.array([entry.refusal for _, entry in self.readings], dtype=object)
        problems = {
            "withdrawn": state[source] == WITHDRAWN,
            **{reason: (refusals == reason)[reading] for reason in sorted(set(refusals) - {""})},
            "implausible": np.isnan(value),
            "no_time": time == _NO_TIME,
            "date_only": marked(self._date_only) & _VITAL[signal],
            "no_patient": ((patient == 0) & (encounter == 0))[source],
            "about_someone_else": marked(self._about_another),
        }
        usable, outcomes = current[source], Counter[tuple[int, str]]()
        for reason, applies in [*problems.items(), ("", usable)]:
            for number, total in enumerate(np.bincount(reading[usable & applies]).tolist()):
                if total:
                    outcomes[number, reason] = total
                    if reason:
                        rejected[reason] += total
            if reason:
                usable &= ~applies
        measurements = Measurements.of(
            record=record[source],
            patient=patient[source],
            encounter=encounter[source],
            time=time,
            span=span * (signal == _URINE),
            signal=np.where(marked(arterial), _IF_ARTERIAL[signal], signal),
            flags=flags,
            value=value,
        )[usable]
        versions = Versions(record[current], patient[current], state[current])
        return _daily_urine(measurements), versions, outcomes

    def _convert(self, reading: Ints, span: Ints) -> tuple[Ints, Floats, Ints]:
        """Each value's signal, the first of its conversions that is plausible, and its span."""
        table = np.zeros((len(self.readings), 9))
        for row, (_, entry) in zip(table, self.readings, strict=True):
            if entry.signal and entry.conversions:
                about = (entry.signal.id, *entry.signal.plausible, entry.constant, entry.per_hour)
                row[:] = *about, *entry.conversions[0], *entry.conversions[-1]
        signal, low, high, constant, per_hour, *conversions = table.T
        raw, value = np.array(self._value), np.full(len(reading), np.nan)
        pending = np.flatnonzero(np.abs(raw) < 1e12)
        if per_hour.any():  # a rate without a period speaks for one hour only
            rates = pending[per_hour[reading[pending]] > 0]
            span[rates[span[rates] == 0]] = HOUR
            raw[rates] *= span[rates] / HOUR
        for factor, zero in (conversions[:2], conversions[2:]):
            at = reading[pending]
            tried = np.round((raw[pending] - zero[at]) * factor[at] + constant[at], DECIMALS)
            fits = (tried >= low[at]) & (tried <= high[at])
            value[pending[fits]] = tried[fits]
            pending = pending[~fits]
        return signal.astype(np.uint8)[reading], value, span

    def _number(self, label: Label, reading: Reading) -> int:
        key = (label, reading.signal and reading.signal.id, *reading[1:])
        if key not in self._numbers:
            self._numbers[key] = len(self.readings)
            self.readings.append((label, reading))
        return self._numbers[key]

    def _add_label(self, label: Label) -> int:
        reading = self._codes.reading(self._codes.meaning[label[0]], *label[1:])
        self._plain[label] = number = self._number(label, reading)
        return number

    def _add_unusual(self, index: int, part: Valued) -> None:
        quantity = part.value_quantity
        label = bytes(part.code), quantity and quantity.code, quantity and quantity.unit
        for reading, value, flags in unusual_values(part, self._codes):
            if flags:
                self._flags[len(self._source)] = flags
            self._source.append(index)
            self._reading.append(self._number(label, reading))
            self._value.append(value)

    def _note_context(self, index: int, observation: Observation) -> None:
        if self._time[index] is None:
            time = self._other_time(index, observation)
            self._time[index] = _NO_TIME if time is None else time
        for focus in observation.focus or ():
            # A focus on a device or a tube still describes the patient.
            person = target(focus, "Patient") or target(focus, "RelatedPerson")
            if key_of(person) != self._patient[index] and (person or not focus.reference):
                self._about_another.append(index)
        meaning = self._codes.meaning[bytes(observation.code)]
        signal = meaning and SIGNALS.get(meaning.signal)
        if (specimen := observation.specimen) and signal and signal.if_arterial:
            own = contained(observation.contained, specimen.reference or "", Specimen)
            if _is_arterial(own) or _says_arterial(specimen.display):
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


def _daily_urine(measurements: Measurements) -> Measurements:
    """A collection over a day or more is a daily total, not one hour's output."""
    daily = measurements.span >= URINE_DAY[0]
    if not daily.any():
        return measurements
    per_day = np.round(measurements.value * DAY / np.maximum(measurements.span, 1), DECIMALS)
    return replace(
        measurements,
        signal=np.where(daily, np.uint8(_URINE_24H), measurements.signal),
        value=np.where(daily, per_day, measurements.value),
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


def _says_arterial(text: str | None) -> bool:
    return "arteri" in (text or "").lower() and "ven" not in (text or "").lower()


def _is_arterial(specimen: Specimen | None) -> bool:
    kind = specimen and specimen.type
    return kind is not None and (
        any(code in _ARTERIAL_SPECIMEN for code in kind.codes())
        or any(map(_says_arterial, kind.words()))
    )
