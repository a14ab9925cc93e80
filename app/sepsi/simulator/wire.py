"""A small threaded HTTP server on loopback, and the messages that it carries."""

import socket
import ssl
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qsl, unquote

import msgspec

from sepsi.simulator.elements import Resource

FHIR_JSON = "application/fhir+json"


@dataclass
class Request:
    method: str
    target: str  # path and query, as sent
    headers: Message
    body: bytes
    status: int | None = None  # of the answer; None when the connection was dropped
    resource_type: str | None = None

    @property
    def path(self) -> str:
        return unquote(self.target.partition("?")[0])

    @property
    def params(self) -> list[tuple[str, str]]:
        return parse_qsl(self.target.partition("?")[2])

    def resource(self) -> Resource:
        try:
            return msgspec.json.decode(self.body, type=Resource)
        except msgspec.DecodeError:
            raise Refusal(400, "structure", "The body is not a JSON resource.") from None


@dataclass
class Response:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)
    content_type: str = FHIR_JSON
    drip: float = 0  # seconds between bytes
    drip_headers: bool = False


def json_response(content: object, status: int = 200) -> Response:
    return Response(status, msgspec.json.encode(content), content_type="application/json")


def outcome(severity: str, code: str, text: str) -> Resource:
    issue = {"severity": severity, "code": code, "diagnostics": text}
    return {"resourceType": "OperationOutcome", "issue": [issue]}


class Refusal(Exception):
    """Ends a request with an OperationOutcome."""

    def __init__(
        self, status: int, code: str, text: str, headers: dict[str, str] | None = None
    ) -> None:
        body = msgspec.json.encode(outcome("error", code, text))
        self.response = Response(status, body, headers or {})


class Listener(ThreadingTCPServer):
    """Serves `answer` from construction until `stop`. No answer drops the connection."""

    daemon_threads = True
    allow_reuse_address = True
    request_queue_size = 128

    def __init__(
        self,
        answer: Callable[[Request], Response | None],
        port: int = 0,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.answer = answer
        self.port: int = self.server_address[1]
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self._tls = tls
        self._connections: set[socket.socket] = set()
        self._stopping = False
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()

    def _accept(self) -> None:
        while not self._stopping:
            self.handle_request()

    def stop(self) -> None:
        self._stopping = True
        # Wakes the accepting thread at once, where serve_forever would have to poll.
        with socket.create_connection(("127.0.0.1", self.port)):
            self._thread.join()
        self.server_close()
        for connection in self._connections.copy():
            with suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def get_request(self) -> tuple[socket.socket, Any]:
        connection, address = super().get_request()
        if self._tls:
            connection = self._tls.wrap_socket(
                connection, server_side=True, do_handshake_on_connect=False
            )
        self._connections.add(connection)
        return connection, address

    def close_request(self, request: Any) -> None:
        self._connections.discard(request)
        super().close_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # a client that hangs up is no fault
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Listener

    def _serve(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        response = self.server.answer(Request(self.command, self.path, self.headers, body))
        if response is None:
            self.close_connection = True
            return
        if response.drip_headers:
            self._drip(
                b"HTTP/1.1 100 Continue\r\nX-Wait: " + b"." * 1000 + b"\r\n\r\n", response.drip
            )
        self.send_response_only(response.status)
        self.send_header("Content-Type", response.content_type)
        self.send_header("Content-Length", str(len(response.body)))
        for name, value in response.headers.items():
            self.send_header(name, value)
        self.end_headers()
        if response.drip:
            self._drip(response.body, response.drip)
        else:
            self.wfile.write(response.body)

    def _drip(self, data: bytes, seconds: float) -> None:
        for byte in data:
            self.wfile.write(bytes([byte]))
            time.sleep(seconds)

    do_GET = do_PUT = do_POST = do_DELETE = _serve

    def log_message(self, format: str, *args: Any) -> None:
        """Silent, because URLs hold patient ids."""
