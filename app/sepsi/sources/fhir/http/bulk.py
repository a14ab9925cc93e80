"""Bulk Data `$export` to NDJSON files, for backfill and validation."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlencode, urljoin

import httpx
import msgspec

from sepsi.errors import ConfigurationError, FhirError
from sepsi.sources.fhir.http.client import FhirClient
from sepsi.sources.fhir.http.paging import is_failure, onto_origin
from sepsi.sources.fhir.http.transport import Request, requested_wait

_LABEL = "export"


class _File(msgspec.Struct):
    type: str
    url: str


class _Manifest(msgspec.Struct, rename="camel"):
    output: list[_File]
    requires_access_token: bool = True
    error: list[_File] | None = None


def export(
    client: FhirClient,
    folder: Path,
    types: Iterable[str],
    group: str | None = None,
    on_progress: Callable[[str], None] | None = None,
) -> list[Path]:
    """Exports a Group, or else the whole server. Files appear only once all have arrived."""
    report = on_progress or (lambda text: None)
    wanted = list(dict.fromkeys(types))
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        staging = TemporaryDirectory(prefix=".export-", dir=folder)
    except OSError as error:
        raise ConfigurationError(f"Cannot write to {folder}: {error.strerror}.") from None
    with staging:
        if any(folder.glob("*.ndjson")):
            raise ConfigurationError(f"{folder} already holds NDJSON files. Choose another folder.")
        status_url = _kick_off(client, wanted, group)
        try:
            manifest = _await_manifest(client, status_url, report)
            paths = []
            for number, file in enumerate(manifest.output, 1):
                # The server's word names the file only if it is one of ours.
                name = f"{file.type if file.type in wanted else 'Other'}.{number:04}.ndjson"
                paths.append(Path(staging.name, f"{name}.part"))
                _download(client, manifest, file, paths[-1])
                report(f"Downloaded {number} of {len(manifest.output)} files")
            paths = [path.replace(folder / path.stem) for path in paths]
            _check_errors(client, manifest, Path(staging.name, "errors.part"))
            return paths
        finally:
            with suppress(FhirError):  # the server drops the job by itself in the end
                client.transport.send(Request(_LABEL, status_url, lambda *_: None, "DELETE"))


def _kick_off(client: FhirClient, types: list[str], group: str | None) -> str:
    level = client.url("Group", group.removeprefix("Group/")) if group else client.url()
    listed = ",".join(types)  # Oracle does not take a repeated _type
    request = Request(
        _LABEL,
        f"{level}/$export?{urlencode({'_type': listed}, safe=',')}",
        lambda response, body: response,
        headers={"Prefer": "respond-async"},
        tolerate=(405,),
    )
    response = client.transport.send(request)
    if response.status_code == 405:  # newer versions of the standard only require POST
        parameters = [{"name": "_type", "valueString": listed}]
        post = replace(
            request,
            url=f"{level}/$export",
            method="POST",
            headers={**request.headers, "Content-Type": "application/fhir+json"},
            content=msgspec.json.encode({"resourceType": "Parameters", "parameter": parameters}),
            tolerate=(),
        )
        response = client.transport.send(post)
    if response.status_code != 202 or "content-location" not in response.headers:
        raise FhirError(
            "The server did not start an export. Check that it offers Bulk Data.", kind="rejected"
        )
    return onto_origin(response.headers["content-location"], client.connection.url)


def _await_manifest(client: FhirClient, url: str, report: Callable[[str], None]) -> _Manifest:
    def parse(response: httpx.Response, body: Iterator[bytes]) -> _Manifest | float:
        if response.status_code in (202, 429):
            return requested_wait(response.headers) or 0.0
        return msgspec.json.decode(b"".join(body), type=_Manifest)

    request = Request(_LABEL, url, parse, headers={"Accept": "application/json"}, tolerate=(429,))
    backoff, longest = client.limits.first_wait, client.limits.longest_wait
    while not isinstance(answer := client.transport.send(request), _Manifest):
        report("Waiting for the server to prepare the export")
        client.transport.pause(min(max(answer, backoff), longest), request)
        backoff = min(2 * backoff, longest)
    return answer


def _download(client: FhirClient, manifest: _Manifest, file: _File, path: Path) -> None:
    def save(response: httpx.Response, body: Iterator[bytes]) -> None:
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
        except OSError as error:
            raise ConfigurationError(f"Cannot write the export: {error.strerror}.") from None
        if last_line.strip():
            msgspec.json.decode(last_line, type=msgspec.Raw)  # a cut file is fetched again

    base, protected = client.connection.url, manifest.requires_access_token
    # Files that need no token may lie in a file store elsewhere.
    url = onto_origin(file.url, base) if protected else urljoin(f"{base}/", file.url)
    headers = {"Accept": "application/fhir+ndjson"}
    client.transport.send(
        Request(_LABEL, url, save, headers=headers, authorize=protected, download=True)
    )


def _check_errors(client: FhirClient, manifest: _Manifest, scratch: Path) -> None:
    """The manifest's error files may hold mere warnings."""
    for file in manifest.error or ():
        _download(client, manifest, file, scratch)
        with scratch.open("rb") as lines:
            if any(is_failure(line) for line in lines if line.strip()):
                raise FhirError(
                    "The files were saved, but the server reported errors, so the export is "
                    "incomplete. Check its log and this client's permissions.",
                    kind="outcome",
                )
