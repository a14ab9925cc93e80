"""A stay's verdict under one definition of sepsis, and what the definitions work from."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Literal, get_args

import msgspec
import numpy as np

from sepsi.clinical.arrays import Ints
from sepsi.clinical.hours import ADULT_AGE
from sepsi.clinical.infection.care import (
    NO_SOURCES,
    OF_DRUGS,
    Care,
    CareReader,
    Sources,
    events_by_stay,
)
from sepsi.clinical.record.directory import Directory
from sepsi.clinical.record.facts import Diagnosis, Records
from sepsi.clinical.record.measurements import DAY, Measurements
from sepsi.clinical.site_rules import SiteRules
from sepsi.clinical.stays.stay import Stay, assign

Definition = Literal["sepsis3", "ase", "icd"]
DEFINITIONS: tuple[Definition, ...] = get_args(Definition)

CHILD = "A child, and the definition is for adults"
NO_MEDICATIONS = "No medication orders or doses in the data"
ONLY_INTENSIVE_CARE = "Only intensive care's medications are in the data"
NO_CULTURES = "No cultures in the data"
NO_MEASUREMENTS = "Infection without any measure of organ function"
STILL_OPEN = "Too early to say in an open stay"
_ON_ADMISSION = 2 * DAY
_NEARLY_ALL = 0.9  # a step-down ward may share the unit's system


class Label(msgspec.Struct, frozen=True, omit_defaults=True):
    """Stored as JSON. The evidence is that of the first episode of sepsis, or else of infection."""

    septic: bool | None  # None: it cannot be judged
    onset: int | None = None
    suspected_infection: int | None = None  # the stay's first
    present_on_admission: bool | None = None
    culture: str = ""  # the kind of specimen
    culture_time: int | None = None
    antimicrobial: str = ""
    antimicrobial_time: int | None = None
    antimicrobial_days: int | None = None
    organs: tuple[str, ...] = ()
    organ_time: int | None = None
    sofa: int | None = None
    sofa_baseline: int | None = None
    codes: tuple[str, ...] = ()
    reason: str = ""  # why the verdict or the onset is missing


@dataclass(frozen=True)
class Histories:
    """Whole stays with their record. Each list has an entry for every stay."""

    stays: Sequence[Stay]
    measurements: Measurements
    records: Records
    site: SiteRules
    known_sources: Sources = NO_SOURCES  # what the hospital's data hold beyond `records`

    @cached_property
    def directory(self) -> Directory:
        return Directory(self.records)

    @cached_property
    def owner(self) -> Ints:
        return assign(self.stays, self.measurements)

    @cached_property
    def reader(self) -> CareReader:
        return CareReader(self.site)

    @cached_property
    def care(self) -> list[Care]:
        events = filter(self.reader.meaning, self.records.events.values())
        return self.reader.by_stay(self.stays, map(self.directory.resolve_event, events))

    @cached_property
    def sources(self) -> Sources:
        own = self.reader.sources(self.records.events.values())
        return Sources(*map(max, own, self.known_sources))

    @cached_property
    def diagnoses(self) -> list[list[Diagnosis]]:
        """Those that were coded for the stay."""
        by_contact = defaultdict(list)
        for each in self.records.diagnoses.values():
            by_contact[self.directory.encounter(each.encounter)].append(each)
        return [
            [each for name in (stay.id, *stay.parts) for each in by_contact.get(name, ())]
            for stay in self.stays
        ]

    def only(self, chosen: Iterable[int]) -> tuple[list[Stay], Measurements]:
        """Some of the stays, in order, with their measurements."""
        wanted = np.zeros(len(self.stays) + 1, bool)
        wanted[list(chosen)] = True
        stays = [self.stays[at] for at in np.flatnonzero(wanted).tolist()]
        return stays, self.measurements[wanted[self.owner]]

    def obstacle(self, at: int) -> str:
        """Why a definition that rests on an adult's treatment cannot judge the stay."""
        stay = self.stays[at]
        if stay.age is not None and stay.age < ADULT_AGE:
            return CHILD
        if not self.sources.medications:
            return NO_MEDICATIONS
        if not self.sources.cultures:
            return NO_CULTURES
        unseen = self.care[at].cultures and not _in_intensive_care(stay)
        return ONLY_INTENSIVE_CARE if unseen and self._only_intensive_care_gives_drugs else ""

    @cached_property
    def _only_intensive_care_gives_drugs(self) -> bool:
        """As in an export from a unit's own charting system, beside the hospital's laboratory."""
        if self.known_sources.medications or not any(map(_in_intensive_care, self.stays)):
            return False
        drugs = [each for each in self.records.events.values() if each.kind in OF_DRUGS]
        if any(each.kind == "medication_order" for each in drugs):
            return False
        by_stay = events_by_stay(self.stays, map(self.directory.resolve_event, drugs))
        in_unit = list(map(_in_intensive_care, compress(self.stays, by_stay)))
        return sum(in_unit) >= _NEARLY_ALL * len(in_unit)


def _in_intensive_care(stay: Stay) -> bool:
    return any(move.setting == "intensive_care" for move in stay.moves)


def began_on_admission(stay: Stay, onset: int) -> bool:
    return onset <= stay.start + _ON_ADMISSION
