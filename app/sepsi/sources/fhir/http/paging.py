"""What a search page says about the next one. Entries are left for the caller to decode."""

import re
from typing import NamedTuple
from urllib.parse import urljoin, urlsplit

import msgspec
from xxhash import xxh3_64_intdigest

from sepsi.errors import FhirError
from sepsi.sources.fhir.reading.decoding import decode_mending, decode_part

_EPIC_PAGING_EXPIRED = "4113"
# Matched by hand because URL parsers refuse what some proxies write, such as a doubled port.
_ORIGIN = re.compile(r"(?:[a-z][a-z0-9+.-]*:)?//[^/?#]*", re.IGNORECASE)
_OFFSET_PLUS = re.compile(r"(T\d\d(?:(?::|%3[Aa])\d\d){1,2}(?:\.\d+)?)[+ ](?=\d\d(?::|%3[Aa])\d\d)")


class _Link(msgspec.Struct):
    relation: str | None = None
    url: str | None = None


class _Coding(msgspec.Struct):
    code: str | int | None = None


class _Details(msgspec.Struct):
    coding: list[_Coding] | None = None


class _Issue(msgspec.Struct):
    severity: str | None = None
    details: _Details | None = None

    @property
    def failed(self) -> bool:
        return self.severity in ("error", "fatal")


class _Resource(msgspec.Struct, rename="camel"):
    resource_type: str | None = None
    issue: list[_Issue] | None = None


class _Page(_Resource):
    link: list[_Link] | None = None
    entry: msgspec.Raw = msgspec.Raw()


class _Entry(msgspec.Struct):
    resource: _Resource | None = None


class _Entries(msgspec.Struct):
    entry: list[msgspec.Raw] | None = None


class Page(NamedTuple):
    body: bytes
    next: str | None
    digest: int  # of its entries


def read_page(body: bytes) -> Page:
    """Raises FhirError unless the body is a whole Bundle that reports no failure."""
    page = decode_mending(body, _Page)
    issues = list(page.issue or ())
    if b"OperationOutcome" in body:
        for raw in decode_mending(body, _Entries).entry or ():
            if b'"OperationOutcome"' in bytes(raw):
                resource = (decode_part(bytes(raw), _Entry) or _Entry()).resource
                if resource and resource.resource_type == "OperationOutcome":
                    issues += resource.issue or ()
    codes = (c.code for issue in issues if issue.details for c in issue.details.coding or ())
    if _EPIC_PAGING_EXPIRED in map(str, codes):
        raise FhirError("The server's paging session expired.", kind="expired")
    if any(issue.failed for issue in issues):
        raise FhirError(
            "The server reported an error inside a search result, so it may be incomplete. "
            "Check the server's log and this client's permissions.",
            kind="outcome",
        )
    if page.resource_type != "Bundle":
        raise FhirError("A search gave no Bundle. Check url.", kind="malformed")
    following = (link.url for link in page.link or () if link.relation == "next" and link.url)
    return Page(body, next(following, None), xxh3_64_intdigest(memoryview(page.entry)))


def is_failure(outcome: bytes) -> bool:
    """Whether an OperationOutcome holds more than warnings. An unreadable one does."""
    resource = decode_part(outcome, _Resource)
    return resource is None or any(issue.failed for issue in resource.issue or ())


def onto_origin(link: str, base: str, resource_type: str | None = None) -> str:
    """The link's path and query on the configured server, whichever host it names."""
    home = urlsplit(base)
    origin = f"{home.scheme}://{home.netloc}"
    link = link.strip().partition("#")[0]
    named = _ORIGIN.match(link)
    path, mark, query = link[named.end() if named else 0 :].partition("?")
    if not named and not path.startswith("/"):
        path = urljoin(f"{home.path}/", f"./{path}") if path else home.path
    elif resource_type and named and named[0] != origin and not _within(path, home.path):
        # A gateway may mount the server under another path than the one it knows itself by.
        _, found, rest = f"{path}/".partition(f"/{resource_type}/")
        if found:
            path = f"{home.path}/{resource_type}/{rest}".removesuffix("/")
        elif "_getpages=" in query:
            path = home.path
    return origin + path + mark + _OFFSET_PLUS.sub(r"\1%2B", query)


def _within(path: str, folder: str) -> bool:
    return bool(folder) and f"{path}/".startswith(f"{folder}/")
