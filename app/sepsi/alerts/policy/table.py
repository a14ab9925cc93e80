"""The policy as it is written: data/policy.toml, with a site file's changes."""

import math
import re
from typing import Annotated, Any, Literal

import msgspec

from sepsi.clinical.signals import SIGNALS
from sepsi.clinical.tables import load_table
from sepsi.errors import ConfigurationError

SETTINGS = ("emergency", "ward", "intensive_care")

Level = Literal["off", "review", "high", "shock"]
Age = Annotated[float, msgspec.Meta(ge=0, le=200)]
Line = Annotated[str, msgspec.Meta(pattern=r"\A[^\n\r]{1,200}\Z")]
Limit = float | list[tuple[Age, float]]


class Trigger(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    label: Line
    when: str
    priority: Level
    guideline: Line
    emergency: Level | None = None
    ward: Level | None = None
    intensive_care: Level | None = None
    from_age: Age = 0
    under_age: Age = 200
    cleared_within_minutes: Annotated[int, msgspec.Meta(ge=0, le=30)] = 0

    def __post_init__(self) -> None:
        if self.from_age >= self.under_age:
            raise ValueError("from_age must be less than under_age")

    def level(self, setting: str) -> Level:
        """What is an emergency on a ward is routine in intensive care."""
        routine = setting == "intensive_care" and self.priority != "off"
        own: Level | None = getattr(self, setting)
        return own or ("review" if routine else self.priority)


class Table(msgspec.Struct, frozen=True):
    triggers: dict[str, Trigger]
    conditions: dict[str, str]
    limits: dict[str, Limit]
    lasts: dict[str, float]


_ENTRIES: dict[str, Any] = {
    "triggers": Trigger,
    "conditions": str,
    "limits": Limit,
    "lasts": Annotated[float, msgspec.Meta(gt=0, le=24 * 365)],
}


def mistake(where: str, what: str) -> ConfigurationError:
    return ConfigurationError(f"Site file, policy.{where}: {what}.")


def read_table(changes: dict[str, Any]) -> Table:
    """A site's entry replaces the shipped one; of a trigger, only the keys that it gives."""
    shipped = load_table("sepsi.alerts.policy", "policy")
    for section, entries in changes.items():
        if section not in _ENTRIES or not isinstance(entries, dict):
            raise mistake(section, f"the policy's tables are {', '.join(_ENTRIES)}")
    return Table(
        **{
            section: {
                name: _entry(section, name, shipped[section].get(name), entry)
                for name, entry in (shipped[section] | changes.get(section, {})).items()
            }
            for section in _ENTRIES
        }
    )


def _entry(section: str, name: str, shipped: Any, entry: Any) -> Any:
    where = f"{section}.{name}"
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
        raise mistake(where, "a name is up to 40 small letters, digits and underscores")
    if section == "lasts" and (name not in SIGNALS or SIGNALS[name].kind == "infusion"):
        raise mistake(where, "there is no measured signal of that name")
    if section == "triggers" and isinstance(entry, dict):
        if shipped is None and "when" not in entry:
            raise mistake(where, "no shipped trigger has that name, and a new one needs `when`")
        if shipped and entry is not shipped and entry.get("priority") in ("off", "review"):
            # Whoever quietens a trigger does not mean it to go on paging in one setting.
            shipped = {key: value for key, value in shipped.items() if key not in SETTINGS}
        entry = (shipped or {"guideline": "Local policy"}) | entry
    try:
        entry = msgspec.convert(entry, _ENTRIES[section])
    except msgspec.ValidationError as error:
        levels = "; a priority is off, review, high or shock" if "enum" in str(error) else ""
        raise mistake(where, f"{error}{levels}") from None
    if section == "limits":
        ages, numbers = zip(*rows_of(entry) or [(1, 0)], strict=True)
        if ages[0] or list(ages) != sorted(set(ages)) or not all(map(math.isfinite, numbers)):
            raise mistake(where, "give a number, or rows of [age, number] whose ages rise from 0")
    return entry


def rows_of(limit: Limit) -> list[tuple[float, float]]:
    return limit if isinstance(limit, list) else [(0, limit)]
