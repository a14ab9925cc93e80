"""Request bodies that may be large, and so are read only once the caller is let in."""

from codecs import BOM_UTF8
from collections.abc import Callable
from typing import TypeVar

from fastapi import Request
from starlette.concurrency import run_in_threadpool

from sepsi.api.auth.access import Caller, Gatekeeper
from sepsi.errors import InputError
from sepsi.store.access.keys import Role

T = TypeVar("T")


async def admitted_body(
    request: Request, gate: Gatekeeper, role: Role, prepare: Callable[[Caller], T]
) -> tuple[bytes, T]:
    """With what `prepare` gave. No connection is held while a slow caller sends the body."""

    def admit() -> T:
        with gate.admit(role) as caller:
            return prepare(caller)

    prepared = await run_in_threadpool(admit)
    return (await request.body()).removeprefix(BOM_UTF8), prepared


def feed_fhir_body(body: bytes, add_json: Callable[[bytes], object]) -> None:
    try:
        add_json(body)
    except InputError as error:
        raise InputError(f"The body is unusable: {error}.") from None
