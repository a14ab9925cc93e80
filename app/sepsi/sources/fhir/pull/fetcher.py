"""One cycle's requests to a FHIR server, in whichever way its profile allows."""

import re
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from sepsi.errors import FhirError, InputError
from sepsi.runtime.clock import to_iso
from sepsi.site import Site
from sepsi.sources.fhir.http.client import FhirClient
from sepsi.sources.fhir.pull.searches import Parameters, escaped, observation_searches
from sepsi.sources.fhir.reading.reader import Reader

T = TypeVar("T")

LONGEST_PULL = 40 * 60  # seconds; then what has arrived is scored, and the next cycle carries on
_REFUSALS = ("not_found", "forbidden", "rejected")
_ABOUT_THE_SERVER = ("dns", "tls", "connect", "deadline", "auth", "unauthorized")
_SUSPICIOUS_RUN = 8  # failures in a row, after which we ask whether the server is up at all
_HOPELESS_RUN = 40  # and after which a resource type is left for the next cycle
_PLAIN_ID = re.compile(r"[\w.-]+", re.ASCII)


class Fetcher:
    """A failed request is noted in `problems` and costs only the patients that it was for.

    An optional kind of request that is refused counts as `unavailable`, unless the server has been
    known to answer it: those are `offered`, and their refusal is a failure like any other.
    """

    def __init__(self, client: FhirClient, site: Site, offered: Collection[str] = ()) -> None:
        self.client, self.profile, self.site = client, client.profile, site
        self.problems: list[str] = []
        self.offered = set(offered)
        self.unavailable: Counter[str] = Counter()
        self._observation_searches = observation_searches(self.profile, site)
        self._optional = self.profile.optional_types.union(
            name for name, _ in self._observation_searches if name != "Observation"
        )
        self._deadline = time.monotonic() + LONGEST_PULL
        self._failures_in_a_row: Counter[str] = Counter()
        self._server_is_down = False

    def since(self, server_time: float) -> Parameters:
        """Changes since a time, with an overlap for writes that became visible late."""
        return {"_lastUpdated": "ge" + to_iso(server_time - 60 * self.profile.overlap_minutes)}

    def sees_all_changes(self, resource_type: str) -> bool:
        return not self.profile.per_patient and resource_type in self.profile.last_updated

    def search(
        self, take: Callable[[bytes], object], resource_type: str, parameters: Parameters
    ) -> bool:
        """Hand over each page while the next is on its way. True if the search was complete."""

        def run() -> bool:
            pages = self._pages(resource_type, parameters)
            with ThreadPoolExecutor(1) as pool:
                following = pool.submit(next, pages, None)
                while (page := following.result()) is not None:
                    following = pool.submit(next, pages, None)
                    take(page)
            return True

        return bool(self._attempt(resource_type, run))

    def by_patient(
        self,
        reader: Reader,
        resource_type: str,
        patients: Iterable[str],
        parameters: Callable[[list[str]], Parameters] = lambda patients: {},
    ) -> set[str]:
        """Search for some patients at a time, and return those whose search was complete."""

        def pages_of(chunk: list[str]) -> list[bytes] | None:
            query = {"patient": ",".join(map(escaped, chunk)), **parameters(chunk)}
            return self._all_pages(resource_type, query)

        complete: set[str] = set()
        chunks = self.client.chunks(patients)
        while chunks:
            failed = []
            for chunk, pages in zip(chunks, self.client.map(pages_of, chunks), strict=True):
                if pages is not None and self._take(reader, pages):
                    complete.update(chunk)
                elif len(chunk) > 1:  # find out who is to blame
                    failed += [chunk[: len(chunk) // 2], chunk[len(chunk) // 2 :]]
            chunks = failed
        return complete

    def by_id(self, reader: Reader, resource_type: str, ids: Iterable[str]) -> set[str]:
        """Read resources into `reader`, and return the ids of those that do not exist.

        A search may leave out a resource that is being indexed, so only a read can say that.
        """
        ids = sorted(name for name in ids if not reader.has(resource_type, name))
        queries = [{"identifier": name.replace(",", r"\,")} for name in ids if "|" in name]
        ids = [name for name in ids if "|" not in name]
        if self.profile.ids_per_search > 1 and len(ids) > 1:
            chunks = self.client.chunks(filter(_PLAIN_ID.fullmatch, ids))
            queries += [{"_id": ",".join(chunk)} for chunk in chunks]

        for pages in self.client.map(lambda query: self._all_pages(resource_type, query), queries):
            self._take(reader, pages or [])
        ids = [name for name in ids if not reader.has(resource_type, name)]
        bodies = self.client.map(lambda name: self.read(resource_type, name), ids)
        self._take(reader, filter(None, bodies))
        return {name for name, body in zip(ids, bodies, strict=True) if body == b""}

    def read(self, resource_type: str, name: str) -> bytes | None:
        """Empty when the resource does not exist, and None when the request failed."""

        def run() -> bytes:
            with self._unless_not_offered(resource_type):
                if body := self.client.read(resource_type, name, self._deadline):
                    self.offered.add(resource_type)
                    return body
            return b""

        return self._attempt(resource_type, run)

    def _all_pages(self, resource_type: str, query: Parameters) -> list[bytes] | None:
        def run() -> list[bytes]:
            try:
                return list(self._pages(resource_type, query))
            except FhirError as error:
                if "_id" in query and error.kind in _REFUSALS:
                    return []  # each is then read by itself
                raise

        return self._attempt(resource_type, run)

    def _pages(self, resource_type: str, parameters: Parameters) -> Iterator[bytes]:
        is_observation = resource_type == "Observation"
        for name, extra in self._observation_searches if is_observation else [(resource_type, {})]:
            if name in self.offered or self.unavailable[name] < _HOPELESS_RUN:
                with self._unless_not_offered(name):
                    for page in self.client.search(
                        resource_type, parameters | extra, self._deadline
                    ):
                        self.offered.add(name)
                        yield page

    @contextmanager
    def _unless_not_offered(self, name: str) -> Iterator[None]:
        try:
            yield
        except FhirError as error:
            expected = name in self.offered and name != "Location"  # which only names the ward
            if error.kind not in _REFUSALS or name not in self._optional or expected:
                raise
            self.unavailable[name] += 1

    def _take(self, reader: Reader, pages: Iterable[bytes]) -> bool:
        try:
            for page in pages:
                reader.add_json(page)
        except InputError as error:
            self.problems.append(f"The server sent a page that is {error}.")
            return False
        return True

    def _attempt(self, resource_type: str, request: Callable[[], T]) -> T | None:
        if self._server_is_down or self._failures_in_a_row[resource_type] >= _HOPELESS_RUN:
            return None  # do not wait for it once per patient
        try:
            result = request()
        except InputError as error:
            self.problems.append(f"The server sent a page that is {error}.")
            return None
        except FhirError as error:
            self.problems.append(str(error))
            if error.kind in _ABOUT_THE_SERVER:
                self._server_is_down = True
            elif error.status is None or error.status in (429, 502, 503, 504):
                self._failures_in_a_row[resource_type] += 1
                if self._failures_in_a_row[resource_type] == _SUSPICIOUS_RUN:
                    self._check_server()
            return None
        self._failures_in_a_row[resource_type] = 0
        return result

    def _check_server(self) -> None:
        try:
            self.client.server_time()
        except FhirError:
            self._server_is_down = True
