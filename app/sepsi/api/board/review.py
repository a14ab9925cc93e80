"""The review queue's pages."""

import secrets
from collections import defaultdict
from contextlib import suppress
from datetime import date, datetime
from typing import Annotated
from zoneinfo import ZoneInfo

from fastapi import Form, Query, Request, Response
from pydantic import BaseModel, BeforeValidator, Field

from sepsi.api.auth.access import Caller
from sepsi.api.board import drafts
from sepsi.api.board.browser import Visitor
from sepsi.api.board.charts import Axis
from sepsi.api.board.pages import address, page_router, render, see
from sepsi.api.board.wording import number
from sepsi.api.responses import Serial, Source
from sepsi.api.rest.review_case import served_organs
from sepsi.api.rest.reviews import Label, SampleSize, agreement_of, labels_file
from sepsi.clinical.infection.label import Definition
from sepsi.clinical.record.measurements import HOUR, hour_of
from sepsi.clinical.samples import Samples
from sepsi.errors import InputError, NotFoundError
from sepsi.reports import adjudication
from sepsi.reports.review_case import courses
from sepsi.store.history import reviews

router = page_router()

_Blank = BeforeValidator(lambda typed: typed or None)


class Draw(BaseModel):
    with_alerts: SampleSize = 10
    without_alerts: SampleSize = 10
    token: str = Field(default_factory=lambda: secrets.token_hex(12), pattern=r"^\w{1,40}$")


class TypedLabel(BaseModel):
    sepsis: bool | None = None
    onset: Annotated[datetime | None, _Blank] = None


@router.get("/reviews")
def queue_page(
    request: Request,
    visitor: Visitor,
    added: Annotated[int | None, Query(ge=0)] = None,
    saved: Annotated[int | None, Query(ge=1)] = None,
) -> Response:
    with visitor.admit("clinician") as caller:
        db, is_admin = caller.db, caller.has("admin")
        draft = drafts.kept_for(request, caller, Draw)
        return render(
            request,
            "queue",
            caller,
            waiting=reviews.waiting_for(db, caller.who.subject),
            agreement=agreement_of(db) if is_admin else None,
            withdrawn=reviews.without_stay(db) if is_admin else [],
            sources=sorted(
                {each.source for each in reviews.outcomes(db, None)} if is_admin else ()
            ),
            draw=draft or Draw(),
            was_signed_out=draft is not None,
            largest=adjudication.LARGEST_SAMPLE,
            added=added,
            saved=saved,
        )


@router.post("/reviews")
def add_to_queue(request: Request, visitor: Visitor, form: Annotated[Draw, Form()]) -> Response:
    sizes = form.with_alerts, form.without_alerts
    with visitor.admit("admin") as caller:
        found = adjudication.draw_sample(caller.db, caller.who, *sizes, f"{form.token} {sizes}")
    return drafts.forget(request, see(f"/reviews?added={sum(found)}"))


@router.get("/reviews/labels.csv")
def download_labels(visitor: Visitor, source: Source = None) -> Response:
    with visitor.admit("admin") as caller:
        return labels_file(caller, source)


@router.get("/reviews/{id}")
def review_page(request: Request, visitor: Visitor, id: Serial) -> Response:
    with visitor.admit("clinician") as caller:
        return _case_page(request, caller, id, drafts.kept_for(request, caller, TypedLabel), None)


@router.post("/reviews/{id}")
def give_label(
    request: Request, visitor: Visitor, id: Serial, form: Annotated[TypedLabel, Form()]
) -> Response:
    service = visitor.service
    with visitor.admit("clinician") as caller:
        try:
            if form.sepsis is None:
                raise InputError("Say whether the patient had sepsis.")
            verdict = Label(sepsis=form.sepsis, onset=form.onset).verdict(service.site.zone)
            adjudication.label(caller.db, id, caller.who, verdict, service.settings.clock.now())
        except InputError as error:
            return _case_page(request, caller, id, form, str(error))
    return drafts.forget(request, see(f"/reviews?saved={id}"))


@router.post("/reviews/{id}/remove")
def remove_review(request: Request, visitor: Visitor, id: Serial) -> Response:
    """Only one that nobody can finish, so that an old page deletes no usable label."""
    with visitor.admit("admin") as caller, suppress(NotFoundError):  # by the first of two clicks
        if id in reviews.without_stay(caller.db):
            adjudication.withdraw(caller.db, id, caller.who)
    return drafts.forget(request, see("/reviews"))


# Whoever sent one of these buttons after their session had ended comes back here.
@router.get("/reviews/{id}/remove")
def back_to_queue(request: Request, id: Serial) -> Response:
    return drafts.forget(request, see("/reviews"))


@router.get("/report/stays/{pk}/review")
def back_to_course(request: Request, pk: Serial, definition: Definition = "sepsis3") -> Response:
    return drafts.forget(request, see(address(f"/report/stays/{pk}", definition=definition)))


def _case_page(
    request: Request, caller: Caller, id: int, typed: TypedLabel | None, fault: str | None
) -> Response:
    service = request.app.state.service
    case = adjudication.open_case(
        caller.db, id, caller.who, service.site, service.settings.clock.now()
    )
    care = case.care
    firsts = [int(each.time[0]) for each in case.samples.values()]
    firsts += [each.time for each in care.cultures] + [each.time for each in care.antimicrobials]
    axis = Axis(min([case.stay.start, *firsts]) - HOUR, hour_of(case.end) * HOUR)
    organs = case.organs
    return render(
        request,
        "review",
        caller,
        code=422 if fault else 200,
        case=case,
        typed=typed or TypedLabel(),
        was_signed_out=bool(typed and not fault),
        fault=fault,
        bounds=adjudication.onset_bounds(case.stay, case.end),
        courses=courses(care.antimicrobials),
        organs=organs and served_organs(organs),
        total=organs and axis.plot(organs.time.astype(float), organs.total, 0, 4, HOUR),
        axis=axis,
        strips=axis.strips(case.samples),
        values={name: _by_day(each, service.site.zone) for name, each in case.samples.items()},
    )


def _by_day(samples: Samples, zone: ZoneInfo) -> dict[date, list[tuple[str, str]]]:
    """Every value with its time of day. A chart of dense data draws only some."""
    days = defaultdict(list)
    for time, value in zip(samples.time.tolist(), samples.value.tolist(), strict=True):
        local = datetime.fromtimestamp(time, zone)
        days[local.date()].append((f"{local.hour:02}:{local.minute:02}", number(value)))
    return days
