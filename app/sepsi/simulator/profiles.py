"""The ways in which FHIR servers differ. Each vendor's values are in profiles.toml."""

import math
from importlib.resources import files
from typing import Literal

import msgspec

from sepsi.errors import ConfigurationError


class Notice(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    code: str
    text: str


class TypeRules(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    requires: tuple[tuple[str, ...], ...] = ()  # one parameter from each group
    unsupported: tuple[str, ...] = ()
    exclusive: tuple[str, ...] = ()  # at most one of these
    needs_prefix_and_time: tuple[str, ...] = ()


class Profile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    page_default: int = 100
    page_cap: int = 10_000
    page_fill: float = 1.0  # the share of the size asked for that a page holds
    page_life: float = math.inf  # seconds until a next link gives 410
    page_parameter: str = "_page"
    warn_when_capped: bool = False
    link_at_base: bool = False
    link_internal_host: bool = False
    total: bool = True
    order: str = "_lastUpdated"
    sorts: tuple[str, ...] = ("_id", "_lastUpdated", "date", "effective-time")
    max_sort_fields: int = 4
    offset_limit: float = math.inf  # lifted by _sort=_lastUpdated with a _count of 20 or more
    search_cache: float = 0  # seconds for which a repeated search gets the earlier result
    unknown_parameters: Literal["refuse", "ignore"] = "refuse"  # strict handling always refuses
    unsupported: tuple[str, ...] = ()  # treated as unknown
    one_patient: bool = False
    system_export: bool = True
    retry_header: str = "Retry-After"
    retry_value: str = "{seconds}"
    warning: Notice | None = None
    warning_when_empty: Notice | None = None
    types: dict[str, TypeRules] = {}


PROFILES = msgspec.toml.decode(
    files("sepsi.simulator").joinpath("profiles.toml").read_bytes(), type=dict[str, Profile]
)


def profile_named(name: str) -> Profile:
    if name not in PROFILES:
        raise ConfigurationError(f"No server profile {name!r}. Choose from {', '.join(PROFILES)}.")
    return PROFILES[name]
