"""Who is who: resolves other names for patients and Encounters, merges and places."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from msgspec import structs

from sepsi.clinical.arrays import Ints, look_up
from sepsi.clinical.record.facts import Contact, Event, Person, Place, Records
from sepsi.clinical.record.measurements import Measurements, key_of

BED_KINDS = ("bd", "ro")
_DEEPEST_CHAIN = 10  # also ends a chain that loops


class Directory:
    def __init__(self, records: Records) -> None:
        self._records = records
        self._patient_ids = _by_alias(records.people.values())
        self._encounter_ids = _by_alias(records.contacts.values())
        self._place_ids = _by_alias(records.places.values())
        self._replaced_by = {
            self.patient(old): person.id
            for person in records.people.values()
            for old in person.replaces
        } | {
            person.id: self.patient(person.replaced_by)
            for person in records.people.values()
            if person.replaced_by
        }
        self._merged: dict[str, list[str]] = {}
        for old in sorted(self._replaced_by):
            if (survivor := self.survivor(old)) != old:
                self._merged.setdefault(survivor, []).append(old)

    def patient(self, name: str) -> str:
        return name if name in self._records.people else self._patient_ids.get(name, name)

    def encounter(self, name: str) -> str:
        return name if name in self._records.contacts else self._encounter_ids.get(name, name)

    def place(self, name: str) -> Place | None:
        places = self._records.places
        return places.get(name) or places.get(self._place_ids.get(name, name))

    def survivor(self, name: str) -> str:
        """The record that a patient was merged into, or their own."""
        name = self.patient(name)
        return root_of(name, self._replaced_by) if name in self._replaced_by else name

    def patient_of(self, patient: str, encounter: str) -> str:
        """Whom a fact is about, which may name only its contact."""
        contact = None if patient else self._records.contacts.get(self.encounter(encounter))
        return self.survivor(contact.patient if contact else patient)

    def merged_into(self, survivor: str) -> tuple[str, ...]:
        return tuple(self._merged.get(survivor, ()))

    def patient_keys(self, keys: Ints) -> Ints:
        return look_up(self._patient_keys, keys, keys)

    @cached_property
    def _patient_keys(self) -> dict[int, int]:
        return _keys(self._patient_ids, self._records.people)

    @cached_property
    def _encounter_keys(self) -> dict[int, int]:
        return _keys(self._encounter_ids, self._records.contacts)

    def resolve(self, measurements: Measurements) -> Measurements:
        """Point references at ids, and take a missing patient from the Encounter."""
        encounter = look_up(self._encounter_keys, measurements.encounter, measurements.encounter)
        patient = self.patient_keys(measurements.patient)
        if not patient.all():
            of_contact = {
                key_of(contact.id): key_of(self.patient(contact.patient))
                for contact in self._records.contacts.values()
            }
            patient = np.where(patient == 0, look_up(of_contact, encounter, 0), patient)
        return replace(measurements, patient=patient, encounter=encounter)

    def resolve_event(self, event: Event) -> Event:
        """As `resolve`."""
        if event.patient in self._records.people and event.encounter in self._records.contacts:
            return event
        encounter = self.encounter(event.encounter)
        contact = self._records.contacts.get(encounter)
        patient = self.patient(event.patient or (contact.patient if contact else ""))
        return structs.replace(event, patient=patient, encounter=encounter)

    def is_located(self, contact: Contact) -> bool:
        """Whether every Location that says where the patient is has been read."""
        names, places = [name for name, _ in contact.places], self._records.places
        for _ in range(_DEEPEST_CHAIN):
            if not (names := [name for name in names if name and "|" not in name]):
                break
            if any(name not in places for name in names):
                return False
            names = [places[name].part_of for name in names]
        return True

    def whereabouts(self, contact: Contact) -> tuple[str, str]:
        """The names of the ward and the bed."""
        return ward_and_bed(self.surroundings(contact.places))

    def surroundings(self, named: Sequence[tuple[str, str]]) -> list[Place]:
        """Places by id and display name, the last first, each with those that hold it."""
        places: list[Place] = []
        for name, display in reversed(named):
            place = self.place(name) or Place(name, display or name)
            for _ in range(_DEEPEST_CHAIN):
                places.append(place if place.name else structs.replace(place, name=display))
                if (parent := self.place(place.part_of)) is None:
                    break
                place = parent
        return places


def ward_and_bed(places: Sequence[Place]) -> tuple[str, str]:
    beds = [place for kind in BED_KINDS for place in places if place.kind == kind]
    wards = [place for place in places if place.kind == "wa"] or [
        place for place in places if place.kind not in BED_KINDS
    ]
    return wards[0].name if wards else "", beds[0].name if beds else ""


def root_of(name: str, parents: Mapping[str, str]) -> str:
    """The end of a chain of ids. Of a loop it is the least, so that all its members agree."""
    chain = [name]
    while chain[-1] in parents:
        parent = parents[chain[-1]]
        if parent in chain:
            return min(chain[chain.index(parent) :])
        chain.append(parent)
    return chain[-1]


def _by_alias(records: Iterable[Person | Contact | Place]) -> dict[str, str]:
    """An identifier that two records share names neither."""
    ids: dict[str, str] = {}
    shared = {
        alias
        for record in records
        for alias in record.aliases
        if ids.setdefault(alias, record.id) != record.id
    }
    return {alias: name for alias, name in ids.items() if alias not in shared} if shared else ids


def _keys(ids: dict[str, str], own: Iterable[str]) -> dict[int, int]:
    return {key_of(alias): key_of(name) for alias, name in ids.items() if alias not in own}
