"""Vendor differences as data, read from profiles.toml."""

import tomllib
from importlib.resources import files

from pydantic import BaseModel, ConfigDict


class Profile(BaseModel):
    """What a kind of server can do, and how to ask it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    per_patient: bool  # every search must name one patient
    last_updated: frozenset[str]  # resource types that can be searched by _lastUpdated
    ids_per_search: int  # how many ids or patients may be joined by commas
    page_size: int
    categories: tuple[str, ...]  # of Observations, where a search has to name some
    optional_categories: tuple[str, ...]  # searched too, if the server allows
    signals_by_code: tuple[str, ...]  # in no category: searched by code, as are the site's codes
    search_parameters: dict[str, str]  # added to every search
    overlap_minutes: float  # how late a write may become visible to searches
    optional_types: frozenset[str]  # resource types that the server may not offer
    scope: str  # the OAuth scope for one resource {type} on the server at {url}
    write_scope: str  # the same, for writing it
    scope_types: tuple[str, ...]  # resource types that a token is requested for
    further_scope_types: tuple[str, ...]  # and those that are left out if it is then refused


_TABLES = tomllib.loads(files(__package__).joinpath("profiles.toml").read_text("utf-8"))
PROFILES = {name: Profile(name=name, **_TABLES["generic"] | own) for name, own in _TABLES.items()}
