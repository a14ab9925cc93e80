"""Around every request: body limits, safe headers, latency, and a last stop for errors."""

import time

import structlog
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sepsi.api.limits import SMALL_BODY, check_nesting
from sepsi.api.metrics import observe_request
from sepsi.api.problems import problem
from sepsi.errors import TooLargeError

log = structlog.get_logger(__name__)

_HEADERS = [(b"x-content-type-options", b"nosniff"), (b"referrer-policy", b"same-origin")]
_NOT_CACHED = (b"cache-control", b"no-store")
_LARGE_BODY_PATHS = ("/v1/score", "/v1/triage", "/v1/census")


class Guard:
    def __init__(self, app: ASGIApp, largest_body: int) -> None:
        self._app, self._largest_body = app, largest_body

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 0

        async def send_safely(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, headers = message["status"], [*message.get("headers", ()), *_HEADERS]
                cached = any(name == _NOT_CACHED[0] for name, _ in headers)
                message["headers"] = headers if cached else [*headers, _NOT_CACHED]
            await send(message)

        try:
            limited = receive if scope["method"] == "GET" else self._limited(scope, receive)
            await self._app(scope, limited, send_safely)
        except Exception:
            log.exception("request_crashed", route=_route(scope))
            if not status:
                await problem(500, "Internal error; see the log.")(scope, receive, send_safely)
        observe_request(scope["method"], _route(scope), status, time.perf_counter() - started)
        return None

    def _limited(self, scope: Scope, receive: Receive) -> Receive:
        """Checks the body when a route first asks for it, which may be after it checks the key."""
        large = scope["path"].endswith(_LARGE_BODY_PATHS)
        limit = self._largest_body if large else min(SMALL_BODY, self._largest_body)
        too_large = HTTPException(413, f"The body is larger than {limit / 2**20:g} MB.")
        declared = Headers(scope=scope).get("content-length", "")

        async def whole_body() -> Message:
            if declared.isdecimal() and int(declared[:18]) > limit:
                raise too_large
            body = bytearray()
            while (message := await receive())["type"] == "http.request":
                body += message.get("body", b"")
                if len(body) > limit:
                    raise too_large
                if not message.get("more_body"):
                    message["body"] = bytes(body)
                    try:
                        check_nesting(message["body"])
                    except TooLargeError as error:
                        raise HTTPException(413, str(error)) from None
                    break
            return message

        return whole_body


def _route(scope: Scope) -> str:
    """The template and never the path, which can hold a patient's id."""
    return str(getattr(scope.get("route"), "path", "unmatched"))
