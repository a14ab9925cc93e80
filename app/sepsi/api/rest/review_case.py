"""A stay under review, as it is served."""

from typing import Literal

import numpy as np
from typing_extensions import TypedDict

from sepsi.clinical.arrays import Floats
from sepsi.clinical.infection.cultures import Result
from sepsi.clinical.signals import SIGNALS
from sepsi.reports.review_case import Case, OrganScore
from sepsi.runtime.clock import to_iso
from sepsi.views import documented


class Charted(TypedDict):
    unit: str
    times: list[str]
    values: list[float]


@documented
class ReviewCulture(TypedDict):
    time: str
    specimen: str
    """`blood`, `urine`, `respiratory`, `fluid` or `other`."""
    taken: bool
    """Otherwise it is only known to have been ordered."""
    result: Result


@documented
class ReviewAntimicrobial(TypedDict):
    time: str
    drug: str
    state: Literal["ordered", "given", "not_given"]
    parenteral: bool
    prophylactic: bool
    """By its own wording."""


@documented
class ReviewOrganScore(TypedDict):
    name: str
    """`sofa` or, for a child, `phoenix`."""
    times: list[str]
    """The end of the first hour, and of each in which an organ's points changed."""
    totals: list[int | None]
    organs: dict[str, list[int | None]]
    """Null where nothing was measured."""


@documented
class ReviewCase(TypedDict):
    id: int
    source: str
    encounter: str
    patient: str
    age: float | None
    sex: str | None
    start: str
    end: str
    measurements: dict[str, Charted]
    cultures: list[ReviewCulture]
    """Those that reached Sepsi, as with `antimicrobials`. An empty list does not prove none."""
    antimicrobials: list[ReviewAntimicrobial]
    organ_score: ReviewOrganScore | None
    """Null for a birth stay."""


def served_case(case: Case) -> ReviewCase:
    return ReviewCase(
        id=case.review.id,
        source=case.review.source,
        encounter=case.stay.id,
        patient=case.stay.patient,
        age=case.stay.age,
        sex=case.stay.sex,
        start=to_iso(case.stay.start),
        end=to_iso(case.end),
        measurements={
            name: Charted(
                unit=SIGNALS[name].unit,
                times=list(map(to_iso, samples.time.tolist())),
                values=samples.value.tolist(),
            )
            for name, samples in case.samples.items()
        },
        cultures=[
            ReviewCulture(time=to_iso(time), specimen=specimen, taken=taken, result=result)
            for time, specimen, taken, result in case.care.cultures
        ],
        antimicrobials=[
            ReviewAntimicrobial(
                time=to_iso(each.time),
                drug=each.product.drug,
                state=each.state,
                parenteral=each.product.parenteral,
                prophylactic=each.product.prophylactic,
            )
            for each in case.care.antimicrobials
        ],
        organ_score=case.organs and served_organs(case.organs),
    )


def served_organs(hourly: OrganScore) -> ReviewOrganScore:
    score = hourly.changes()
    return ReviewOrganScore(
        name=score.rule.name,
        times=list(map(to_iso, score.time.tolist())),
        totals=_points(score.total),
        organs=dict(zip(score.rule.component_names, map(_points, score.points.T), strict=True)),
    )


def _points(values: Floats) -> list[int | None]:
    return [None if np.isnan(each) else int(each) for each in values]
