"""A client for one FHIR server. Its errors and logs hold no patient data."""

import logging
import random
import re
import socket
import ssl
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent import futures
from dataclasses import dataclass, field, replace
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Generic, Self, TypeVar
from urllib.parse import quote, urlencode

import httpx
import msgspec
import tenacity

from sepsi.errors import FhirError
from sepsi.fhir.auth import Tokens, tls_context
from sepsi.fhir.connection import Connection
from sepsi.fhir.paging import next_link, onto_origin

T = TypeVar("T")
Item = TypeVar("Item")
OnRequest = Callable[[str, str, float], None]

# These log URLs and response headers, which hold patient ids.
for _name in ("httpx", "httpcore.http11", "httpcore.http2"):
    logging.getLogger(_name).addFilter(lambda record: False)

_HEADERS = {
    "Accept": "application/fhir+json",
    "Cache-Control": "no-cache",
    "Prefer": "handling=strict",
    "User-Agent": "sepsi",
}
_ADVICE = {
    "dns": "the host name is unknown. Check the address and DNS.",
    "tls": "TLS failed. Check the server's certificate, ca_file, client_cert and client_key.",
    "connect": "no connection. Check the address, firewall and proxy, and that the server is up.",
    "timeout": "no answer in time. Check the server's load, or raise timeout.",
    "network": "the connection broke. Check proxies, and whether the server wants client_cert.",
    "malformed": "the answer is cut short or is not FHIR JSON. Check url and any proxy.",
    "too_large": "the answer is over the size limit. Check that the server pages its results.",
    "redirect": "redirected elsewhere or in a circle. Set url to the final address.",
    "deadline": "the time allowed ran out. Check the server's speed, or raise concurrency.",
    "unauthorized": "not authenticated. Check the token or client credentials.",
    "forbidden": "not permitted. Check the scopes and what this client is registered for.",
    "not_found": "not found. Check url, and that the server offers this resource type.",
    "rejected": "the request was refused. Check that profile matches the server.",
    "throttled": "too many requests. Lower concurrency, or ask for a larger quota.",
    "server": "the server failed. Check its health and its log.",
    "auth": "no token was issued. Check token_url, client_id, the secret or registered key, "
    "scopes, and this machine's clock.",
}
_STATUS_KINDS = {
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    408: "timeout",
    410: "not_found",
    429: "throttled",
    501: "rejected",
}
_UNREACHABLE = {"dns", "connect", "timeout"}
_TRANSIENT = _UNREACHABLE | {"network", "malformed", "throttled", "server"}
_PAGE_GONE = (400, 404, 410, 422)  # how servers answer a next link that they have forgotten
_JOINED_IDS_BYTES = 1500  # leaves room for the rest of a 2 KB URL
_UNDECODABLE = (msgspec.DecodeError, UnicodeError, RecursionError)


@dataclass(frozen=True)
class Limits:
    """Times are in seconds."""

    attempts: int = 5
    throttled_attempts: int = 10
    first_wait: float = 0.5  # doubles with each attempt
    longest_wait: float = 60  # also caps what a server may ask for
    connect_timeout: float = 4
    patience: float = 8  # no further attempt at an unreachable server starts after this
    response_bytes: int = 128 * 2**20
    redirects: int = 3
    restarts: int = 2  # of a search whose pages expired
    pages: int = 100_000


@dataclass(frozen=True, repr=False)
class Request(Generic[T]):
    label: str  # a resource type or a fixed word, for errors and metrics
    url: str
    parse: Callable[[httpx.Response, Iterator[bytes]], T]  # runs again on a retry
    method: str = "GET"
    headers: Mapping[str, str] = field(default_factory=dict)
    content: bytes | None = None
    deadline: float | None = None
    tolerate: Collection[int] = ()  # error statuses that `parse` handles
    authorize: bool = True
    download: bool = False  # any size, and may be redirected to a file store


class _Failure(FhirError):
    def __init__(
        self, label: str, kind: str, status: int | None = None, wait: float | None = None
    ) -> None:
        code = f" with HTTP {status}" if status else ""
        message = f"FHIR {label} request failed{code}: {_ADVICE[kind]}"
        super().__init__(message, kind=kind, status=status)
        self.wait = wait


def json_object(response: httpx.Response, body: Iterator[bytes]) -> dict[str, Any]:
    return msgspec.json.decode(b"".join(body), type=dict[str, Any])


def http_date(text: str) -> float | None:
    try:
        return float(mktime_tz(parts)) if (parts := parsedate_tz(text)) else None
    except (ValueError, OverflowError):
        return None


