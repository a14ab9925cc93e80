"""The forms that answer an alert, or mark an item of its care bundle."""

from typing import Annotated, Literal

from fastapi import Form, Response

from sepsi.alerts import workflow
from sepsi.alerts.bundle.clock import ItemName
from sepsi.api.board.browser import Visitor
from sepsi.api.board.pages import page_router, see
from sepsi.api.board.patient import Key
from sepsi.views.alerts import Action

router = page_router()


@router.post("/chart/{pk}/alerts/{alert}/{action}")
def answer_alert(
    visitor: Visitor,
    pk: Key,
    alert: Key,
    action: Action,
    minutes: Annotated[int | None, Form()] = None,
    reason: Annotated[str | None, Form()] = None,
) -> Response:
    now = visitor.service.settings.clock.now()
    with visitor.admit("clinician") as caller:
        workflow.answer(caller.db, alert, action, caller.who, now, minutes=minutes, reason=reason)
        visitor.service.tracker.update(caller.db, [alert], int(now))
    return see(f"/chart/{pk}")


@router.post("/chart/{pk}/alerts/{alert}/care/{item}/{judgement}")
def mark_item(
    visitor: Visitor,
    pk: Key,
    alert: Key,
    item: ItemName,
    judgement: Literal["indicated", "not-indicated"],
    reason: Annotated[str, Form()] = "",
) -> Response:
    service, why = visitor.service, None if judgement == "indicated" else reason
    with visitor.admit("clinician") as caller:
        now = int(service.settings.clock.now())
        service.tracker.mark(caller.db, alert, item, why, caller.who, now)
    return see(f"/chart/{pk}")
