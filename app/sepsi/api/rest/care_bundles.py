"""The care bundle of an alert, and the clocks that are running."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from sepsi.alerts.bundle.clock import ItemName
from sepsi.alerts.workflow import LONGEST_REASON
from sepsi.api.auth.access import Caller, Gate
from sepsi.api.care_bundles import CareBundle, care_bundle
from sepsi.api.problems import GUARDED, problem, problems
from sepsi.api.responses import Cursor, Filter, Limit, Serial, Source, json_response
from sepsi.api.rest.alerts import Version, such_as
from sepsi.errors import NotFoundError, OutdatedError
from sepsi.store.alerting import bundles
from sepsi.views import documented
from sepsi.views.health import Feed
from sepsi.views.scores import StayHeading

router = APIRouter(prefix="/v1", tags=["Care bundles"], responses=GUARDED)

_ITEM = "/alerts/{id}/care-bundle/{item}/not-indicated"
_SEEN = (
    "The item's `version`, as whoever marks it saw it. If the item has changed since, this is "
    "refused with 409, and the problem has the `care_bundle` as it stands."
)
_ONE = problems(404)


@documented
class StayBundle(StayHeading, CareBundle):
    """A care bundle, with where its patient is."""


@documented
class BundlePage(TypedDict):
    items: list[StayBundle]
    next: str | None
    """The cursor of the next page."""
    feed: Feed


class Reason(BaseModel):
    model_config = such_as(reason="Pulmonary oedema")
    reason: str = Field(min_length=1, max_length=LONGEST_REASON, examples=["Pulmonary oedema"])
    version: Version = Field(None, description=_SEEN)


@router.get(
    "/care-bundles",
    response_model=BundlePage,
)
def running_care_bundles(
    gate: Gate,
    ward: Filter = None,
    source: Source = None,
    silent: Annotated[bool, Query(description="Include those of silent alerts.")] = False,
    cursor: Cursor = None,
    limit: Limit = 200,
) -> Response:
    """The clocks that are running, oldest first."""
    now = gate.service.settings.clock.now()
    with gate.admit("reader") as caller:
        found = bundles.running_bundles(caller.db, int(now), int(cursor or 0), ward, source)
        found = [each for each in found if each[0].bundle.items and (silent or not each[0].silent)]
        page = found[:limit]
        if page:
            caller.audit("read_care_bundles", ((at["source"], at["patient"]) for _, at in page))
        feed = gate.service.feed(caller.db)
    items = [{**heading, **care_bundle(tracked, now)} for tracked, heading in page]
    following = str(page[-1][0].id) if len(found) > limit else None
    return json_response({"items": items, "next": following, "feed": feed})


@router.get("/alerts/{id}/care-bundle", response_model=CareBundle, responses=_ONE)
def alert_care_bundle(gate: Gate, id: Serial) -> Response:
    """What is done, due and overdue. An alert whose clock has not started has none."""
    with gate.admit("reader") as caller:
        return json_response(_audited_bundle(caller, id, gate.service.settings.clock.now()))


@router.put(_ITEM, response_model=CareBundle, responses=_ONE | problems(400, 409, 413))
def mark_not_indicated(gate: Gate, id: Serial, item: ItemName, body: Reason) -> Response:
    """The patient should not have this item. It is not due, and does not escalate."""
    return _mark(gate, id, item, body.reason, body.version)


@router.delete(_ITEM, response_model=CareBundle, responses=_ONE | problems(409))
def unmark_not_indicated(
    gate: Gate,
    id: Serial,
    item: ItemName,
    version: Annotated[Version, Query(description=_SEEN)] = None,
) -> Response:
    """Take that back."""
    return _mark(gate, id, item, None, version)


def _mark(gate: Gate, id: int, item: ItemName, reason: str | None, version: str | None) -> Response:
    now = int(gate.service.settings.clock.now())
    with gate.admit("clinician") as caller:
        try:
            gate.service.tracker.mark(caller.db, id, item, reason, caller.who, now, version)
        except OutdatedError as error:
            return problem(409, str(error), care_bundle=_audited_bundle(caller, id, now))
        return json_response(bundle_of(caller, id, now))


def _audited_bundle(caller: Caller, id: int, now: float) -> CareBundle:
    bundle = bundle_of(caller, id, now)
    patients = ((each.source, each.patients[0]) for each in bundles.alert_facts(caller.db, [id]))
    caller.audit("read_care_bundles", patients, f"alert {id}")
    return bundle


def bundle_of(caller: Caller, id: int, now: float) -> CareBundle:
    found = [each for each in bundles.bundles_of_alerts(caller.db, [id]) if each.bundle.items]
    if not found:
        raise NotFoundError("No alert with this id has a care bundle.")
    return care_bundle(found[-1], now)
