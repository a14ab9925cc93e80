"""HTTP to one FHIR server: tokens, retries and limits. Its errors hold no patient data."""

import logging
import random
import re
import socket
import ssl
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Generic, TypeVar
from urllib.parse import urlencode

import httpx
import msgspec
import tenacity

from sepsi.errors import FhirError, TooLargeError
from sepsi.runtime.privacy import UNPROXIED
from sepsi.sources.fhir.http.auth import Tokens, tls_context
from sepsi.sources.fhir.http.connection import Connection
from sepsi.sources.fhir.http.replies import ReadDeadline, content
from sepsi.sources.fhir.reading.decoding import decode_mending

T = TypeVar("T")
OnRequest = Callable[[str, str, float], None]

# These log URLs and response headers, which hold patient ids.
for _name in ("httpx", "httpcore.http11", "httpcore.http2"):
    logging.getLogger(_name).addFilter(lambda record: False)

_HEADERS = {
    "Accept": "application/fhir+json",
    "Accept-Encoding": "gzip",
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
    "not_found": "not found. Check that url is the FHIR base address, and that the server offers "
    "this resource type.",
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
    response_bytes: int = 64 * 2**20  # unpacked, as are all sizes
    download_bytes: int = 100 * 2**30
    download_progress: int = 2**18  # bytes of a download that must arrive within each timeout
    held_bytes: int = 256 * 2**20  # of the pages of a search that is kept in memory
    streamed_bytes: int = 2 * 2**30  # of one whose results are stored as they come
    redirects: int = 3
    restarts: int = 2  # of a search whose pages expired
    pages: int = 100_000
    idle_pages: int = 200  # in a row that are empty, or that came before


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
    download: bool = False  # large, and may be redirected to a file store
    token_origin: str | None = None  # an address whose host gets the token, instead of the server
    scope: str | None = None  # of a token for another service


class _Failure(FhirError):
    def __init__(
        self, label: str, kind: str, status: int | None = None, wait: float | None = None
    ) -> None:
        code = f" with HTTP {status}" if status else ""
        message = f"FHIR {label} request failed{code}: {_ADVICE[kind]}"
        super().__init__(message, kind=kind, status=status)
        self.wait = wait


def json_object(response: httpx.Response, body: Iterator[bytes]) -> dict[str, Any]:
    return decode_mending(b"".join(body), dict[str, Any])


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


def origin(address: httpx.URL | str) -> tuple[str, str, int | None]:
    url = httpx.URL(address)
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
        self._due = ReadDeadline()
        self._http = httpx.Client(
            headers=_HEADERS,
            verify=tls_context(connection),
            mounts=UNPROXIED,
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
        token = self._tokens.current(request.scope) if request.authorize else None
        try:
            return self._follow(request, token)
        except _Failure as failure:
            if failure.status != 401 or token is None:
                raise
        self._tokens.discard(token)
        return self._follow(request, self._tokens.current(request.scope))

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
            if origin(result.url) != origin(self._home) and not request.download:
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
        self._due.at, outcome = started + seconds, "ok"
        try:
            url, headers = httpx.URL(request.url), dict(request.headers)
            if request.download and url.scheme not in ("https", self._home.scheme):
                raise _Failure(request.label, "tls")
            if token and origin(url) == origin(request.token_origin or self._home):
                headers["Authorization"] = f"Bearer {token}"
            timeout = httpx.Timeout(seconds, connect=min(seconds, self.limits.connect_timeout))
            with self._http.stream(
                request.method,
                url,
                headers=headers,
                content=request.content,
                timeout=timeout,
                extensions={"trace": self._due.trace},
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
        except httpx.DecodingError:
            outcome = "malformed"
        except httpx.HTTPError as error:
            late = request.deadline is not None and time.monotonic() >= request.deadline
            outcome = "deadline" if late else _network_kind(error)
        except TooLargeError:
            outcome = "too_large"
        except (httpx.InvalidURL, *_UNDECODABLE):
            outcome = "malformed"
        finally:
            if self._on_request:
                self._on_request(request.label, outcome, time.monotonic() - started)
        # Raised out here so that the original error, which holds the URL, is not chained to it.
        raise _Failure(request.label, outcome)

    def _body(self, request: Request[Any], response: httpx.Response) -> Iterator[bytes]:
        limits, raw, size = self.limits, response.iter_raw(), 0
        largest = limits.download_bytes if request.download else limits.response_bytes
        for chunk in content(self._while_it_flows(raw) if request.download else raw):
            size += len(chunk)
            if size > largest:
                raise _Failure(request.label, "too_large")
            yield chunk

    def _while_it_flows(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """A large file may take any time, as long as it makes real progress."""
        arrived = 0
        for chunk in chunks:
            yield chunk
            arrived += len(chunk)
            if arrived >= self.limits.download_progress:
                self._due.at, arrived = time.monotonic() + self._timeout, 0


def _last_failure(state: tenacity.RetryCallState) -> _Failure:
    failure = state.outcome.exception() if state.outcome else None
    assert isinstance(failure, _Failure)
    return failure
