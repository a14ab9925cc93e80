"""The part of a site file that says how to read a hospital's data, whatever their format."""

from typing import Annotated, Literal

import msgspec

from sepsi.clinical.record.facts import Setting

Positive = Annotated[float, msgspec.Meta(gt=0)]

IGNORE = "ignore"
BLOOD_PRESSURE = "blood_pressure"  # a panel, or both pressures in one text such as "120/80"


class LocalCode(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    signal: str
    unit: str = ""  # assumed when a value comes without one
    value: float | None = None  # the code's presence means this value
    answers: dict[str, float] = {}
    on_ventilator: bool = False  # a value also shows that the patient is ventilated


class Encounters(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    # Listing what to leave out means that an unforeseen class is watched, not missed.
    ignored_classes: tuple[str, ...] = ("AMB", "FLD", "HH", "PRENC", "VR")

    @property
    def ignored(self) -> set[str]:
        return {kind.upper() for kind in self.ignored_classes}


class SiteRules(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    encounters: Encounters = Encounters()
    codes: dict[str, dict[str, str | LocalCode]] = {}  # by system, then code
    units: dict[str, dict[str, Positive]] = {}  # by signal, then spelling: the factor to its unit
    wards: dict[str, Literal["emergency", "ward", "intensive_care"]] = {}  # by name or id
    topics: dict[str, tuple[str, ...]] = {}  # further codes for each topic of data/events.toml

    def local_codes(self) -> dict[tuple[str, str], LocalCode]:
        return {
            (system, code): LocalCode(entry) if isinstance(entry, str) else entry
            for system, codes in self.codes.items()
            for code, entry in codes.items()
        }

    def ward_settings(self) -> dict[str, Setting]:
        return {name.strip().casefold(): setting for name, setting in self.wards.items()}

    def local_topics(self) -> dict[str, str]:
        return {code: topic for topic, codes in self.topics.items() for code in codes}
