"""Who is calling. A route reaches the database only through a gate, and so only once let in."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPBearer
from starlette.concurrency import run_in_threadpool

from sepsi.api.service import Service
from sepsi.errors import ForbiddenError, UnauthenticatedError
from sepsi.store.access import audit
from sepsi.store.access.keys import KEY_PREFIX, KEY_REMEMBERED, ROLES, Role, find_key
from sepsi.store.access.launches import is_patients_alert
from sepsi.store.access.sessions import Identity, find_session
from sepsi.store.database import Connection

_ANONYMOUS = Identity("anonymous", "admin", "anonymous")


@dataclass(frozen=True)
class Caller:
    who: Identity
    db: Connection
    is_refresh: bool = False  # an open page asks, and not a person

    @property
    def name(self) -> str:
        return self.who.name

    def has(self, role: Role) -> bool:
        return _has(self.who, role)

    def audit(
        self, action: str, patients: Iterable[tuple[str, str]] = (), detail: str = ""
    ) -> None:
        """`patients` are (source, id) pairs."""
        audit.record(self.db, self.who, action, patients, detail)


@dataclass(frozen=True)
class Page:
    """What a request to the board is about, as its address gives it."""

    stay: str
    alert: str | None
    is_refresh: bool

    def is_open_to(self, db: Connection, who: Identity) -> bool:
        if who.stay is None:
            return True
        if self.stay != str(who.stay):
            return False
        return self.alert is None or (
            self.alert.isdecimal() and is_patients_alert(db, who.stay, int(self.alert))
        )


@dataclass(frozen=True)
class Gatekeeper:
    """The token is a key or an OIDC token on the API, and a session's on the board."""

    service: Service
    token: str
    page: Page | None = None  # on the board

    @contextmanager
    def admit(self, role: Role) -> Iterator[Caller]:
        known = self._identify_without_database()
        is_refresh = self.page is not None and self.page.is_refresh
        with self.service.database() as db:
            caller = Caller(known or self._look_up(db), db, is_refresh)
            if not caller.has(role):
                raise ForbiddenError(f"This needs the role {role}, and you have {caller.who.role}.")
            yield caller

    async def admit_poll(self, role: Role) -> Identity:
        """`admit` for a route on the event loop, which needs no thread for a key in recent use."""
        if (who := self._remembered()) and _has(who, role):
            return who

        def admit() -> Identity:
            with self.admit(role) as caller:
                return caller.who

        return await run_in_threadpool(admit)

    def _remembered(self) -> Identity | None:
        if self.service.settings.auth == "none":
            return _ANONYMOUS
        known = None if self.page else self.service.recent_keys.get(self.token)
        return known[1] if known and time.monotonic() - known[0] < KEY_REMEMBERED else None

    def _identify_without_database(self) -> Identity | None:
        if self.service.settings.auth == "none":
            return _ANONYMOUS
        if self.service.provider and not (self.page or self.token.startswith(KEY_PREFIX)):
            return self.service.provider.bearer(self.token)
        return None

    def _look_up(self, db: Connection) -> Identity:
        if who := self._remembered():
            return who
        if not self.page:
            self.service.recent_keys[self.token] = known = (
                time.monotonic(),
                key_holder(db, self.token),
            )
            return known[1]
        if (who := find_session(db, self.token)) and self.page.is_open_to(db, who):
            return who
        raise UnauthenticatedError("You are not signed in.")


def _has(who: Identity, role: Role) -> bool:
    return ROLES.index(who.role) >= ROLES.index(role)


def key_holder(db: Connection, key: str) -> Identity:
    if found := find_key(db, key):
        return Identity.of_key(*found)
    raise UnauthenticatedError("The key is not known, or has been revoked.")


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


class _Bearer(HTTPBearer):
    """The security scheme itself makes the gate, since each dependency costs every request."""

    async def __call__(self, request: Request) -> Gatekeeper:  # type: ignore[override]
        service: Service = request.app.state.service
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        token = (
            token.strip() if scheme.lower() == "bearer" else request.headers.get("x-api-key", "")
        )
        if not token and service.settings.auth != "none":
            raise UnauthenticatedError(
                "Send a key as `Authorization: Bearer KEY`. `sepsi keys create NAME` makes one."
            )
        return Gatekeeper(service, token)


_gate = _Bearer(
    scheme_name="HTTPBearer", description="A key from `sepsi keys create`, or an OIDC access token."
)

# Both are async and do no I/O, so that a request crosses to a worker thread only once.
Gate = Annotated[Gatekeeper, Depends(_gate)]
OpenService = Annotated[Service, Depends(_service)]
