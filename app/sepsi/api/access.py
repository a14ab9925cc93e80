"""Who is calling. A route reaches the database only through a gate, and so only once let in."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from sepsi.api.service import Service
from sepsi.errors import ForbiddenError, UnauthenticatedError
from sepsi.store import audit
from sepsi.store.database import Connection
from sepsi.store.keys import ROLES, Role, find_key

_bearer = HTTPBearer(auto_error=False, description="A key from `sepsi keys create`.")


@dataclass(frozen=True)
class Caller:
    name: str
    role: Role
    db: Connection

    def audit(
        self, action: str, patients: Iterable[tuple[str, str]] = (), detail: str = ""
    ) -> None:
        """`patients` are (source, id) pairs."""
        audit.record(self.db, self.name, action, patients, detail)


@dataclass(frozen=True)
class _Gate:
    service: Service
    token: str | None

    @contextmanager
    def admit(self, role: Role) -> Iterator[Caller]:
        with self.service.database() as db:
            caller = Caller(*self._identify(db), db)
            if ROLES.index(caller.role) < ROLES.index(role):
                raise ForbiddenError(f"This needs the role {role}, and you have {caller.role}.")
            yield caller

    def _identify(self, db: Connection) -> tuple[str, Role]:
        if self.service.settings.auth == "none":
            return "anonymous", "admin"
        if key := find_key(db, self.token or ""):
            return f"key:{key[0]}", key[1]
        raise UnauthenticatedError("The key is not known, or has been revoked.")


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _gate(
    request: Request, bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> _Gate:
    service: Service = request.app.state.service
    token = bearer.credentials if bearer else request.headers.get("x-api-key")
    if not token and service.settings.auth != "none":
        raise UnauthenticatedError(
            "Send a key as `Authorization: Bearer KEY`. `sepsi keys create NAME` makes one."
        )
    return _Gate(service, token)


# Both are async and do no I/O, so that a request crosses to a worker thread only once.
Gate = Annotated[_Gate, Depends(_gate)]
OpenService = Annotated[Service, Depends(_service)]
