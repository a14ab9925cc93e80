"""A sign-in while the browser is away at the provider. Each has a cookie of its own."""

import secrets
from urllib.parse import quote, unquote

from fastapi import Request, Response

from sepsi.api.auth.code_flow import CodeFlow, derive
from sepsi.api.board import browser
from sepsi.api.board.pages import see
from sepsi.clinical.record.measurements import HOUR

_PREFIX = "sepsi-sign-in-"
_KEY_LENGTH = 12  # of the state
_LONGEST_NOTE = 1500
_LASTS = 12 * HOUR  # so that whoever is called away from the provider's page keeps their link


def begin(request: Request, flow: CodeFlow, note: str, **parameters: str) -> Response:
    """The `note` stays in the browser, since the provider has no business with a patient's id."""
    secret = secrets.token_urlsafe(32)
    response = see(flow.sign_in_url(secret, **parameters))
    kept = f"{secret}.{quote(note, safe='')[:_LONGEST_NOTE]}"
    key = derive(secret, "state")[:_KEY_LENGTH]
    browser.add_cookie(request, response, _PREFIX, key, kept, _LASTS)
    return response


def resume(request: Request, state: str) -> tuple[str, str]:
    """The secret and the note, or empty strings."""
    secret, _, note = browser.read_cookie(request, _PREFIX + state[:_KEY_LENGTH]).partition(".")
    return secret, unquote(note)


def end(request: Request, response: Response, state: str) -> Response:
    browser.set_cookie(request, response, _PREFIX + state[:_KEY_LENGTH], "", 0)
    return response
