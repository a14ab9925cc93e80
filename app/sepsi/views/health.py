"""Whether data are arriving and models load, as it is served."""

from typing import Literal

from typing_extensions import TypedDict

from sepsi.views import documented

FeedState = Literal["ok", "starting", "degraded", "silent", "down"]


@documented
class SourceHealth(TypedDict):
    name: str
    state: FeedState
    """`degraded`: the last pull was incomplete. `silent`: pulls bring no recent data."""
    last_success: str | None
    newest_data: str | None
    problem: str | None
    unavailable: list[str]
    """Resource types that the server does not let us read."""


@documented
class Feed(TypedDict):
    """Whether data are arriving. Unless this is `ok`, no alert does not mean no sepsis."""

    state: FeedState
    sources: list[SourceHealth]


@documented
class RefusedModel(TypedDict):
    """A promoted or shadow model that cannot be loaded: it is damaged, or from a later release."""

    name: str
    version: str
    role: str
    """`active` if it was promoted, or `shadow`."""
    problem: str
    stand_in: str | None
    """The version of the shipped model that scores in its place, if any does."""
