"""A FHIR R4 endpoint on loopback that behaves like a chosen vendor's server."""

import math
import threading
from email.utils import formatdate
from ssl import SSLContext
from typing import Self

import msgspec

from sepsi.runtime.clock import to_iso
from sepsi.simulator.auth import ALGORITHMS, Auth, TokenIssuer
from sepsi.simulator.bulk import Exports
from sepsi.simulator.faults import Faults
from sepsi.simulator.paging import MAX_TARGET_LENGTH, Pager
from sepsi.simulator.profiles import Profile, profile_named
from sepsi.simulator.search import PARAMETERS, TIME_PARAMETERS, supported_parameters
from sepsi.simulator.store import ResourceStore
from sepsi.simulator.wire import Listener, Refusal, Request, Response, json_response

_MAX_LOGGED_REQUESTS = 20_000
_PARAMETER_TYPES = {
    **dict.fromkeys(("_id", "status", "category", "code"), "token"),
    **dict.fromkeys(("_lastUpdated", *TIME_PARAMETERS), "date"),
    **dict.fromkeys(("patient", "encounter"), "reference"),
}


class FhirServer:
    """Serves in the background inside a `with` block, and keeps its port if entered again."""

    def __init__(
        self,
        store: ResourceStore,
        profile: str | Profile = "generic",
        auth: Auth | None = None,
        port: int = 0,
        ssl: SSLContext | None = None,
    ) -> None:
        self.store, self.auth, self.port = store, auth, port
        self.profile = profile_named(profile) if isinstance(profile, str) else profile
        self.faults = Faults()
        self.date_offset: float | None = 0  # of the Date header; None leaves it out
        self.garbled: dict[bytes, bytes] = {}  # replaced in every answer, to serve unsound text
        self.requests: list[Request] = []
        self.stray_requests: list[Request] = []  # those that followed a link to the internal host
        self._ssl = ssl
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._internal: Listener | None = None

    def __enter__(self) -> Self:
        self._stopped.clear()
        with self._lock:  # holds back a client that already knows the port
            self._listener = Listener(self._answer, self.port, self._ssl)
            self.port, origin = self._listener.port, self._listener.origin
            self.url, self.token_url = f"{origin}/fhir", f"{origin}/auth/token"
            self.exports = Exports(self.store, origin, needs_token=self.auth is not None)
            self._pager = Pager(
                self.store, self.profile, self.faults, origin, self._internal_origin
            )
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._listener.stop()
        if self._internal:
            self._internal.stop()
            self._internal = None

    def _internal_origin(self) -> str:
        """A second loopback port of our own stands for the host behind a proxy."""

        def turn_away(request: Request) -> Response:
            self.stray_requests.append(request)
            return Response(502)

        with self._lock:
            self._internal = self._internal or Listener(turn_away)
            return self._internal.origin

    def _answer(self, request: Request) -> Response | None:
        with self._lock:
            self.requests.append(request)
            del self.requests[:-_MAX_LOGGED_REQUESTS]
        # Read first, so that a client may take it as the time up to which the answer is complete.
        date = formatdate(self.store.clock.now() + (self.date_offset or 0), usegmt=True)
        try:
            response = self._answer_with_faults(request)
        except Refusal as refusal:
            response = refusal.response
        if response:
            request.status = response.status
            if self.date_offset is not None:
                response.headers["Date"] = date
            for sound, unsound in self.garbled.items():
                response.body = response.body.replace(sound, unsound)
        return response

    def _answer_with_faults(self, request: Request) -> Response | None:
        root, *path = request.path.strip("/").split("/")
        if isinstance(self.auth, TokenIssuer) and request.path == "/auth/token":
            return self.auth.grant(request, self.token_url)
        if root != "fhir" or len(request.target) > MAX_TARGET_LENGTH:
            raise Refusal(404, "not-found", "No such address.")
        type = path[0] if path and path[0] in PARAMETERS else self._pager.type_of(request)
        request.resource_type = type
        if fault := self.faults.strike("slow", type):
            self._stopped.wait(fault.seconds)
        if self.faults.strike("dropped_connection", type):
            return None
        if fault := self.faults.strike("outage", type, request.target):
            raise Refusal(fault.status, "transient", "The server is unavailable.")
        if fault := self.faults.strike("throttle", type):
            wait = self.profile.retry_value.format(
                seconds=math.ceil(fault.seconds), milliseconds=round(fault.seconds * 1000)
            )
            raise Refusal(429, "throttled", "Too many requests.", {self.profile.retry_header: wait})
        response = self._route(request, path)
        if self.faults.strike("truncated_json", type):
            response.body = response.body[: len(response.body) // 2]
        if fault := self.faults.strike("drip", type) or self.faults.strike("drip_body", type):
            response.drip, response.drip_headers = fault.seconds, fault.name == "drip"
        return response

    def _route(self, request: Request, path: list[str]) -> Response:
        match request.method, path:
            case "GET", ["metadata"]:
                return self._capabilities()
            case "GET", [".well-known", "smart-configuration"] if isinstance(
                self.auth, TokenIssuer
            ):
                return self._smart_configuration()
        self._authorize(request)
        match request.method, path:
            case "GET" | "POST", ["$export"] if self.profile.system_export:
                return self.exports.start(request)
            case "GET" | "POST", ["Group", id, "$export"]:
                return self.exports.start(request, id)
            case "GET", ["$export-status", id]:
                return self.exports.status(id)
            case "GET", ["$export-status", id, number]:
                return self.exports.file(id, number)
            case "DELETE", ["$export-status", id]:
                return self.exports.delete(id)
            case "GET", [] | [_] if self.profile.page_parameter in dict(request.params):
                return self._pager.later_page(request)
            case "GET", [type] if type in PARAMETERS:
                return self._pager.first_page(type, request)
            case "GET", [type, id] if type in PARAMETERS:
                return self._read(type, id)
            case "PUT", [type, id] if type in PARAMETERS:
                return self._update(type, id, request)
            case "DELETE", [type, id] if type in PARAMETERS:
                self.store.delete(type, id)
                return Response(204)
        raise Refusal(404, "not-supported", "No such interaction.")

    def _authorize(self, request: Request) -> None:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if self.auth and not (scheme.lower() == "bearer" and self.auth.admits(token)):
            challenge = {"WWW-Authenticate": 'Bearer error="invalid_token"'}
            raise Refusal(401, "login", "The token is missing, wrong or expired.", challenge)

    def _read(self, type: str, id: str) -> Response:
        for record in self.store.select(type, ids=[id]):
            return Response(200, record.json, {"ETag": f'W/"{record.version}"'})
        raise Refusal(404, "not-found", f"No such {type}.")

    def _update(self, type: str, id: str, request: Request) -> Response:
        resource = request.resource()
        if (resource.get("resourceType"), resource.get("id")) != (type, id):
            raise Refusal(400, "invalid", "The type and id in the body must match the URL.")
        if not isinstance(resource.get("meta", {}), dict):
            raise Refusal(400, "structure", "meta must be an object.")
        existed = self.store.select(type, ids=[id])
        self.store.put(resource)
        response = self._read(type, id)
        response.status = 200 if existed else 201
        return response

    def _capabilities(self) -> Response:
        resources = [
            {
                "type": type,
                "interaction": [{"code": c} for c in ("read", "update", "delete", "search-type")],
                "searchParam": [
                    {"name": name, "type": _PARAMETER_TYPES[name]}
                    for name in supported_parameters(type, self.profile)
                    if name in _PARAMETER_TYPES
                ],
            }
            for type in PARAMETERS
        ]
        statement = {
            "resourceType": "CapabilityStatement",
            "status": "active",
            "date": to_iso(self.store.clock.now()),
            "kind": "instance",
            "software": {"name": "Sepsi simulator"},
            "implementation": {"description": "A simulated hospital", "url": self.url},
            "fhirVersion": "4.0.1",
            "format": ["json"],
            "rest": [{"mode": "server", "resource": resources}],
        }
        return Response(200, msgspec.json.encode(statement))

    def _smart_configuration(self) -> Response:
        return json_response(
            {
                "token_endpoint": self.token_url,
                "grant_types_supported": ["client_credentials"],
                "token_endpoint_auth_methods_supported": ["private_key_jwt", "client_secret_basic"],
                "token_endpoint_auth_signing_alg_values_supported": ALGORITHMS,
                "capabilities": ["client-confidential-asymmetric", "client-confidential-symmetric"],
            }
        )
