"""Renders templates, and turns errors into pages."""

import json
from collections.abc import Callable, Coroutine
from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute

from sepsi.api import care_bundles
from sepsi.api.auth.access import Caller
from sepsi.api.board import vitals, wording
from sepsi.api.board.browser import SESSION, csrf_token, read_cookie
from sepsi.api.board.drafts import keep
from sepsi.api.service import Service
from sepsi.clinical.signals import SIGNALS
from sepsi.runtime.templates import templates_of

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
}


def address(path: str, /, **query: object) -> str:
    given = {name: value for name, value in query.items() if value}
    return f"{path}?{urlencode(given)}" if given else path


_templates = templates_of("sepsi.api.board")
_templates.globals |= {
    "words": wording,
    "vitals": vitals,
    "care": care_bundles,
    "signals": SIGNALS,
    "address": address,
}


def render(
    request: Request, template: str, caller: Caller | None = None, code: int = 200, **content: Any
) -> Response:
    service: Service = request.app.state.service
    html = _templates.get_template(f"{template}.html").render(
        user=caller,
        csrf=csrf_token(request, caller),
        times=wording.Times(service.site.zone, service.settings.clock.now()),
        page=template,
        **content,
    )
    return HTMLResponse(html, code, _HEADERS)


def see(path: str) -> Response:
    return RedirectResponse(path, 303)


class _PageRoute(APIRoute):
    """Shows the API's problem documents as pages, and sends strangers to sign in."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_as_page(request: Request) -> Response:
            try:
                return await handle(request)
            except Exception as error:
                handlers = request.app.exception_handlers
                known = [handlers[kind] for kind in type(error).__mro__ if kind in handlers]
                if not known:
                    raise
                return await _failure(request, json.loads((await known[0](request, error)).body))

        return handle_as_page


async def _failure(request: Request, problem: dict[str, Any]) -> Response:
    reading, signing_in = request.method == "GET", request.url.path.startswith("/sign-in")
    if problem["status"] == 401 and not signing_in:
        return await _to_sign_in(request)
    retries = reading and not signing_in and problem["status"] == 503
    return render(
        request,
        "problem",
        code=problem["status"],
        problem=problem,
        retries=retries,
        reading=reading,
        of_reviews=request.url.path.startswith("/reviews/"),
        signing_in=signing_in,
        next=getattr(request.state, "next", None),
    )


async def _to_sign_in(request: Request) -> Response:
    here, had_session = (
        address(request.url.path, **request.query_params),
        read_cookie(request, SESSION),
    )
    ended = "yes" if had_session or request.method == "POST" else None
    sign_in = address("/sign-in", next=None if here == "/" else here, ended=ended)
    if request.method != "POST":
        return see(sign_in)
    response = see(here if had_session else sign_in)  # another tab may have signed in anew
    await keep(request, response)
    return response


def page_router() -> APIRouter:
    return APIRouter(route_class=_PageRoute, include_in_schema=False)
