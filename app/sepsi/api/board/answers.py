"""The forms that answer an alert or mark an item of its care bundle.

One that cannot be taken as it was sent is shown again, filled in, beside what has changed.
"""

from typing import Annotated, Any, Literal

from fastapi import Form, Request, Response
from pydantic import BaseModel

from sepsi.alerts import workflow
from sepsi.alerts.bundle.clock import ItemName
from sepsi.api.auth.access import Caller
from sepsi.api.board import drafts
from sepsi.api.board.browser import Visitor, local_path
from sepsi.api.board.pages import page_router, render, see
from sepsi.api.responses import Serial
from sepsi.api.rest.alerts import audited_alert
from sepsi.api.rest.care_bundles import bundle_of
from sepsi.errors import ConflictError, InputError, NotFoundError
from sepsi.store import board
from sepsi.store.alerting import answers
from sepsi.views.alerts import Action

router = page_router()

_ANSWER = "/chart/{pk}/alerts/{alert}/{action}"
_MARK = "/chart/{pk}/alerts/{alert}/care/{item}/{judgement}"

Judgement = Literal["indicated", "not-indicated"]
Refusal = ConflictError | InputError


class Answer(BaseModel):
    version: str | None = None
    reason: str = ""
    minutes: int | None = None
    next: str = ""

    def back(self, pk: int) -> str:
        return local_path(self.next) if self.next else f"/chart/{pk}"


@router.post(_ANSWER)
def answer_alert(
    request: Request,
    visitor: Visitor,
    pk: Serial,
    alert: Serial,
    action: Action,
    form: Annotated[Answer, Form()],
) -> Response:
    now, given = visitor.service.settings.clock.now(), form.model_dump(exclude={"next"})
    with visitor.admit("clinician") as caller:
        try:
            workflow.answer(caller.db, alert, action, caller.who, now, **given)
        except (ConflictError, InputError) as refusal:
            return _answer_again(request, caller, alert, action, form, refusal)
        visitor.service.tracker.update(caller.db, [alert], int(now))
    return drafts.forget(request, see(form.back(pk)))


@router.get(_ANSWER)
def kept_answer(
    request: Request, visitor: Visitor, pk: Serial, alert: Serial, action: Action
) -> Response:
    with visitor.admit("clinician") as caller:
        if (form := drafts.kept_for(request, caller, Answer)) is None:
            return see(f"/chart/{pk}")
        return _answer_again(request, caller, alert, action, form, None)


@router.post(_MARK)
def mark_item(
    request: Request,
    visitor: Visitor,
    pk: Serial,
    alert: Serial,
    item: ItemName,
    judgement: Judgement,
    form: Annotated[Answer, Form()],
) -> Response:
    service, why = visitor.service, None if judgement == "indicated" else form.reason
    with visitor.admit("clinician") as caller:
        now = int(service.settings.clock.now())
        try:
            service.tracker.mark(caller.db, alert, item, why, caller.who, now, form.version)
        except (ConflictError, InputError) as refusal:
            return _mark_again(request, caller, alert, item, judgement, form, refusal)
    return drafts.forget(request, see(form.back(pk)))


@router.get(_MARK)
def kept_mark(
    request: Request,
    visitor: Visitor,
    pk: Serial,
    alert: Serial,
    item: ItemName,
    judgement: Judgement,
) -> Response:
    with visitor.admit("clinician") as caller:
        if (form := drafts.kept_for(request, caller, Answer)) is None:
            return see(f"/chart/{pk}")
        return _mark_again(request, caller, alert, item, judgement, form, None)


def _answer_again(
    request: Request, caller: Caller, id: int, action: Action, form: Answer, refusal: Refusal | None
) -> Response:
    # The alert is read first, so that the new form's version is of nothing that is not shown.
    shown = _about(caller, id, form, refusal)
    return render(
        request,
        "answer",
        caller,
        **shown,
        action=action,
        changes=workflow.changes_since(caller.db, id, form.version),
        possible=shown["alert"]["state"] in workflow.TRANSITIONS[action][1],
    )


def _mark_again(
    request: Request,
    caller: Caller,
    id: int,
    name: ItemName,
    judgement: Judgement,
    form: Answer,
    refusal: Refusal | None,
) -> Response:
    items = bundle_of(caller, id, request.app.state.service.settings.clock.now())["items"]
    if (item := next((each for each in items if each["name"] == name), None)) is None:
        raise NotFoundError("The care bundle has no such item.")
    shown = _about(caller, id, form, refusal)
    return render(request, "mark", caller, **shown, item=item, undo=judgement == "indicated")


def _about(caller: Caller, id: int, form: Answer, refusal: Refusal | None) -> dict[str, Any]:
    alert, status = audited_alert(caller, id), answers.alert_status(caller.db, id)
    assert status
    if not (rows := board.recent_hours(caller.db, [status.stay], 0).get(status.stay)):
        raise NotFoundError("This stay was withdrawn from the record, and its alert with it.")
    is_input = isinstance(refusal, InputError)
    return {
        "code": 422 if is_input else 409 if refusal else 200,
        "alert": alert,
        "row": rows[-1],
        "form": form,
        "was_signed_out": refusal is None,
        "fault": str(refusal) if is_input else None,
        "longest": workflow.LONGEST_REASON,
    }
