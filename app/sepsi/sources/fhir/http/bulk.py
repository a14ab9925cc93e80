"""Bulk Data `$export` to NDJSON files, for backfill and validation."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlencode

import httpx
import msgspec

from sepsi.errors import ConfigurationError, FhirError
from sepsi.runtime.words import counted
from sepsi.sources.fhir.http.client import FhirClient
from sepsi.sources.fhir.http.downloads import LABEL, REFUSED, download
from sepsi.sources.fhir.http.paging import is_failure, onto_origin
from sepsi.sources.fhir.http.transport import Request, requested_wait
from sepsi.sources.fhir.reading.decoding import decode_mending

_REFUSALS = (400, 403, 422)
# What every certified EHR exports. Oracle refuses a request that names much more.
_US_CORE = {
    *("Patient", "Encounter", "Observation", "Condition", "Location"),
    *("MedicationRequest", "Procedure", "DiagnosticReport"),
}
_ESSENTIAL = {"Patient", "Encounter", "Observation"}


class _File(msgspec.Struct):
    type: str
    url: str


class _Manifest(msgspec.Struct, rename="camel"):
    output: list[_File]
    requires_access_token: bool | None = None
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
        named_url = _start(client, wanted, group or _census_group(client), report)
        status_url, keep_job = onto_origin(named_url, client.connection.url), False
        try:
            manifest = _await_manifest(client, status_url, report)
            needs_token = bool(manifest.requires_access_token)
            fetch = partial(download, client, needs_token=needs_token, status_url=named_url)
            paths = []
            for number, file in enumerate(manifest.output, 1):
                # The server's word names the file only if it is one of ours.
                name = f"{file.type if file.type in wanted else 'Other'}.{number:04}.ndjson"
                paths.append(Path(staging.name, f"{name}.part"))
                fetch(file.url, paths[-1])
                report(f"Downloaded {number} of {counted(len(manifest.output), 'file')}")
            paths = [path.replace(folder / path.stem) for path in paths]
            _check_errors(fetch, manifest, Path(staging.name, "errors.part"))
            return paths
        except FhirError as error:
            keep_job = error.kind == REFUSED  # so that the files can be fetched by other means
            raise
        finally:
            if not keep_job:
                with suppress(FhirError):  # the server drops the job by itself in the end
                    client.transport.send(Request(LABEL, status_url, lambda *_: None, "DELETE"))


def _census_group(client: FhirClient) -> str | None:
    """A server that is searched one patient at a time exports only Groups."""
    census = client.connection.census
    return census if client.profile.per_patient and census.startswith("Group/") else None


def _start(
    client: FhirClient, wanted: list[str], group: str | None, report: Callable[[str], None]
) -> str:
    """Asks for fewer types until the server agrees, and returns the job's address."""
    types = wanted
    while True:
        response, body = _kick_off(client, types, group)
        if response.status_code not in _REFUSALS:
            break
        named = set(re.findall(r"\w+", body.decode(errors="replace")))
        blamed = set() if named & _ESSENTIAL else named  # or it lists those that it does offer
        choices = (set(types) - blamed, _US_CORE, _ESSENTIAL | {"Condition"}, _ESSENTIAL)
        kept = next((each for each in choices if not each.issuperset(types)), set())
        if not (types := [name for name in types if name in kept]):
            break
    if response.status_code != 202 or "content-location" not in response.headers:
        raise FhirError(
            f"The server did not start an export (HTTP {response.status_code}). Check that it "
            "offers Bulk Data to this client. Epic and Oracle need --group.",
            kind="rejected",
        )
    if left_out := [name for name in wanted if name not in types]:
        report(f"Warning: the server does not export {', '.join(left_out)}; going on without.")
    return response.headers["content-location"]


def _kick_off(
    client: FhirClient, types: list[str], group: str | None
) -> tuple[httpx.Response, bytes]:
    level = client.url("Group", group.removeprefix("Group/")) if group else client.url()
    listed = ",".join(types)  # Oracle does not take a repeated _type
    request = Request(
        LABEL,
        f"{level}/$export?{urlencode({'_type': listed}, safe=',')}",
        lambda response, body: (response, b"".join(body)),
        headers={"Prefer": "respond-async"},
        tolerate=(404, 405, *_REFUSALS),
    )
    answer = client.transport.send(request)
    if answer[0].status_code == 405:  # newer versions of the standard only require POST
        parameters = [{"name": "_type", "valueString": listed}]
        post = replace(
            request,
            url=f"{level}/$export",
            method="POST",
            headers={**request.headers, "Content-Type": "application/fhir+json"},
            content=msgspec.json.encode({"resourceType": "Parameters", "parameter": parameters}),
            tolerate=(404, *_REFUSALS),
        )
        return client.transport.send(post)
    return answer


def _await_manifest(client: FhirClient, url: str, report: Callable[[str], None]) -> _Manifest:
    def parse(response: httpx.Response, body: Iterator[bytes]) -> _Manifest | float:
        if response.status_code in (202, 429):
            return requested_wait(response.headers) or 0.0
        return decode_mending(b"".join(body), _Manifest)

    request = Request(LABEL, url, parse, headers={"Accept": "application/json"}, tolerate=(429,))
    backoff, longest = client.limits.first_wait, client.limits.longest_wait
    while not isinstance(answer := client.transport.send(request), _Manifest):
        report("Waiting for the server to prepare the export")
        client.transport.pause(min(max(answer, backoff), longest), request)
        backoff = min(2 * backoff, longest)
    return answer


def _check_errors(fetch: Callable[[str, Path], None], manifest: _Manifest, scratch: Path) -> None:
    """The manifest's error files may hold mere warnings."""
    for file in manifest.error or ():
        fetch(file.url, scratch)
        with scratch.open("rb") as lines:
            if any(is_failure(line) for line in lines if line.strip()):
                raise FhirError(
                    "The files were saved, but the server reported errors, so the export is "
                    "incomplete. Check its log and this client's permissions.",
                    kind="outcome",
                )
