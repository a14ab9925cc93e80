"""Errors as RFC 9457 problem documents. None repeats what the caller sent."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from sepsi import errors
from sepsi.api.responses import json_response
from sepsi.store.database import Unreachable, failure_in_words

MEDIA_TYPE = "application/problem+json"
_STATUS_OF = {
    errors.UnauthenticatedError: 401,
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.TooLargeError: 413,
    errors.InputError: 422,
    errors.FhirError: 502,
    errors.SepsiError: 503,
}
_SCHEMA = {
    "title": "Problem",
    "type": "object",
    "required": ["type", "title", "status", "detail"],
    "properties": {
        "type": {"type": "string"},
        "title": {"type": "string"},
        "status": {"type": "integer"},
        "detail": {"type": "string"},
    },
}


def problem(
    status: int, detail: str, headers: Mapping[str, str] | None = None, **members: Any
) -> Response:
    extra = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "5"}}.get(status, {})
    title = HTTPStatus(status).phrase
    document = {"type": "about:blank", "title": title, "status": status, "detail": detail}
    return json_response(document | members, status, {**extra, **(headers or {})}, MEDIA_TYPE)


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """The OpenAPI description of a route's errors."""
    return {
        status: {
            "description": HTTPStatus(status).phrase,
            "content": {MEDIA_TYPE: {"schema": _SCHEMA}},
        }
        for status in statuses
    }


GUARDED = problems(401, 403, 422, 503)


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(errors.SepsiError)
    async def ours(request: Request, error: errors.SepsiError) -> Response:
        return problem(
            next(s for kind, s in _STATUS_OF.items() if isinstance(error, kind)), str(error)
        )

    @app.exception_handler(HTTPException)
    async def starlettes(request: Request, error: HTTPException) -> Response:
        return problem(error.status_code, error.detail, error.headers)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        def place(found: dict[str, Any]) -> str:
            path = found["loc"][:-1] if found["type"] == "extra_forbidden" else found["loc"]
            return ".".join(map(str, path))

        return problem(
            422, "; ".join(f"{place(each)}: {each['msg']}" for each in error.errors()[:5])
        )

    async def no_database(request: Request, error: Exception) -> Response:
        return problem(503, failure_in_words(error))

    for kind in Unreachable:
        app.add_exception_handler(kind, no_database)
