"""Sepsis-3 (Seymour, JAMA 2016): suspected infection, with a rise in SOFA around it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from sepsi.clinical.arrays import Floats
from sepsi.clinical.hours import Hours
from sepsi.clinical.infection.coded import ONSET_RISE, has_kidney_failure
from sepsi.clinical.infection.label import (
    NO_MEASUREMENTS,
    STILL_OPEN,
    Histories,
    Label,
    began_on_admission,
)
from sepsi.clinical.infection.suspicion import Suspicion, suspicions
from sepsi.clinical.record.measurements import HOUR, hour_of
from sepsi.clinical.scores.sofa import SOFA
from sepsi.clinical.stays.stay import Stay

BEFORE, AFTER = 48 * HOUR, 24 * HOUR  # the window around the suspicion


class _Course(NamedTuple):
    first_hour: int
    points: Floats  # a row for each hour and a column for each organ; NaN where not measured


def sepsis3_labels(histories: Histories) -> list[Label]:
    stays = histories.stays
    obstacles = list(map(histories.obstacle, range(len(stays))))
    suspected = list(map(suspicions, histories.care))
    labels = [
        Label(None if why else False, None, found[0].time if found else None, reason=why)
        for why, found in zip(obstacles, suspected, strict=True)
    ]
    chosen = [at for at, found in enumerate(suspected) if found and not obstacles[at]]
    for at, course in zip(chosen, _courses(histories, chosen), strict=True):
        if has_kidney_failure(histories.diagnoses[at]):
            course.points[:, SOFA.component_names.index("kidneys")] *= 0
        labels[at] = _label(stays[at], suspected[at], course)
    return labels


def _courses(histories: Histories, chosen: list[int]) -> Iterator[_Course]:
    for hours in Hours.batches(*histories.only(chosen)) if chosen else ():
        points = np.column_stack(list(SOFA.components(hours).values()))
        starts = np.searchsorted(hours.stay, np.arange(1, len(hours.timeline.stays)))
        yield from map(_Course, hours.timeline.first_hour.tolist(), np.split(points, starts))


def _label(stay: Stay, suspected: list[Suspicion], course: _Course) -> Label:
    # The first row stands for the time before arrival, when the score is taken to have been 0.
    points = np.vstack([np.zeros(course.points.shape[1]), np.nan_to_num(course.points)])
    sofa, measured = points.sum(axis=1), False
    for suspicion in suspected:
        first = max(hour_of(suspicion.time - BEFORE) - course.first_hour + 1, 0)
        last = max((suspicion.time + AFTER) // HOUR - course.first_hour + 1, 0)
        window = sofa[first : last + 1]
        measured = measured or not np.isnan(course.points[max(first - 1, 0) : last]).all()
        risen = np.flatnonzero(window - np.minimum.accumulate(window) >= ONSET_RISE)
        if len(risen):
            row = first + int(risen[0])
            lowest = first + int(sofa[first:row].argmin())
            time = (course.first_hour + row - 1) * HOUR
            onset = min(time, suspicion.time)
            worse = (points[row] > points[lowest]).tolist()
            return replace(
                _infection(suspicion, suspected[0].time),
                septic=True,
                onset=onset,
                present_on_admission=began_on_admission(stay, onset),
                organs=tuple(n for n, up in zip(SOFA.component_names, worse, strict=True) if up),
                organ_time=time,
                sofa=int(sofa[row]),
                sofa_baseline=int(sofa[lowest]),
            )
    label = _infection(suspected[0], suspected[0].time)
    if not measured:
        return replace(label, septic=None, reason=NO_MEASUREMENTS)
    if stay.end is None and last >= len(sofa):
        return replace(label, septic=None, reason=STILL_OPEN)
    return label


def _infection(suspicion: Suspicion, first: int) -> Label:
    return Label(
        False,
        suspected_infection=first,
        culture=suspicion.culture.specimen,
        culture_time=suspicion.culture.time,
        antimicrobial=suspicion.antimicrobial.product.drug,
        antimicrobial_time=suspicion.antimicrobial.time,
    )
