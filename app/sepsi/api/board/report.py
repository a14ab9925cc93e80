"""The programme report, and the course of a stay that it lists."""

from datetime import date, timedelta
from typing import Annotated, Literal

import numpy as np
from fastapi import Query, Request, Response
from markupsafe import Markup
from pydantic import BeforeValidator

from sepsi.api.board.browser import Visitor
from sepsi.api.board.charts import Axis
from sepsi.api.board.pages import address, page_router, render, see
from sepsi.api.board.wording import Times
from sepsi.api.responses import Serial
from sepsi.clinical.infection.label import Definition
from sepsi.clinical.record.measurements import HOUR, hour_of
from sepsi.reports import adjudication
from sepsi.reports.programme import page as report_page
from sepsi.reports.programme.figures import programme_figures
from sepsi.reports.programme.history import Selection
from sepsi.reports.programme.stored import audit_reading, stored_history
from sepsi.runtime.memory import rare_garbage_collection
from sepsi.store.history import reviews
from sepsi.store.history.kept_stays import kept_hours
from sepsi.store.history.labels import load_labels
from sepsi.store.history.paged_alerts import paged_alerts_of
from sepsi.store.record.timelines import kept_samples

router = page_router()

DEFAULT_DAYS = 90
MISSED_IN_A_PAGE = 20
_AROUND_ONSET = (72 * HOUR, 48 * HOUR)

_blank = BeforeValidator(lambda text: text or None)  # as a form sends what is not filled in
Day = Annotated[date | None, _blank]
Setting = Annotated[Literal["emergency", "ward", "intensive_care"] | None, _blank]


@router.get("/report")
def programme_page(
    request: Request,
    visitor: Visitor,
    first: Annotated[Day, Query(alias="from")] = None,
    last: Annotated[Day, Query(alias="to")] = None,
    ward: Annotated[str, Query(max_length=500, pattern=r"^[^\x00]*$")] = "",
    setting: Setting = None,
    definition: Definition = "sepsis3",
    page: Annotated[int, Query(ge=1, le=10**6)] = 1,
) -> Response:
    zone, now = visitor.service.site.zone, visitor.service.settings.clock.now()
    if "from" not in request.query_params and not last:
        first = Times(zone, now).local(now).date() - timedelta(DEFAULT_DAYS - 1)
    selection = Selection.of_days(first, last, zone, ward or None, setting, definition)
    with visitor.admit("clinician") as caller, rare_garbage_collection():
        history = stored_history(caller.db, selection, now)
        figures = programme_figures(history, selection, zone)
        missed = figures.get("missed", [])
        shown = missed[(page - 1) * MISSED_IN_A_PAGE : page * MISSED_IN_A_PAGE]
        audit_reading(caller.db, caller.who, history, figures, shown)
    pager = Markup(" ").join(
        Markup('<a class="button" href="{}#missed">{}</a>').format(
            address(
                "/report", **figures["selection"] | {"from": first or date(1900, 1, 1)}, page=to
            ),
            text,
        )
        for to, text in ((page - 1, "Later cases"), (page + 1, "Earlier cases"))
        if 0 <= (to - 1) * MISSED_IN_A_PAGE < len(missed)
    )
    return render(
        request,
        "report",
        caller,
        report=report_page.as_section(figures, zone, shown, pager),
        chosen=figures["selection"],
        wards=sorted({*figures["wards"], ward} - {""}),
        settings=report_page.SETTINGS,
        definitions=report_page.DEFINITIONS,
    )


@router.get("/report/stays/{pk}")
def course_page(
    request: Request,
    visitor: Visitor,
    pk: Serial,
    definition: Definition = "sepsis3",
    whole: bool = False,
) -> Response:
    with visitor.admit("clinician") as caller:
        db = caller.db
        kept = adjudication.discharged_stay(db, pk)
        stay, left = kept.stay, kept.stay.end or kept.stay.start
        tables, samples = kept_hours(db, kept), kept_samples(db, kept, left)
        caller.audit("view_course", [(kept.source, stay.patient)])
        label, alerts = load_labels(db, [pk], definition).get(pk), paged_alerts_of(db, [pk])
        review = reviews.review_of(db, kept.source, stay.id)
    onset = review.onset if review and review.sepsis is not None else label and label.onset
    onset = onset and max(onset, stay.start)
    start, end = stay.start - HOUR, (hour_of(left) + 1) * HOUR
    if onset and not whole:
        start, end = max(start, onset - _AROUND_ONSET[0]), min(end, onset + _AROUND_ONSET[1])
    axis = Axis(start, max(end, start + HOUR))
    hourly = [pair for each in tables for pair in zip(each.hour * HOUR, each.risks, strict=True)]
    time, risk = np.array(sorted(pair for pair in hourly if pair[0] <= end), float).reshape(-1, 2).T
    return render(
        request,
        "course",
        caller,
        kept=kept,
        label=label,
        review=review,
        onset=onset,
        definition=definition,
        definitions=report_page.DEFINITIONS,
        whole=whole,
        axis=axis,
        risk=axis.risk(time, risk, None),
        strips=axis.strips({name: each[each.time <= end] for name, each in samples.items()}),
        alerts=alerts,
        triggers=visitor.service.policy.labels,
    )


@router.post("/report/stays/{pk}/review")
def send_for_review(visitor: Visitor, pk: Serial, definition: Definition = "sepsis3") -> Response:
    with visitor.admit("clinician") as caller:
        adjudication.send(caller.db, caller.who, pk)
    return see(address(f"/report/stays/{pk}", definition=definition))
