"""The review queue's pages."""

from datetime import datetime
from typing import Annotated

from fastapi import Form, Request, Response

from sepsi.api.board.browser import Visitor
from sepsi.api.board.charts import Axis
from sepsi.api.board.pages import page_router, render, see
from sepsi.api.responses import Source
from sepsi.api.rest.reviews import Label, ReviewId, agreement_of, labels_file
from sepsi.clinical.record.measurements import HOUR, hour_of
from sepsi.reports import adjudication
from sepsi.store.history import reviews

router = page_router()

SampleSize = Annotated[int, Form(ge=0, le=adjudication.LARGEST_SAMPLE)]


@router.get("/reviews")
def queue_page(request: Request, visitor: Visitor, added: int | None = None) -> Response:
    with visitor.admit("clinician") as caller:
        waiting = reviews.waiting_for(caller.db, caller.who.subject)
        agreement = agreement_of(caller.db) if caller.has("admin") else None
        sources = sorted({each.source for each in reviews.outcomes(caller.db, None)})
    return render(
        request, "queue", caller, waiting=waiting, agreement=agreement, sources=sources, added=added
    )


@router.post("/reviews")
def add_to_queue(visitor: Visitor, with_alerts: SampleSize, without_alerts: SampleSize) -> Response:
    with visitor.admit("admin") as caller:
        found = adjudication.draw_sample(caller.db, caller.who, with_alerts, without_alerts)
    return see(f"/reviews?added={sum(found)}")


@router.get("/reviews/labels.csv")
def download_labels(visitor: Visitor, source: Source = None) -> Response:
    with visitor.admit("admin") as caller:
        return labels_file(caller, source)


@router.get("/reviews/{id}")
def review_page(request: Request, visitor: Visitor, id: ReviewId) -> Response:
    now = visitor.service.settings.clock.now()
    with visitor.admit("clinician") as caller:
        case = adjudication.open_case(caller.db, id, caller.who, now)
    earliest = min([case.stay.start, *(int(each.time[0]) for each in case.samples.values())])
    axis = Axis(earliest - HOUR, hour_of(case.end) * HOUR)
    return render(request, "review", caller, case=case, axis=axis, strips=axis.strips(case.samples))


@router.post("/reviews/{id}")
def give_label(
    visitor: Visitor,
    id: ReviewId,
    sepsis: Annotated[bool, Form()],
    onset: Annotated[datetime | None, Form()] = None,
) -> Response:
    service = visitor.service
    verdict = Label(sepsis=sepsis, onset=onset).verdict(service.site.zone)
    with visitor.admit("clinician") as caller:
        adjudication.label(caller.db, id, caller.who, verdict, service.settings.clock.now())
    return see("/reviews")
