"""One cycle's requests to a FHIR server, in whichever way its profile allows."""

import re
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import compress
from typing import TypeVar

from sepsi.clinical.intake.zones import SET_THE_ZONE
from sepsi.errors import FhirError, InputError
from sepsi.runtime.clock import to_iso
from sepsi.site import Site
from sepsi.sources.fhir.http.client import FhirClient
from sepsi.sources.fhir.pull.abilities import REFUSALS, Abilities
from sepsi.sources.fhir.pull.memory import HeldPages, too_large
from sepsi.sources.fhir.pull.searches import (
    TIME_PARAMETERS,
    Parameters,
    joined,
    observation_searches,
    token,
)
from sepsi.sources.fhir.reading.reader import Reader

T = TypeVar("T")

LONGEST_PULL = 40 * 60  # seconds; then what has arrived is scored, and the next cycle carries on
_ABOUT_THE_SERVER = ("dns", "tls", "connect", "deadline", "auth", "unauthorized")
_SUSPICIOUS_RUN = 8  # failures in a row, after which we ask whether the server is up at all
_HOPELESS_RUN = 40  # and after which a resource type is left for the next cycle
_NO_ZONE = f"The server sends times with no offset, which cannot be used. {SET_THE_ZONE}"
_PLAIN_ID = re.compile(r"[\w.-]+", re.ASCII)

Query = Mapping[str, str | list[str]]  # a parameter may be repeated


