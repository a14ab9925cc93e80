"""Puts the routes together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from sepsi.api.board import add_board
from sepsi.api.cds import routes as cds
from sepsi.api.cds.callers import Callers
from sepsi.api.cds.cross_origin import CrossOrigin
from sepsi.api.examples import show_examples
from sepsi.api.middleware import Guard
from sepsi.api.parameters import KNOWN_PARAMETERS
from sepsi.api.problems import handle_errors
from sepsi.api.rest import (
    administration,
    alerts,
    bundles,
    care_bundles,
    models,
    notifications,
    operations,
    resources,
    reviews,
    scores,
    triage,
)
from sepsi.api.service import Service
from sepsi.settings import Settings

DESCRIPTION = """Hourly sepsis risks and alerts from a hospital's FHIR server.

An independent implementation of published methods, and not a certified medical device. Check
`feed` in each answer: unless it is `ok`, the absence of an alert says nothing.

The example answers are recorded from the service, on made-up patients. Long lists are cut short."""


def create_app(settings: Settings, address: str) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        app.state.service = service = Service(settings, address)
        await service.pool.open()
        yield
        service.writes.close()
        await service.pool.close()

    # A hospital network may have no way out, so the page at /docs comes with its own scripts.
    app: FastAPI = FastAPIOffline(
        title="Sepsi",
        version=version("sepsi"),
        description=DESCRIPTION,
        lifespan=lifespan,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    for module in (
        alerts,
        care_bundles,
        scores,
        bundles,
        triage,
        models,
        administration,
        resources,
        reviews,
    ):
        app.include_router(module.router, dependencies=KNOWN_PARAMETERS)
    # These list no patients, and are called by programs that may add parameters of their own.
    for module in (operations, cds, notifications):
        app.include_router(module.router)
    app.state.cds_callers = Callers(settings)
    add_board(app)
    handle_errors(app)
    show_examples(app)
    if settings.cors_origins:
        app.add_middleware(CrossOrigin, origins=settings.cors_origins.split())
    app.add_middleware(Guard, largest_body=int(settings.max_body_mb * 2**20))
    return app
