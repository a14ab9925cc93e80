"""Files that each number their resources from 1 would make one patient of two."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from sepsi.clinical.record.directory import Directory
from sepsi.clinical.record.facts import Contact, Diagnosis, Event, Person, Records
from sepsi.clinical.stays.stay import YEAR
from sepsi.errors import InputError
from sepsi.sources.fhir.reading.versions import recency
from sepsi.sources.fhir.reading.wire import Meta

_Copy = tuple[object, Meta | None]


@dataclass
class Collisions:
    """Notes what is read under each id, and tells two resources from two versions of one."""

    _last: dict[Hashable, _Copy] = field(default_factory=dict)
    _pairs: list[tuple[str, _Copy, _Copy]] = field(default_factory=list)

    def note(self, resource_type: str, name: str, content: object, meta: Meta | None) -> None:
        """`content` is the resource's fact, or whatever else says what it is."""
        key, copy = (resource_type, name), (content, meta)
        if (before := self._last.get(key)) and before[0] != content:
            self._pairs.append((resource_type, before, copy))
        self._last[key] = copy

    def refuse(self, records: Records) -> None:
        directory = Directory(records) if self._pairs else None
        for resource_type, (one, its_meta), (other, meta) in self._pairs:
            if directory and _are_two(one, other, _is_revision(its_meta, meta), directory):
                raise InputError(
                    f"Two different {resource_type} resources have the same id, which would mix "
                    "patients up. Read each export on its own, or make the ids unique. If one "
                    "corrects the other, leave the older out."
                )


def _is_revision(one: Meta | None, other: Meta | None) -> bool:
    (version, updated), (next_version, next_updated) = recency(one), recency(other)
    return version != next_version or (not version and updated != next_updated)


def _are_two(one: object, other: object, revised: bool, directory: Directory) -> bool:
    match one, other:
        case Person() as first, Person() as second:
            return _are_two_people(first, second, revised)
        case (
            (Contact() | Diagnosis() | Event()) as old,
            (Contact() | Diagnosis() | Event()) as new,
        ):
            patients = {directory.survivor(each.patient) for each in (old, new) if each.patient}
            return len(patients) > 1 and not revised
        case frozenset() as codes, frozenset() as other_codes:
            return bool(codes and other_codes) and codes.isdisjoint(other_codes) and not revised
    return False


def _are_two_people(one: Person, other: Person, revised: bool) -> bool:
    """An unidentified patient gets a new name and birth date, but keeps the record number."""
    years = 0.0 if one.birth is None or other.birth is None else abs(one.birth - other.birth) / YEAR
    sex, name, number = (
        bool(first and second and first != second)
        for first, second in (
            (one.sex, other.sex),
            (one.name, other.name),
            (one.number, other.number),
        )
    )
    if revised:
        return years > 0 and name and number
    if one.number and one.number == other.number:
        return False
    return years > 1 or (years > 0) + sex + name + number > 1
