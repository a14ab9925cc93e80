"""A client for one FHIR server. Its errors and logs hold no patient data."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent import futures
from dataclasses import replace
from typing import Any, Self, TypeVar
from urllib.parse import quote, urlencode

import httpx
import msgspec

from sepsi.errors import FhirError
from sepsi.sources.fhir.http.connection import Connection
from sepsi.sources.fhir.http.paging import Page, onto_origin, read_page
from sepsi.sources.fhir.http.transport import (
    Limits,
    OnRequest,
    Request,
    Transport,
    http_date,
    json_object,
)
from sepsi.sources.fhir.reading.decoding import decode_mending

T = TypeVar("T")
Item = TypeVar("Item")

_PAGE_GONE = (400, 404, 410, 422)  # how servers answer a next link that they have forgotten
_JOINED_IDS_BYTES = 1500  # leaves room for the rest of a 2 KB URL


class FhirClient:
    """Safe to share between threads. Deadlines are `time.monotonic()` values.

    `on_request(resource_type, outcome, seconds)` is called after every HTTP request.
    """

    def __init__(
        self,
        connection: Connection,
        on_request: OnRequest | None = None,
        limits: Limits | None = None,
    ) -> None:
        self.connection = connection
        self.profile = connection.behaviour
        self.limits = limits or Limits()
        self.transport = Transport(connection, on_request, self.limits)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self.transport.close()

    def url(self, *segments: str) -> str:
        """An address under the base, which no segment can lead out of."""
        if not all(segment.strip(".") for segment in segments):
            raise FhirError("A resource id is empty or only dots.", kind="rejected")
        quoted = (quote(segment, safe="", errors="replace") for segment in segments)
        return "/".join((self.connection.url, *quoted))

    def search(
        self,
        resource_type: str,
        params: Mapping[str, str | list[str]],
        deadline: float | None = None,
    ) -> Iterator[bytes]:
        """Yields each page. Pages come again if the server forgets the search half way."""
        query = {"_count": str(self.profile.page_size), **self.profile.search_parameters, **params}
        encoded = urlencode(query, doseq=True, safe=",:/", errors="replace", quote_via=quote)
        first = Request(
            resource_type, f"{self.url(resource_type)}?{encoded}", _page, deadline=deadline
        )
        for _ in range(self.limits.restarts + 1):
            try:
                yield from self._pages(first)
                return
            except FhirError as error:
                if error.kind != "expired":
                    raise
        raise FhirError(
            f"The server kept refusing its own next link, so the {resource_type} search is "
            "incomplete. Check its paging cache, load balancer and limit on URL length.",
            kind="expired",
        )

    def _pages(self, request: Request[Page]) -> Iterator[bytes]:
        links, digests, idle = {hash(request.url)}, set[int](), 0
        while True:
            body, link, digest = self.transport.send(request)
            yield body
            if link is None:
                return
            url = onto_origin(link, self.connection.url, request.label)
            idle = idle + 1 if digest in digests else 0
            digests.add(digest)
            endless = len(links) >= self.limits.pages or idle >= self.limits.idle_pages
            if endless or hash(url) in links:
                raise FhirError(
                    f"The pages of the {request.label} search never end. Check the server's "
                    "next links, and any proxy that rewrites them.",
                    kind="loop",
                )
            links.add(hash(url))
            request = replace(request, url=url, tolerate=_PAGE_GONE)

    def read(self, resource_type: str, id: str, deadline: float | None = None) -> bytes | None:
        """None if the resource does not exist, or no longer does."""
        if not id.strip("."):
            return None
        url = self.url(resource_type, id)
        return self.transport.send(
            Request(resource_type, url, _resource, deadline=deadline, tolerate=(404, 410))
        )

    def put(self, resource: dict[str, Any]) -> None:
        """Creates or replaces a resource under its own id, which makes retries safe."""
        self.transport.send(
            Request(
                resource["resourceType"],
                self.url(resource["resourceType"], resource["id"]),
                lambda response, body: b"".join(body),
                method="PUT",
                headers={"Content-Type": "application/fhir+json"},
                content=msgspec.json.encode(resource),
            )
        )

    def capabilities(self) -> dict[str, Any]:
        return self.transport.send(Request("metadata", self.url("metadata"), json_object))

    def server_time(self) -> float:
        """The server's clock, or ours if it sends no date."""

        def date(response: httpx.Response, body: Iterator[bytes]) -> float:
            moment = http_date(response.headers.get("date", ""))
            return time.time() if moment is None else moment

        # A refusal of `_summary` is dated too.
        url = f"{self.url('metadata')}?_summary=true"
        return self.transport.send(Request("metadata", url, date, tolerate=(400, 422)))

    def chunks(self, ids: Iterable[str]) -> list[list[str]]:
        """Groups of ids that each fit one search when joined by commas."""
        return fitting_a_url(ids, self.profile.ids_per_search)

    def map(self, fn: Callable[[Item], T], items: Iterable[Item]) -> list[T]:
        """Results in order. An error is raised here, and cancels the items not yet begun."""
        pool = futures.ThreadPoolExecutor(self.connection.concurrency, "fhir")
        try:
            jobs = [pool.submit(fn, item) for item in items]
            futures.wait(jobs, return_when=futures.FIRST_EXCEPTION)
        finally:
            pool.shutdown(cancel_futures=True)
        return [job.result() for job in jobs]


def fitting_a_url(values: Iterable[str], most: int) -> list[list[str]]:
    groups: list[list[str]] = []
    room = 0
    for value in values:
        size = len(quote(value, safe=":/", errors="replace")) + 1
        if size > room or len(groups[-1]) == most:
            groups.append([])
            room = _JOINED_IDS_BYTES
        groups[-1].append(value)
        room -= size
    return groups


def _page(response: httpx.Response, body: Iterator[bytes]) -> Page:
    if not response.is_success:
        raise FhirError("The next link was refused.", kind="expired", status=response.status_code)
    return read_page(b"".join(body))


def _resource(response: httpx.Response, body: Iterator[bytes]) -> bytes | None:
    resource = b"".join(body)
    if not response.is_success:
        return None
    decode_mending(resource, dict[str, msgspec.Raw])  # a cut answer is retried
    return resource