def requested_wait(headers: httpx.Headers) -> float | None:
    """Seconds that the server asks us to wait, in the standard, Azure or Medplum way."""
    number = re.compile(r"\d+(\.\d+)?")
    if number.fullmatch(milliseconds := headers.get("x-ms-retry-after-ms", "")):
        return float(milliseconds) / 1000
    if number.fullmatch(after := headers.get("retry-after", "")):
        return float(after)
    if moment := http_date(after):
        return max(0, moment - (http_date(headers.get("date", "")) or time.time()))
    quotas = re.findall(r"\br=(\d+)\s*;\s*t=(\d+)", headers.get("ratelimit", ""))
    return min((float(left), float(reset)) for left, reset in quotas)[1] if quotas else None


def _origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


def _network_kind(error: BaseException) -> str:
    if isinstance(error, httpx.ConnectTimeout):
        return "connect"
    if isinstance(error, httpx.TimeoutException):
        return "timeout"
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, socket.gaierror):
            return "dns"
        if isinstance(cause, ssl.SSLError) and not isinstance(cause, ssl.SSLEOFError):
            return "tls"
        cause = cause.__cause__ or cause.__context__
    return "connect" if isinstance(error, httpx.ConnectError) else "network"


class Transport:
    """Safe to share between threads; keeps at most `concurrency` requests in flight."""

    def __init__(self, connection: Connection, on_request: OnRequest | None, limits: Limits):
        self.limits = limits
        self._timeout = connection.timeout
        self._home = httpx.URL(connection.url)
        self._on_request = on_request
        self._slots = threading.Semaphore(connection.concurrency)
        self._tokens = Tokens(connection, self._fetch_for_auth)
        self._http = httpx.Client(
            headers=_HEADERS,
            verify=tls_context(connection),
            limits=httpx.Limits(max_keepalive_connections=connection.concurrency + 1),
        )

    def close(self) -> None:
        self._http.close()

    def send(self, request: Request[T]) -> T:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(
                lambda error: isinstance(error, _Failure) and error.kind in _TRANSIENT
            ),
            wait=self._wait,
            stop=self._give_up,
            sleep=lambda seconds: self.pause(seconds, request),
            reraise=True,
        )
        answer: T = retrying(self._attempt, request)
        return answer

    def pause(self, seconds: float, request: Request[Any]) -> None:
        if request.deadline is not None and time.monotonic() + seconds >= request.deadline:
            raise _Failure(request.label, "deadline")
        time.sleep(seconds)

    def _wait(self, state: tenacity.RetryCallState) -> float:
        backoff = self.limits.first_wait * 2.0 ** (state.attempt_number - 1)
        asked = _last_failure(state).wait
        wait = backoff * random.uniform(0.7, 1) if asked is None else asked
        return min(wait, self.limits.longest_wait)

    def _give_up(self, state: tenacity.RetryCallState) -> bool:
        kind = _last_failure(state).kind
        if kind == "throttled":
            return state.attempt_number >= self.limits.throttled_attempts
        next_start = (state.seconds_since_start or 0) + state.upcoming_sleep
        if kind in _UNREACHABLE and next_start > self.limits.patience:
            return True
        return state.attempt_number >= self.limits.attempts

    def _attempt(self, request: Request[T]) -> T:
        token = self._tokens.current() if request.authorize else None
        try:
            return self._follow(request, token)
        except _Failure as failure:
            if failure.status != 401 or token is None:
                raise
        self._tokens.discard(token)
        return self._follow(request, self._tokens.current())

    def _fetch_for_auth(
        self, label: str, url: str, headers: dict[str, str], form: dict[str, str] | None
    ) -> dict[str, Any]:
        headers = {**headers, "Accept": "application/json"}
        request = Request(label, url, json_object, headers=headers)
        if form:
            headers["Content-Type"] = "application/x-www-form-urlencoded"
            request = replace(request, method="POST", content=urlencode(form).encode())
        try:
            return self._follow(request, None)
        except _Failure as failure:
            if failure.status is None or failure.kind in _TRANSIENT:
                raise
            raise _Failure(label, "auth", failure.status) from None

    def _follow(self, request: Request[T], token: str | None) -> T:
        for _ in range(self.limits.redirects + 1):
            with self._slots:
                result = self._exchange(request, token)
            if not isinstance(result, httpx.Request):
                return result
            if request.method != "GET":
                break
            if _origin(result.url) != _origin(self._home) and not request.download:
                break
            request = replace(request, url=str(result.url))
        raise _Failure(request.label, "redirect")

    def _exchange(self, request: Request[T], token: str | None) -> T | httpx.Request:
        """One HTTP request: its parsed answer, or where it redirects to."""
        started = time.monotonic()
        left = self._timeout if request.deadline is None else request.deadline - started
        if left <= 0:
            raise _Failure(request.label, "deadline")
        seconds = min(left, self._timeout)
        outcome = "ok"
        try:
            url, headers = httpx.URL(request.url), dict(request.headers)
            if request.download and url.scheme not in ("https", self._home.scheme):
                raise _Failure(request.label, "tls")
            if token and _origin(url) == _origin(self._home):
                headers["Authorization"] = f"Bearer {token}"
            timeout = httpx.Timeout(seconds, connect=min(seconds, self.limits.connect_timeout))
            with self._http.stream(
                request.method, url, headers=headers, content=request.content, timeout=timeout
            ) as response:
                status = response.status_code
                if response.next_request:
                    outcome = "redirect"
                    return response.next_request
                if not response.is_success:
                    outcome = _STATUS_KINDS.get(status, "server" if status >= 500 else "rejected")
                    if status not in request.tolerate:
                        # Medplum sends its quota with every answer, not only when it is spent.
                        wait = requested_wait(response.headers) if status in (429, 503) else None
                        raise _Failure(request.label, outcome, status, wait)
                return request.parse(response, self._body(request, response))
        except FhirError as error:
            outcome = error.kind
            raise
        except httpx.HTTPError as error:
            late = request.deadline is not None and time.monotonic() >= request.deadline
            outcome = "deadline" if late else _network_kind(error)
        except (httpx.InvalidURL, *_UNDECODABLE):
            outcome = "malformed"
        finally:
            if self._on_request:
                self._on_request(request.label, outcome, time.monotonic() - started)
        # Raised out here so that the original error, which holds the URL, is not chained to it.
        raise _Failure(request.label, outcome)

    def _body(self, request: Request[Any], response: httpx.Response) -> Iterator[bytes]:
        size = 0
        for chunk in response.iter_bytes():
            size += len(chunk)
            if size > self.limits.response_bytes and not request.download:
                raise _Failure(request.label, "too_large")
            if request.deadline is not None and time.monotonic() >= request.deadline:
                raise _Failure(request.label, "deadline")
            yield chunk


