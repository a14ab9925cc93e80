"""Bulk Data export: kick-off, polling, manifest and NDJSON files."""

import math
import uuid
from dataclasses import dataclass

from sepsi.runtime.clock import to_iso
from sepsi.simulator.elements import referenced_id
from sepsi.simulator.search import checked_time
from sepsi.simulator.store import Record, ResourceStore
from sepsi.simulator.wire import Refusal, Request, Response, json_response

_FILE_LINES = 10_000
_SHARED_TYPES = ("Location", "Medication")  # belong to no patient, so a Group export has them all


@dataclass
class _Job:
    request_url: str
    time: float
    files: list[tuple[str, list[Record]]]
    polled: bool = False  # the first poll gets 202


class Exports:
    def __init__(self, store: ResourceStore, origin: str, *, needs_token: bool) -> None:
        self.jobs: dict[str, _Job] = {}
        self._store, self._origin, self._needs_token = store, origin, needs_token

    def start(self, request: Request, group_id: str | None = None) -> Response:
        if "respond-async" not in request.headers.get("Prefer", ""):
            raise Refusal(400, "required", "An export needs Prefer: respond-async.")
        params = request.params + _posted_parameters(request)
        types = [type for name, value in params if name == "_type" for type in value.split(",")]
        since = next((checked_time(v)[0] for name, v in params if name == "_since"), -math.inf)
        members = None if group_id is None else self._members(group_id)
        job = _Job(self._origin + request.target, self._store.clock.now(), [])
        for type in dict.fromkeys(types or self._store.types()):
            patients = None if type in _SHARED_TYPES else members
            records = self._store.select(type, patients=patients, since=since)
            for first in range(0, len(records), _FILE_LINES):
                job.files.append((type, records[first : first + _FILE_LINES]))
        id = uuid.uuid4().hex
        self.jobs[id] = job
        return Response(202, headers={"Content-Location": self._url(id)})

    def status(self, id: str) -> Response:
        job = self._job(id)
        if not job.polled:
            job.polled = True
            return Response(202, headers={"Retry-After": "0", "X-Progress": "in progress"})
        output = [
            {"type": type, "url": f"{self._url(id)}/{number}", "count": len(records)}
            for number, (type, records) in enumerate(job.files)
        ]
        return json_response(
            {
                "transactionTime": to_iso(job.time),
                "request": job.request_url,
                "requiresAccessToken": self._needs_token,
                "output": output,
                "error": [],
            }
        )

    def file(self, id: str, number: str) -> Response:
        files = self._job(id).files
        if not number.isdecimal() or int(number) >= len(files):
            raise Refusal(404, "not-found", "No such file.")
        lines = b"\n".join(record.json for record in files[int(number)][1])
        return Response(200, lines + b"\n", content_type="application/fhir+ndjson")

    def delete(self, id: str) -> Response:
        self._job(id)
        del self.jobs[id]
        return Response(202)

    def _url(self, id: str) -> str:
        return f"{self._origin}/fhir/$export-status/{id}"

    def _job(self, id: str) -> _Job:
        if id not in self.jobs:
            raise Refusal(404, "not-found", "No such export.")
        return self.jobs[id]

    def _members(self, group_id: str) -> list[str]:
        if (group := self._store.get("Group", group_id)) is None:
            raise Refusal(404, "not-found", "No such Group.")
        return [id for member in group.get("member", ()) if (id := referenced_id(member["entity"]))]


def _posted_parameters(request: Request) -> list[tuple[str, str]]:
    return [
        (parameter.get("name"), str(value))
        for parameter in (request.resource().get("parameter", ()) if request.body else ())
        for key, value in parameter.items()
        if key.startswith("value")
    ]
