"""One cycle's requests to a FHIR server, in whichever way its profile allows."""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from sepsi.clock import to_iso
from sepsi.errors import FhirError, InputError
from sepsi.fhir.client import FhirClient
from sepsi.fhir.reader import Reader

T = TypeVar("T")
Parameters = dict[str, str]

LONGEST_PULL = 40 * 60  # seconds; then what has arrived is scored, and the next cycle carries on
_NOT_OFFERED = ("not_found", "forbidden", "rejected")
_ABOUT_THE_SERVER = ("dns", "tls", "connect", "deadline", "auth", "unauthorized")
_MOST_FAILURES_IN_A_ROW = 8
_PLAIN_ID = re.compile(r"[\w.-]+", re.ASCII)


class Fetcher:
    """A failed request is noted in `problems` and costs only the patients that it was for."""

    def __init__(self, client: FhirClient) -> None:
        self.client, self.profile = client, client.profile
        self.problems: list[str] = []
        self.unavailable: set[str] = set()
        self._deadline = time.monotonic() + LONGEST_PULL
        self._failures_in_a_row = 0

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

        return bool(self._attempt(resource_type, run, True))

    def by_patient(
        self,
        reader: Reader,
        resource_type: str,
        patients: Iterable[str],
        parameters: Callable[[list[str]], Parameters] = lambda patients: {},
    ) -> set[str]:
        """Search for some patients at a time, and return those whose search was complete."""

        def pages_of(chunk: list[str]) -> list[bytes] | None:
            query = {"patient": ",".join(map(_escaped, chunk)), **parameters(chunk)}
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

        for pages in self.client.map(partial(self._all_pages, resource_type), queries):
            self._take(reader, pages or [])
        ids = [name for name in ids if not reader.has(resource_type, name)]
        bodies = self.client.map(lambda name: self.read(resource_type, name), ids)
        self._take(reader, filter(None, bodies))
        return {name for name, body in zip(ids, bodies, strict=True) if body == b""}

    def read(self, resource_type: str, name: str) -> bytes | None:
        """Empty when the resource does not exist, and None when the request failed."""
        return self._attempt(
            resource_type, lambda: self.client.read(resource_type, name, self._deadline) or b"", b""
        )

    def _all_pages(self, resource_type: str, query: Parameters) -> list[bytes] | None:
        none: list[bytes] = []
        return self._attempt(resource_type, lambda: list(self._pages(resource_type, query)), none)

    def _pages(self, resource_type: str, parameters: Parameters) -> Iterator[bytes]:
        filters = self.profile.observation_filters if resource_type == "Observation" else [{}]
        for extra in filters:
            yield from self.client.search(resource_type, parameters | extra, self._deadline)

    def _take(self, reader: Reader, pages: Iterable[bytes]) -> bool:
        try:
            for page in pages:
                reader.add_json(page)
        except InputError as error:
            self.problems.append(f"The server sent a page that is {error}.")
            return False
        return True

    def _attempt(self, resource_type: str, request: Callable[[], T], if_not_offered: T) -> T | None:
        if self._failures_in_a_row >= _MOST_FAILURES_IN_A_ROW:
            return None  # the server is down: do not wait for it once per patient
        try:
            result = request()
        except InputError as error:
            self.problems.append(f"The server sent a page that is {error}.")
            return None
        except FhirError as error:
            if error.kind in _NOT_OFFERED and resource_type in self.profile.optional_types:
                self.unavailable.add(resource_type)
                return if_not_offered
            self.problems.append(str(error))
            if error.kind in _ABOUT_THE_SERVER:
                self._failures_in_a_row = _MOST_FAILURES_IN_A_ROW
            elif error.status is None or error.status in (429, 502, 503, 504):
                self._failures_in_a_row += 1
            return None
        self._failures_in_a_row = 0
        return result


def _escaped(name: str) -> str:
    return re.sub(r"([\\,$|])", r"\\\1", name)
