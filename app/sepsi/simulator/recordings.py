"""FHIR and PhysioNet files as the resources that a replay plays."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from sepsi.clinical.record.measurements import key_of
from sepsi.clinical.signals import SIGNALS
from sepsi.clinical.stays.stay import YEAR
from sepsi.errors import InputError
from sepsi.runtime.clock import to_datetime
from sepsi.simulator import resources
from sepsi.simulator.elements import Resource
from sepsi.site import Site
from sepsi.sources.fhir import files as fhir
from sepsi.sources.fhir.reading.decoding import UNREADABLE
from sepsi.sources.files import find_files
from sepsi.sources.physionet import files as physionet

MOST_PHYSIONET_STAYS = 500  # a large hospital's intensive care, and quick to load
_ADMITTED = 1_700_002_800  # a round hour; PhysioNet has no dates, and the replay moves it
_UCUM = {"°C": "Cel", "mmHg": "mm[Hg]", "10^9/L": "10*9/L", "fraction": "1", "pH": "[pH]"}


def recorded_resources(paths: Sequence[Path]) -> Iterator[Resource]:
    found = find_files(paths)
    for path in found.pop(fhir.FORMAT, ()):
        yield from _documents(path)
    psv = found.pop(physionet.FORMAT, None)
    for other in found:
        raise InputError(f"{other.name} files cannot be replayed.")
    if psv:
        yield from _physionet(psv[:MOST_PHYSIONET_STAYS])


def _documents(path: Path) -> Iterator[Resource]:
    texts: list[bytes] = []
    fhir.feed_fhir_file(path, texts.append, texts.extend)
    for text in filter(bytes.strip, texts):
        try:
            document = msgspec.json.decode(text)
        except UNREADABLE:
            raise InputError(f"{path}: not UTF-8 JSON") from None
        document = _without_nulls(document) if b"null" in text else document
        yield from document if isinstance(document, list) else [document]


def _without_nulls(value: Any) -> Any:
    """FHIR forbids them, but exports write them for what is absent."""
    if isinstance(value, dict):
        return {name: _without_nulls(each) for name, each in value.items() if each is not None}
    if isinstance(value, list):
        return [_without_nulls(each) for each in value if each is not None]
    return value


def _physionet(files: Sequence[Path]) -> Iterator[Resource]:
    cohort = physionet.read(files, Site()).cohort(Site())
    yield resources.location("icu", "Intensive care", role="ICU")
    for stay in cohort.stays:
        born = (
            None
            if stay.age is None
            else to_datetime(_ADMITTED - stay.age * YEAR).date().isoformat()
        )
        yield resources.patient(
            stay.id, birth_date=born, gender=stay.sex or "unknown", name=stay.id
        )
        end = _ADMITTED + (stay.end or 0)
        yield resources.encounter(
            stay.id, stay.id, _ADMITTED, end, locations=[("icu", _ADMITTED, end)]
        )
    names = {key_of(stay.id): stay.id for stay in cohort.stays}
    signals = {signal.id: signal for signal in SIGNALS.values()}
    values = cohort.measurements
    columns = (values.patient, values.signal, values.time, values.value)
    for patient, number, time, value in zip(*(column.tolist() for column in columns), strict=True):
        signal, name = signals[number], names[patient]
        unit = _UCUM.get(signal.unit, signal.unit)
        yield resources.observation(
            signal.loinc[0], value, unit, _ADMITTED + time, patient=name, encounter=name
        )
