"""Cookies, and the checks that a form was sent from one of our own pages."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import Depends, Request, Response

from sepsi.api.auth.access import Caller, Gatekeeper, Page
from sepsi.api.auth.code_flow import derive, is_derived
from sepsi.errors import ForbiddenError, UnauthenticatedError
from sepsi.runtime.privacy import LOOPBACK, is_protected
from sepsi.store.access.sessions import Identity

SESSION = "sepsi"
LAUNCHED = "sepsi-stay-"  # and the number of the stay that the session opens
DRAFT = "sepsi-form-"  # and a hash of the address that the form was sent to
REFRESH = "sepsi-refresh"  # the header with which a page asks for itself again
_HOST_ONLY = "__Host-"  # browsers let neither plain HTTP nor a sibling host set such a cookie
_ROOM = 2000  # bytes for the cookies of one kind


def _is_local(request: Request) -> bool:
    """Plain HTTP to this very machine, where some browsers would drop a `Secure` cookie."""
    proxied = any(name.startswith(("x-forwarded-", "forwarded")) for name in request.headers)
    encrypted = request.url.scheme == "https" or request.headers.get("origin", "")[:6] == "https:"
    return request.url.hostname in LOOPBACK and not (proxied or encrypted)


def read_cookie(request: Request, name: str) -> str:
    plain = request.cookies.get(name, "") if _is_local(request) else ""
    return request.cookies.get(_HOST_ONLY + name, plain)


def set_cookie(
    request: Request, response: Response, name: str, value: str, seconds: int | None
) -> None:
    """Without `seconds` it ends when the browser closes; with 0, at once."""
    secure = not _is_local(request)
    name = _HOST_ONLY + name if secure else name
    response.set_cookie(name, value, seconds, secure=secure, httponly=True, samesite="lax")


def cookies_like(request: Request, prefix: str) -> dict[str, str]:
    """Oldest first, as browsers send them."""
    names = (name.removeprefix(_HOST_ONLY) for name in request.cookies)
    ours = (name for name in names if re.fullmatch(rf"{prefix}[0-9a-f]+", name))
    return {name: value for name in ours if (value := read_cookie(request, name))}


def add_cookie(
    request: Request, response: Response, prefix: str, key: str, value: str, seconds: int
) -> None:
    """One of a kind of which each tab may have its own. Proxies limit the size of them all."""
    room = _ROOM - len(prefix + key + value)
    for name, held in reversed(cookies_like(request, prefix).items()):
        room -= len(name + held)
        if room < 0:
            set_cookie(request, response, name, "", 0)
    set_cookie(request, response, prefix + key, value, seconds)


def session_token(request: Request) -> str:
    """On a stay's pages, a launch from the EHR counts before whoever is signed in to the board."""
    stay = _stay(request)
    return (stay and read_cookie(request, f"{LAUNCHED}{stay}")) or read_cookie(request, SESSION)


def _stay(request: Request) -> str:
    return str(request.path_params.get("pk", "")) if request.url.path.startswith("/chart/") else ""


def csrf_token(request: Request, caller: Caller | None) -> str:
    """It also tells whose form it is, once the session that could tell has ended."""
    return f"{derive(session_token(request), 'csrf')}_{author(caller.who) if caller else ''}"


def author(who: Identity) -> str:
    return derive(who.subject, "author")[:16]


def author_of(token: str) -> str:
    return token.partition("_")[2]


def check_origin(request: Request) -> None:
    origin, site = request.headers.get("origin"), request.headers.get("sec-fetch-site")
    if site:
        ours = site in ("same-origin", "none")
    else:
        ours = origin is None or origin.partition("://")[2] == request.headers.get("host")
    if not ours:
        raise ForbiddenError("This form was sent from another site.")


def check_encrypted(request: Request) -> None:
    """Call it after `check_origin`. Otherwise the browser would drop the cookie without a word."""
    origin = request.headers.get("origin")
    if origin and not is_protected(origin):
        raise ForbiddenError("Signing in needs HTTPS. Open the board at its https:// address.")


def local_path(path: str) -> str:
    """Where to go after signing in, which must not be another site."""
    is_ours = path.startswith("/") and path[1:2] != "/" and "\\" not in path
    return path if is_ours and path.isprintable() and not urlsplit(path).netloc else "/"


async def _visitor(request: Request) -> Gatekeeper:
    session = session_token(request)
    if request.method == "POST":
        check_origin(request)
        form = await request.form()
        token = str(form.get("csrf"))
        # Without a session, the gate sends the visitor to sign in.
        is_stale = session and not is_derived(token.partition("_")[0], session, "csrf")
        # A page that finds its session ended sends what is typed as a draft.
        if "draft" in form or (is_stale and author_of(token)):
            raise UnauthenticatedError("This form is from an earlier sign-in.")
        if is_stale:
            raise ForbiddenError("This form is out of date. Go back, reload and try again.")
    page = Page(_stay(request), request.path_params.get("alert"), REFRESH in request.headers)
    return Gatekeeper(request.app.state.service, session, page)


Visitor = Annotated[Gatekeeper, Depends(_visitor)]
