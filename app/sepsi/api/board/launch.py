"""Opens a patient's page from the EHR's chart, with a session for that one stay."""

from typing import Annotated

from fastapi import Query, Request, Response

from sepsi.api.auth.access import OpenService
from sepsi.api.auth.smart import LAUNCH_PATH
from sepsi.api.board import browser, pending
from sepsi.api.board.pages import address, page_router, render, see
from sepsi.api.board.sign_in import Text, end_launches
from sepsi.clinical.record.measurements import HOUR
from sepsi.errors import ForbiddenError, UnauthenticatedError
from sepsi.store.access import audit, sessions
from sepsi.store.access.launches import stay_to_open
from sepsi.store.access.people import is_one_person
from sepsi.store.access.sessions import Identity
from sepsi.store.database import Connection

router = page_router()

LAUNCH_SESSION = HOUR  # short, since the EHR does not say when its user leaves


@router.get(LAUNCH_PATH)
def launch_from_ehr(
    request: Request,
    service: OpenService,
    iss: Text,
    launch: Annotated[str, Query(min_length=1, max_length=4096)],
) -> Response:
    known = {launcher.address: launcher for launcher in service.launchers.values()}
    if (launcher := known.get(iss.rstrip("/"))) is None:
        raise ForbiddenError("This EHR is not set up to open Sepsi. Ask your administrator.")
    if request.headers.get("sec-fetch-dest") in ("iframe", "frame"):
        # A frame gets no cookies. This page alone may be framed, and it shows nothing.
        link = address(LAUNCH_PATH, iss=iss, launch=launch)
        response = render(request, "launch", link=link)
        policy = response.headers["content-security-policy"]
        response.headers["content-security-policy"] = policy.replace("; frame-ancestors 'none'", "")
        return response
    return pending.begin(request, launcher, launcher.name, aud=iss, launch=launch)


@router.get(LAUNCH_PATH + "/{name}")
def return_from_ehr(
    request: Request, service: OpenService, name: str, state: Text = "", code: Text = ""
) -> Response:
    secret, begun_with = pending.resume(request, state)
    if name != begun_with or name not in service.launchers:
        raise UnauthenticatedError("This launch has expired. Open Sepsi from the chart again.")
    launcher = service.launchers[name]
    who, patient, encounter = launcher.finish(secret, state, code)
    with service.database() as db:
        stay = stay_to_open(db, launcher.source, patient, encounter)
        audit.record(db, who, "launch", [(launcher.source, patient)], f"as {who.role}")
        response = see(f"/chart/{stay}") if stay else render(request, "launch", code=404, link=None)
        end_launches(request, response, db, but_for=who.subject)
        if stay and not _is_signed_in(request, db, who):
            seconds = int(min(LAUNCH_SESSION, service.settings.session_hours * HOUR))
            token = browser.read_cookie(request, f"{browser.LAUNCHED}{stay}")
            token = sessions.renew_session(db, token, who._replace(stay=stay), seconds)
            browser.add_cookie(request, response, browser.LAUNCHED, str(stay), token, seconds)
    return pending.end(request, response, state)


def _is_signed_in(request: Request, db: Connection, who: Identity) -> bool:
    """To the whole board, as the same person. A workstation may hold a colleague's session."""
    own = sessions.find_session(db, browser.read_cookie(request, browser.SESSION))
    return own is not None and is_one_person(db, own.subject, who.subject)
