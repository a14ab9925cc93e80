"""The review queue, which turns discharged stays into labels for training."""

import csv
import io
from datetime import datetime
from typing import Annotated
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Header, Response
from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from sepsi.api.auth.access import Caller, Gate
from sepsi.api.problems import GUARDED, problems
from sepsi.api.responses import Serial, Source, json_response
from sepsi.api.rest.review_case import ReviewCase, served_case
from sepsi.errors import ConflictError, InputError
from sepsi.reports import adjudication
from sepsi.reports.columns import as_text_cell
from sepsi.runtime.clock import to_iso
from sepsi.store.database import Connection
from sepsi.store.history import reviews
from sepsi.views import documented

router = APIRouter(prefix="/v1/reviews", tags=["Reviews"], responses=GUARDED)

DRAW_NAME = r"^[ -~]{1,100}$"

SampleSize = Annotated[int, Field(ge=0, le=adjudication.LARGEST_SAMPLE, examples=[20])]


class Sample(BaseModel):
    model_config = ConfigDict(extra="forbid")
    with_alerts: SampleSize
    without_alerts: SampleSize


class Label(BaseModel):
    model_config = ConfigDict(extra="forbid")
    sepsis: bool
    onset: datetime | None = Field(
        None,
        description="Needed with sepsis. Without an offset, it is in the site file's `timezone`.",
        examples=["2027-01-02T08:30:00Z"],
    )

    def verdict(self, zone: ZoneInfo | None) -> reviews.Verdict:
        if self.onset and not (self.onset.tzinfo or zone):
            raise InputError("The onset needs an offset, since the site file names no timezone.")
        onset = self.onset and self.onset.replace(tzinfo=self.onset.tzinfo or zone)
        return reviews.Verdict(self.sepsis, None if onset is None else int(onset.timestamp()))


@documented
class Queue(TypedDict):
    items: list[int]
    """The reviews that await your label."""


@documented
class Agreement(TypedDict):
    unfinished: int
    finished: int
    pairs: int
    """Stays with at least two labels. The figures compare the first two on sepsis or not."""
    share: float | None
    kappa: float | None
    """Cohen's kappa; null while all labels are the same."""


def agreement_of(db: Connection) -> Agreement:
    (unfinished, finished), pairs = reviews.count_reviews(db), reviews.first_two_labels(db)
    share, kappa = adjudication.agreement(pairs)
    return Agreement(
        unfinished=unfinished, finished=finished, pairs=len(pairs), share=share, kappa=kappa
    )


def labels_file(caller: Caller, source: str | None) -> Response:
    """The CSV that training reads."""
    finished = reviews.outcomes(caller.db, source)
    if len({each.source for each in finished}) > 1:
        raise ConflictError("The labels are from several sources. Say which with `source`.")
    caller.audit("export_labels", ((each.source, each.patient) for each in finished))
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(["encounter", "sepsis", "onset", "alerted", "review"])
    for each in finished:
        onset = "" if each.onset is None else to_iso(each.onset)
        name = as_text_cell(each.encounter)
        group = "" if each.alerted is None else int(each.alerted)
        table.writerow([name, int(each.sepsis), onset, group, each.id])
    saved_as = {"Content-Disposition": 'attachment; filename="labels.csv"'}
    return Response(text.getvalue(), headers=saved_as, media_type="text/csv")


@router.get("", response_model=Queue)
def review_queue(gate: Gate) -> Response:
    """What is left for you to label."""
    with gate.admit("clinician") as caller:
        return json_response(Queue(items=reviews.waiting_for(caller.db, caller.who.subject)))


@router.post(
    "",
    response_model=Sample,
    responses=problems(400, 413),
)
def sample_reviews(
    gate: Gate,
    sample: Sample,
    draw: Annotated[
        str | None,
        Header(
            alias="Idempotency-Key",
            pattern=DRAW_NAME,
            description="Any name of your own for this draw. Sent again, it draws nothing more.",
        ),
    ] = None,
) -> Response:
    """Add discharged stays at random. The answer says how many of each kind were found."""
    with gate.admit("admin") as caller:
        alerted, quiet = adjudication.draw_sample(
            caller.db, caller.who, sample.with_alerts, sample.without_alerts, draw
        )
    return json_response({"with_alerts": alerted, "without_alerts": quiet})


@router.get(
    "/agreement",
    response_model=Agreement,
)
def review_agreement(gate: Gate) -> Response:
    """Progress, and how often the first two reviewers agree."""
    with gate.admit("admin") as caller:
        return json_response(agreement_of(caller.db))


@router.get(
    "/labels.csv",
    response_class=Response,
    responses=problems(409) | {200: {"content": {"text/csv": {"schema": {"type": "string"}}}}},
)
def review_labels(gate: Gate, source: Source = None) -> Response:
    """Finished reviews, for `sepsi train --labels` and `sepsi evaluate --labels`."""
    with gate.admit("admin") as caller:
        return labels_file(caller, source)


@router.get("/{id:int}", response_model=ReviewCase, responses=problems(404, 409))
def review_case(gate: Gate, id: Serial) -> Response:
    """A stay's measurements, cultures, antimicrobials and organ score. No risk, alert or label."""
    site, now = gate.service.site, gate.service.settings.clock.now()
    with gate.admit("clinician") as caller:
        return json_response(
            served_case(adjudication.open_case(caller.db, id, caller.who, site, now))
        )


@router.post("/{id:int}/label", status_code=204, responses=problems(400, 404, 409, 413))
def label_review(gate: Gate, id: Serial, label: Label) -> None:
    """Give your label. It is final. Sending the same one again does nothing."""
    verdict, now = label.verdict(gate.service.site.named_zone), gate.service.settings.clock.now()
    with gate.admit("clinician") as caller:
        adjudication.label(caller.db, id, caller.who, verdict, now)


@router.delete("/{id:int}", status_code=204, responses=problems(404))
def delete_review(gate: Gate, id: Serial) -> None:
    """Delete a review with its labels, finished or not. Its stay can then be purged."""
    with gate.admit("admin") as caller:
        adjudication.withdraw(caller.db, id, caller.who)
