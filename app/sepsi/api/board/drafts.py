"""A form that was sent after its session had ended. It waits in a cookie, and is never applied.

The page at the form's own address shows it again, and only to whoever filled it in: the next to
sign in at a workstation must neither see a colleague's label nor send it as their own.
"""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from hashlib import sha256
from typing import TypeVar

import msgspec
from fastapi import Request, Response
from pydantic import BaseModel

from sepsi.api.auth.access import Caller
from sepsi.api.board import browser
from sepsi.clinical.record.measurements import HOUR

_LASTS = 12 * HOUR
_LARGEST = 3200  # bytes; a reason of 500 characters fits in any script

_Form = TypeVar("_Form", bound=BaseModel)


async def keep(request: Request, response: Response) -> None:
    fields = {name: text for name, text in (await request.form()).items() if isinstance(text, str)}
    author = browser.author_of(fields.pop("csrf", ""))
    packed = urlsafe_b64encode(msgspec.json.encode((author, fields))).decode().rstrip("=")
    if author and len(packed) <= _LARGEST:
        browser.add_cookie(request, response, browser.DRAFT, _key(request.url.path), packed, _LASTS)


def waits_at(request: Request, path: str) -> bool:
    return bool(_packed(request, path))


def kept_for(request: Request, caller: Caller, kind: type[_Form]) -> _Form | None:
    try:
        text = urlsafe_b64decode(_packed(request, request.url.path) + "==")
        author, fields = msgspec.json.decode(text, type=tuple[str, dict[str, str]])
        return kind.model_validate(fields) if author == browser.author(caller.who) else None
    except (ValueError, msgspec.MsgspecError):
        return None


def forget(request: Request, response: Response) -> Response:
    if waits_at(request, request.url.path):
        browser.set_cookie(request, response, browser.DRAFT + _key(request.url.path), "", 0)
    return response


def _packed(request: Request, path: str) -> str:
    return browser.read_cookie(request, browser.DRAFT + _key(path))


def _key(path: str) -> str:
    return sha256(path.partition("?")[0].encode()).hexdigest()[:12]
