"""Fetches an export's files from wherever its manifest says that they lie."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import msgspec

from sepsi.errors import ConfigurationError, FhirError, TooLargeError
from sepsi.sources.fhir.http.client import FhirClient
from sepsi.sources.fhir.http.paging import onto_origin
from sepsi.sources.fhir.http.transport import Request
from sepsi.sources.fhir.reading.decoding import decode_mending

LABEL = "export"
REFUSED = "files_refused"
_UNREACHABLE = ("dns", "connect", "tls")
_NOT_ADMITTED = (400, 401, 403, 404, 409)  # Azure Storage answers strangers with any of these
_AZURE_STORAGE = ".blob.core.windows.net"
_AZURE_STORAGE_SCOPE = "https://storage.azure.com/.default"
_AZURE_STORAGE_HEADERS = {"x-ms-version": "2021-08-06"}  # without one, it takes no tokens


def download(client: FhirClient, url: str, path: Path, needs_token: bool, status_url: str) -> None:
    """Another host gets the token only if the manifest says that its files need it.

    `status_url` is as the server gave it, and so holds the name that it knows itself by.
    """
    base = client.connection.url
    save = partial(_save, path, client.limits.response_bytes)
    headers = {"Accept": "application/fhir+ndjson"}
    at_home = Request(LABEL, onto_origin(url, base), save, headers=headers, download=True)
    own_names = ("", _authority(base), _authority(status_url))
    there = at_home if _authority(url) in own_names else replace(at_home, url=url.strip())
    if needs_token:
        first = replace(there, token_origin=there.url)
    else:
        first = replace(there, authorize=False)
    try:
        client.transport.send(first)
        return
    except FhirError as error:
        failure = error
    if there is not at_home and failure.kind in _UNREACHABLE:
        seconds = [at_home]  # a name of the server's own, behind a proxy
    elif failure.status not in _NOT_ADMITTED:
        raise failure
    elif there is at_home:
        seconds = [] if needs_token else [at_home]
    elif _is_azure_storage(client, there.url):
        headers = headers | _AZURE_STORAGE_HEADERS
        seconds = [
            replace(there, headers=headers, token_origin=there.url, scope=_AZURE_STORAGE_SCOPE)
        ]
    else:
        seconds = []
    for request in seconds:
        try:
            client.transport.send(request)
            return
        except FhirError as error:
            if error.status not in _NOT_ADMITTED:
                raise
    raise FhirError(
        f"The export is ready, but its files cannot be fetched ({failure.status or failure.kind}). "
        "Give this client access to the file store (on Azure, the role Storage Blob Data Reader), "
        "or copy the files into the folder and leave out --export.",
        kind=REFUSED,
    )


def _authority(url: str) -> str:
    """By hand, since parsers refuse what some proxies write."""
    scheme, named, rest = url.strip().lower().partition("://")
    return f"{scheme}://{rest.partition('/')[0]}" if named and scheme.isalpha() else ""


def _is_azure_storage(client: FhirClient, url: str) -> bool:
    """Azure's manifest asks for no token, yet its files need one that is made out to Storage."""
    connection, host = client.connection, urlsplit(url).hostname or ""
    trusted = host.endswith(_AZURE_STORAGE) or host == urlsplit(connection.url).hostname
    return trusted and connection.profile == "azure" and connection.client_id is not None


def _save(path: Path, longest_line: int, response: httpx.Response, body: Iterator[bytes]) -> None:
    last_line = bytearray()
    try:
        path.touch(mode=0o600)
        with path.open("wb") as output:
            for chunk in body:
                output.write(chunk)
                _, newline, rest = chunk.rpartition(b"\n")
                if newline:
                    last_line.clear()
                last_line += rest
                if len(last_line) > longest_line:
                    raise TooLargeError("A line of the export is too long.")
    except OSError as error:
        raise ConfigurationError(f"Cannot write the export: {error.strerror}.") from None
    if last_line.strip():
        decode_mending(bytes(last_line), msgspec.Raw)  # a cut file is fetched again
