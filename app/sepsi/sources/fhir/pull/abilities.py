"""What a server can count and filter by, found out by asking and remembered."""

import msgspec

from sepsi.errors import FhirError
from sepsi.sources.fhir.http.client import FhirClient
from sepsi.sources.fhir.pull.searches import Parameters
from sepsi.sources.fhir.reading.decoding import decode_part

REFUSALS = ("not_found", "forbidden", "rejected")
_EXACT = {"_total": "accurate"}  # some servers count only when asked to


class _Resource(msgspec.Struct, rename="camel"):
    resource_type: str = ""


class _Entry(msgspec.Struct):
    resource: _Resource | None = None


class _Page(msgspec.Struct):
    total: int | None = None
    entry: list[_Entry] | None = None


class Abilities:
    def __init__(self, client: FhirClient) -> None:
        self._client = client
        self._filters: dict[tuple[str, str], bool] = {}
        self._takes_total = True

    def count(self, resource_type: str, query: Parameters, deadline: float) -> int | None:
        """None if the server refuses the search, or does not say."""
        asks = self._takes_total
        page = self._first(resource_type, query | _EXACT if asks else query, deadline)
        if page is None and asks and (page := self._first(resource_type, query, deadline)):
            self._takes_total = False
        return None if page is None else page.total

    def filters_by(
        self, resource_type: str, parameter: str, query: Parameters, deadline: float
    ) -> bool:
        """`query` matches nothing. A server that ignored the parameter would send all it has."""
        key = resource_type, parameter
        if key not in self._filters:
            page = self._first(resource_type, query, deadline)
            found = (page.entry or ()) if page else ()
            ignored = any(e.resource and e.resource.resource_type == resource_type for e in found)
            self._filters[key] = page is not None and not ignored
        return self._filters[key]

    def _first(self, resource_type: str, query: Parameters, deadline: float) -> _Page | None:
        try:
            body = next(self._client.search(resource_type, query | {"_count": "1"}, deadline))
        except FhirError as error:
            if error.kind in (*REFUSALS, "outcome"):
                return None
            raise
        return decode_part(body, _Page)