class Fetcher:
    """A failed request is noted in `problems` and costs only the patients that it was for.

    An optional kind of request that is refused counts as `unavailable`, unless the server has been
    known to answer it: those are `offered`, and their refusal is a failure like any other.
    """

    def __init__(
        self,
        client: FhirClient,
        site: Site,
        offered: Collection[str] = (),
        abilities: Abilities | None = None,
        seconds: float | None = None,
    ) -> None:
        self.client, self.profile, self.site = client, client.profile, site
        self.problems: list[str] = []
        self.zone = site.source_zone(lambda: self.problems.append(_NO_ZONE))
        self.offered = set(offered)
        self.unavailable: Counter[str] = Counter()
        self._observation_searches = observation_searches(self.profile, site, offered)
        self._optional = self.profile.optional_types.union(
            name for name, _ in self._observation_searches if name != "Observation"
        )
        self._deadline = time.monotonic() + (seconds or LONGEST_PULL)
        self._failures_in_a_row: Counter[str] = Counter()
        self._server_is_down = False
        self._abilities = abilities or Abilities(client)
        self._held = HeldPages(client.limits.held_bytes, client.connection.concurrency)
        self._reading = threading.Lock()
        self.too_large: set[str] = set()  # types of which a search for everyone had no end in sight

    def since(self, server_time: float) -> Parameters:
        """Changes since a time, with an overlap for writes that became visible late."""
        return {"_lastUpdated": "ge" + to_iso(server_time - 60 * self.profile.overlap_minutes)}

    def sees_all_changes(self, resource_type: str) -> bool:
        return not self.profile.per_patient and resource_type in self.profile.last_updated

    def search(
        self, take: Callable[[bytes], object], resource_type: str, parameters: Query
    ) -> bool:
        """Hand over each page while the next is on its way. True if the search was complete."""

        def run() -> bool:
            pages, limits = self._pages(resource_type, parameters), self.client.limits
            room = limits.streamed_bytes if resource_type in TIME_PARAMETERS else limits.held_bytes
            with ThreadPoolExecutor(1) as pool:
                following = pool.submit(next, pages, None)
                while (page := following.result()) is not None:
                    if (room := room - len(page)) < 0:
                        self.too_large.add(resource_type)
                        raise too_large(resource_type)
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

        def queries(chunk: list[str]) -> list[Parameters]:
            return [{"patient": joined(chunk), **parameters(chunk)}]

        return self.for_patients(reader, resource_type, patients, queries)

    def for_patients(
        self,
        reader: Reader,
        resource_type: str,
        patients: Iterable[str],
        queries: Callable[[list[str]], Iterable[Parameters]],
        may_be_refused: bool = False,
    ) -> set[str]:
        """As `by_patient`, with any searches for each group of them."""

        def read(chunk: list[str]) -> bool:
            return self._read_all(reader, resource_type, queries(chunk), may_be_refused)

        complete: set[str] = set()
        chunks = self.client.chunks(patients)
        while chunks:
            failed = []
            for chunk, whole in zip(chunks, self.client.map(read, chunks), strict=True):
                if whole:
                    complete.update(chunk)
                elif len(chunk) > 1:  # find out who is to blame
                    failed += [chunk[: len(chunk) // 2], chunk[len(chunk) // 2 :]]
            chunks = failed
        return complete

    def count(self, resource_type: str, query: Parameters) -> int | None:
        """None if the server does not say. Raises `FhirError`, as does `filters_by`."""
        total = 0
        for name, extra in self._searches(resource_type):
            if name in self.offered:
                found = self._abilities.count(resource_type, query | extra, self._deadline)
                if found is None:
                    return None
                total += found
        return total

    def filters_by(self, resource_type: str, parameter: str, absent: str, **rest: str) -> bool:
        """`absent` is a value that matches nothing, and `rest` what else the search needs."""
        query = {parameter: absent} | rest
        return self._abilities.filters_by(resource_type, parameter, query, self._deadline)

    def uncounted(self, resource_type: str, ids: Iterable[str]) -> list[str]:
        """Those that may not exist: all but the groups of which the server counts every one."""

        def is_whole(chunk: list[str]) -> bool | None:
            query = {"_id": joined(chunk)}
            return self._attempt(
                resource_type, lambda: self.count(resource_type, query) == len(chunk)
            )

        chunks = self.client.chunks(ids)
        counted = zip(chunks, self.client.map(is_whole, chunks), strict=True)
        return [name for chunk, whole in counted if not whole for name in chunk]

    def by_id(self, reader: Reader, resource_type: str, ids: Iterable[str]) -> set[str]:
        """Read resources into `reader`, and return the ids of those that do not exist.

        A search may leave out a resource that is being indexed, so only a read can say that.
        """
        ids = sorted(name for name in ids if not reader.has(resource_type, name))
        queries = [{"identifier": token(name)} for name in ids if "|" in name]
        ids = [name for name in ids if "|" not in name]
        if self.profile.ids_per_search > 1 and len(ids) > 1:
            chunks = self.client.chunks(filter(_PLAIN_ID.fullmatch, ids))
            queries += [{"_id": joined(chunk)} for chunk in chunks]

        # After a refusal, each is read by itself.
        self.client.map(lambda q: self._read_all(reader, resource_type, [q], "_id" in q), queries)
        ids = [name for name in ids if not reader.has(resource_type, name)]

        def is_gone(name: str) -> bool:
            if body := self.read(resource_type, name):
                self._take(reader, [body])
            return body == b""

        gone = set(compress(ids, self.client.map(is_gone, ids)))
        # A gateway with nothing behind it answers 404 to everything.
        if gone and self._attempt("metadata", self.client.server_time) is None:
            return set()
        return gone

    def read(self, resource_type: str, name: str) -> bytes | None:
        """Empty when the resource does not exist, and None when the request failed."""

        def run() -> bytes:
            with self._unless_not_offered(resource_type):
                if body := self.client.read(resource_type, name, self._deadline):
                    self.offered.add(resource_type)
                    return body
            return b""

        return self._attempt(resource_type, run)

    def _read_all(
        self,
        reader: Reader,
        resource_type: str,
        queries: Iterable[Parameters],
        may_be_refused: bool,
    ) -> bool:
        """Pages are read once their search has ended, so an endless one leaves nothing behind."""

        def run() -> bool:
            for query in queries:
                try:
                    with self._held.all_of(
                        self._pages(resource_type, query), resource_type
                    ) as pages:
                        if not self._take(reader, pages):
                            return False
                except FhirError as error:
                    if not (may_be_refused and error.kind in REFUSALS):
                        raise
            return True

        return bool(self._attempt(resource_type, run))

    def _searches(self, resource_type: str) -> list[tuple[str, Parameters]]:
        is_observation = resource_type == "Observation"
        return self._observation_searches if is_observation else [(resource_type, {})]

    def _pages(self, resource_type: str, parameters: Query) -> Iterator[bytes]:
        own_filter = [(resource_type, Parameters())] if "category" in parameters else None
        for name, extra in own_filter or self._searches(resource_type):
            if name in self.offered or self.unavailable[name] < _HOPELESS_RUN:
                with self._unless_not_offered(name):
                    for page in self.client.search(
                        resource_type, {**parameters, **extra}, self._deadline
                    ):
                        self.offered.add(name)
                        yield page

    @contextmanager
    def _unless_not_offered(self, name: str) -> Iterator[None]:
        try:
            yield
        except FhirError as error:
            expected = name in self.offered and name != "Location"  # which only names the ward
            if error.kind not in REFUSALS or name not in self._optional or expected:
                raise
            self.unavailable[name] += 1

    def _take(self, reader: Reader, pages: Iterable[bytes]) -> bool:
        try:
            with self._reading:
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