def _last_failure(state: tenacity.RetryCallState) -> _Failure:
    failure = state.outcome.exception() if state.outcome else None
    assert isinstance(failure, _Failure)
    return failure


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

    def _pages(self, request: Request[tuple[bytes, str | None]]) -> Iterator[bytes]:
        seen = {request.url}
        while True:
            body, link = self.transport.send(request)
            yield body
            if link is None:
                return
            url = onto_origin(link, self.connection.url, request.label)
            if url in seen or len(seen) >= self.limits.pages:
                raise FhirError(
                    f"The pages of a {request.label} search never end. Check the server's "
                    "next links, and any proxy that rewrites them.",
                    kind="loop",
                )
            seen.add(url)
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
        groups: list[list[str]] = []
        room = 0
        for id in ids:
            size = len(quote(id, safe=":/", errors="replace")) + 1
            if size > room or len(groups[-1]) == self.profile.ids_per_search:
                groups.append([])
                room = _JOINED_IDS_BYTES
            groups[-1].append(id)
            room -= size
        return groups

    def map(self, fn: Callable[[Item], T], items: Iterable[Item]) -> list[T]:
        """Results in order. An error is raised here, and cancels the items not yet begun."""
        pool = futures.ThreadPoolExecutor(self.connection.concurrency, "fhir")
        try:
            jobs = [pool.submit(fn, item) for item in items]
            futures.wait(jobs, return_when=futures.FIRST_EXCEPTION)
        finally:
            pool.shutdown(cancel_futures=True)
        return [job.result() for job in jobs]


def _page(response: httpx.Response, body: Iterator[bytes]) -> tuple[bytes, str | None]:
    if not response.is_success:
        raise FhirError("The next link was refused.", kind="expired", status=response.status_code)
    page = b"".join(body)
    return page, next_link(page)


def _resource(response: httpx.Response, body: Iterator[bytes]) -> bytes | None:
    resource = b"".join(body)
    if not response.is_success:
        return None
    msgspec.json.decode(resource, type=dict[str, msgspec.Raw])  # a cut answer is retried
    return resource
