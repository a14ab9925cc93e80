"""Signing in to the board with a key or through OIDC, and out again."""

from contextlib import suppress
from typing import Annotated

from fastapi import Form, Query, Request, Response

from sepsi.api.auth.access import OpenService, key_holder
from sepsi.api.auth.oidc import CALLBACK_PATH, Provider
from sepsi.api.board import browser, drafts, pending
from sepsi.api.board.browser import DRAFT, LAUNCHED, SESSION
from sepsi.api.board.pages import page_router, render, see
from sepsi.api.service import Service
from sepsi.clinical.record.measurements import DAY, HOUR
from sepsi.errors import ForbiddenError, NotFoundError, UnauthenticatedError
from sepsi.store.access import audit, sessions
from sepsi.store.access.sessions import Identity
from sepsi.store.database import Connection, Unreachable

router = page_router()

WALL_SCREEN_SESSION = 30 * DAY  # for a reader's key, since nobody stands by to sign in again

Text = Annotated[str, Query(max_length=4096)]


@router.get("/sign-in")
def sign_in_page(
    request: Request, service: OpenService, next: Text = "/", ended: Text = ""
) -> Response:
    note = "You have been signed out. This screen no longer shows alerts." if ended else None
    return _form(request, service, next, note)


@router.post("/sign-in")
def sign_in_with_key(
    request: Request,
    service: OpenService,
    key: Annotated[str, Form()] = "",
    next: Annotated[str, Form()] = "/",
) -> Response:
    request.state.next = next  # which the page of any failure passes on
    browser.check_origin(request)
    browser.check_encrypted(request)
    try:
        with service.database() as db:
            who = key_holder(db, key.strip())
    except UnauthenticatedError as error:
        return _form(request, service, next, str(error), 401)
    return _welcome(request, service, who, next)


@router.get("/sign-in/oidc")
def go_to_provider(request: Request, service: OpenService, next: Text = "/") -> Response:
    request.state.next = next
    return pending.begin(request, _provider(service), next)


@router.get(CALLBACK_PATH)
def return_from_provider(
    request: Request, service: OpenService, state: Text = "", code: Text = ""
) -> Response:
    secret, request.state.next = pending.resume(request, state)
    who = _provider(service).finish_sign_in(secret, state, code)
    return pending.end(request, _welcome(request, service, who, request.state.next), state)


@router.get("/sign-in/demo")
def follow_demo_link(request: Request, service: OpenService, link: Text = "") -> Response:
    """Only `sepsi demo` makes such a link, in its own database. A key does not work here."""
    with service.database() as db:
        who = sessions.find_session(db, link, link=True)
    if who is None:
        raise UnauthenticatedError("This is not the link of the demo that is running.")
    return _welcome(request, service, who, "/")


@router.post("/sign-out")
def sign_out(request: Request, service: OpenService) -> Response:
    """Needs neither the form's token nor the database: whoever walks away must be signed out."""
    browser.check_origin(request)
    response, launched = see("/sign-in"), browser.cookies_like(request, LAUNCHED)
    with suppress(*Unreachable), service.database() as db:
        tokens = (browser.read_cookie(request, SESSION), *launched.values())
        leaving = {who.subject: who for each in tokens if (who := sessions.find_session(db, each))}
        for token in tokens:
            sessions.close_session(db, token)
        for who in leaving.values():
            audit.record(db, who, "sign_out")
    for name in (*launched, *browser.cookies_like(request, DRAFT), SESSION):
        browser.set_cookie(request, response, name, "", 0)
    return response


def end_launches(request: Request, response: Response, db: Connection, but_for: str = "") -> None:
    """So that whoever comes to a workstation does not act under the last user's name."""
    for name, token in browser.cookies_like(request, LAUNCHED).items():
        who = sessions.find_session(db, token)
        if who is None or who.subject != but_for:
            sessions.close_session(db, token)
            browser.set_cookie(request, response, name, "", 0)


def _form(
    request: Request, service: Service, next: str, note: str | None, code: int = 200
) -> Response:
    oidc = service.provider and service.provider.settings.client_id
    draft = drafts.waits_at(request, next)
    return render(request, "sign_in", code=code, next=next, note=note, oidc=oidc, draft=draft)


def _provider(service: Service) -> Provider:
    if not service.provider or not service.provider.settings.client_id:
        raise NotFoundError("No identity provider is set up for the board.")
    return service.provider


def _welcome(request: Request, service: Service, who: Identity, next: str) -> Response:
    if who.role == "notifier":
        raise ForbiddenError("A notifier's key cannot open the board.")
    screen = WALL_SCREEN_SESSION if who.key and who.role == "reader" else None
    response = see(browser.local_path(next))
    with service.database() as db:
        end_launches(request, response, db)
        token = browser.read_cookie(request, SESSION)
        token = sessions.renew_session(
            db, token, who, screen or service.settings.session_hours * HOUR
        )
        audit.record(db, who, "sign_in", detail=f"{who.subject} as {who.role}")
    browser.set_cookie(request, response, SESSION, token, screen)
    return response
