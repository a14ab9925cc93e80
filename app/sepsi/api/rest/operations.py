"""Routes for probes, Prometheus and authorisation servers. They hold no patient data."""

from typing import Any, Literal

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST
from typing_extensions import TypedDict

from sepsi.api.auth.access import OpenService
from sepsi.api.metrics import exposition
from sepsi.api.problems import problem, problems
from sepsi.api.responses import json_response
from sepsi.monitor.health import feed_health, source_states
from sepsi.sources.fhir.http.assertions import public_jwks
from sepsi.sources.fhir.live import connections
from sepsi.views import documented
from sepsi.views.health import Feed, RefusedModel

router = APIRouter(tags=["Operations"])


class Alive(TypedDict):
    status: Literal["ok"]


@documented
class Ready(Alive):
    feed: Feed
    refused_models: list[RefusedModel]
    """Empty unless a model that the site chose is not the one that scores."""


@router.get("/healthz")
async def alive() -> Alive:
    """The process answers."""
    return {"status": "ok"}


@router.get(
    "/readyz",
    response_model=Ready,
    responses=problems(503),
)
def ready(service: OpenService) -> Response:
    """The database answers and takes writes. A failing feed or a refused model is reported but
    does not fail the probe, since clients must still be able to learn of it."""
    unwritable = service.writes.problem
    with service.database() as db:
        feed = feed_health(service.settings, source_states(db, service.configured), unwritable)
        refused = service.registry.refused(db)
    if unwritable:
        return problem(503, unwritable, feed=feed)
    return json_response(Ready(status="ok", feed=feed, refused_models=refused))


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def metrics(service: OpenService) -> Response:
    """Prometheus metrics."""
    return Response(exposition(service), media_type=CONTENT_TYPE_LATEST)


@router.get("/.well-known/jwks.json")
def jwks(service: OpenService) -> dict[str, Any]:
    """The public keys with which Sepsi signs in to FHIR servers (SMART Backend Services)."""
    return public_jwks(connections(service.settings).values())
