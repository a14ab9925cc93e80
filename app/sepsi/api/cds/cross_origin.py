"""CORS, for CDS Hooks alone."""

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from sepsi.api.cds.callers import PREFIX


class CrossOrigin:
    """Lets the named origins call CDS Hooks from a browser, and nothing else."""

    def __init__(self, app: ASGIApp, origins: list[str]) -> None:
        self._app = app
        self._shared = CORSMiddleware(
            app, origins, ("GET", "POST"), ("Authorization", "Content-Type")
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        shared = scope.get("path", "").startswith(PREFIX)
        await (self._shared if shared else self._app)(scope, receive, send)
