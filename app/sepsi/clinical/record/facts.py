"""The facts that a source yields beside measurements, each under the id that its source gave it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

import msgspec


class _Record(msgspec.Struct, frozen=True, gc=False, omit_defaults=True, tag=True):
    """Stored as JSON: a field may be added with a default, but not renamed."""

    id: str


class Person(_Record, frozen=True):
    birth: int | None = None
    sex: Literal["female", "male"] | None = None
    name: str = ""
    number: str = ""  # the medical record number
    replaced_by: str = ""
    replaces: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()  # other names that references may use


class Contact(_Record, frozen=True):
    """One Encounter."""

    patient: str
    state: Literal["open", "closed", "void"]
    kind: str = ""
    start: int | None = None
    end: int | None = None
    part_of: str = ""
    places: tuple[tuple[str, str], ...] = ()  # id and display name of where the patient is now
    aliases: tuple[str, ...] = ()


class Diagnosis(_Record, frozen=True):
    patient: str
    codes: tuple[str, ...] = ()  # ICD-10 without dots; none when refuted or coded otherwise
    encounter: str = ""
    recorded: int | None = None
    on_problem_list: bool = False


class Place(_Record, frozen=True):
    name: str = ""
    kind: str = ""  # FHIR's physical type: "bd" bed, "ro" room, "wa" ward
    part_of: str = ""


Record = Person | Contact | Diagnosis | Place


@dataclass
class Records:
    people: dict[str, Person] = field(default_factory=dict)
    contacts: dict[str, Contact] = field(default_factory=dict)
    diagnoses: dict[str, Diagnosis] = field(default_factory=dict)
    places: dict[str, Place] = field(default_factory=dict)

    def add(self, records: Iterable[Record]) -> None:
        for record in records:
            match record:
                case Contact():
                    self.contacts[record.id] = record
                case Person():
                    self.people[record.id] = record
                case Diagnosis():
                    self.diagnoses[record.id] = record
                case Place():
                    self.places[record.id] = record

    def all(self) -> list[Record]:
        return [
            *self.people.values(),
            *self.contacts.values(),
            *self.diagnoses.values(),
            *self.places.values(),
        ]
