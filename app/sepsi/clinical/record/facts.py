"""The facts that a source yields beside measurements, each under the id that its source gave it."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from typing import Literal

import msgspec

Setting = Literal["emergency", "ward", "intensive_care", "unknown"]  # unknown counts as a ward
EventKind = Literal[
    "medication_order",
    "medication_statement",  # what the patient is said to take
    "dose",
    "infusion",
    "fluid",  # a crystalloid or colloid that was given
    "order",  # of anything but a medication
    "procedure",
    "specimen",
    "culture",
    "finding",  # an observation in words, such as the look of the skin
]
EventStatus = Literal["done", "active", "stopped", "planned", "not_given", "withdrawn"]

SEPSIS_LABEL = (
    "sepsis_label"  # the flag of a data set's own verdict on a stay; scoring never sees it
)
STAND_IN_PREFIX = "unread-"  # before a patient's id, for their contact that could not be read


class _Part(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    """Stored as JSON: a field may be added with a default, but not renamed."""


class _Record(_Part, frozen=True, tag=True):
    id: str


class Term(_Part, frozen=True, cache_hash=True):
    """A thing as its source coded and worded it."""

    codes: tuple[tuple[str, str], ...] = ()  # system and code
    words: tuple[str, ...] = ()

    @property
    def texts(self) -> tuple[str, ...]:
        return (*[code for _, code in self.codes], *self.words) if self.codes else self.words

    @classmethod
    def join(cls, terms: Iterable["Term"]) -> "Term":
        """With each code and word once."""
        terms = list(terms)
        codes = dict.fromkeys(code for term in terms for code in term.codes)
        return cls(tuple(codes), tuple(dict.fromkeys(w for term in terms for w in term.words)))

    def __add__(self, other: "Term") -> "Term":
        return Term(self.codes + other.codes, self.words + other.words)


class Move(_Part, frozen=True):
    """Where a patient lay over a period. A missing bound is that of the contact."""

    start: int | None = None
    end: int | None = None
    ward: str = ""  # beside a `place`, only what the reference called it
    bed: str = ""
    setting: Setting = "unknown"
    place: str = ""  # the id of a Place, which stay building turns into a ward and a bed


class Person(_Record, frozen=True):
    birth: int | None = None
    sex: Literal["female", "male"] | None = None
    name: str = ""
    number: str = ""  # the medical record number
    replaced_by: str = ""
    replaces: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()  # other names that references may use
    death: tuple[int, int] | None = None  # the earliest and latest time that the source allows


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
    moves: tuple[Move, ...] = ()
    service: tuple[str, ...] = ()  # codes and words for the kind of care
    origin: tuple[str, ...] = ()  # and for where the patient came from
    disposition: tuple[str, ...] = ()  # and for how it ended
    age: float | None = None  # years at the start, from a source that has no birth dates
    dated: bool = True  # false when times count from the start
    standard: str = ""  # the standard class that a hospital's own `kind` amounts to
    accounts: tuple[str, ...] = ()  # case numbers, which the contacts of one stay share
    planned: bool = False  # by its source's word; it is void until the patient is evidently there
    in_bed: bool = False  # its source says that the patient is at one of its places
    end_guessed: bool = False
    stands_in: bool = False  # for a contact that is known to exist, and could not be read

    @property
    def care(self) -> str:
        return self.standard or self.kind

    def is_of(self, classes: Container[str]) -> bool:
        return self.kind in classes or (self.standard in classes and bool(self.standard))


class Diagnosis(_Record, frozen=True):
    """A coded condition, or a flag that an observation or an order states."""

    patient: str
    codes: tuple[str, ...] = ()  # ICD-10 without dots; none when refuted or coded otherwise
    encounter: str = ""
    recorded: int | None = None
    on_problem_list: bool = False
    icd9: tuple[str, ...] = ()  # without dots
    snomed: tuple[str, ...] = ()
    onset: int | None = None
    abatement: int | None = None
    flag: str = ""  # stated outright; those that codes imply are in data/flags.toml
    status: Literal["active", "resolved", "absent", "withdrawn"] = "active"


class Event(_Record, frozen=True):
    """Something that was ordered, given, taken or done."""

    patient: str
    kind: EventKind
    what: Term = Term()  # of a mixture, with its ingredients' codes and words
    start: int | None = None  # of a bare date, its last second
    end: int | None = None
    encounter: str = ""
    recorded: int | None = None  # when it was ordered, stated or reported
    status: EventStatus = "done"
    route: Term = Term()  # of a culture, the kind of specimen
    amount: float | None = None
    unit: str = ""
    rate: float | None = None
    rate_unit: str = ""
    result: Term = Term()  # of a drug, the reason for it
    based_on: str = ""  # the id of the order or the specimen

    @property
    def name(self) -> str:
        return next(iter(self.what.words or self.what.texts), "")

    @property
    def time(self) -> int | None:
        return self.recorded if self.start is None else self.start

    @property
    def happened(self) -> bool:
        return self.status not in ("planned", "not_given", "withdrawn")


class Place(_Record, frozen=True):
    name: str = ""
    kind: str = ""  # FHIR's physical type: "bd" bed, "ro" room, "wa" ward
    part_of: str = ""
    roles: tuple[str, ...] = ()  # codes and words for what it is used for, such as "ICU"
    aliases: tuple[str, ...] = ()


Record = Person | Contact | Diagnosis | Place | Event


@dataclass
class Records:
    people: dict[str, Person] = field(default_factory=dict)
    contacts: dict[str, Contact] = field(default_factory=dict)
    diagnoses: dict[str, Diagnosis] = field(default_factory=dict)
    places: dict[str, Place] = field(default_factory=dict)
    events: dict[str, Event] = field(default_factory=dict)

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
                case Event():
                    self.events[record.id] = record

    def all(self) -> list[Record]:
        return [
            *self.people.values(),
            *self.contacts.values(),
            *self.diagnoses.values(),
            *self.places.values(),
            *self.events.values(),
        ]
