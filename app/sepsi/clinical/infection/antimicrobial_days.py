"""Qualifying antimicrobial days, as the CDC's Adult Sepsis Event counts them."""

from collections.abc import Callable
from typing import NamedTuple

import msgspec

from sepsi.clinical.infection.care import Antimicrobial, Care
from sepsi.clinical.record.measurements import DAY
from sepsi.clinical.stays.stay import Stay

WINDOW = 2  # calendar days either side of the blood culture's
_NEW_AFTER = 2  # a drug is new unless it was given in this many days before

DayOf = Callable[[int], int]  # a time's calendar day


class Course(msgspec.Struct, gc=False):
    """One drug, given at least every other day."""

    first: Antimicrobial
    first_day: int
    last_day: int
    parenteral: bool  # on its first day


class Run(NamedTuple):
    first: Antimicrobial
    first_day: int
    last_day: int

    @property
    def days(self) -> int:
        return self.last_day - self.first_day + 1


def courses_of(care: Care, stay: Stay, day_of: DayOf) -> list[Course]:
    """In order. Orders stand in for doses only where the stay has no record of any dose."""
    entries = care.orders if len(care.orders) == len(care.antimicrobials) else care.doses
    latest: dict[tuple[str, bool], Course] = {}
    courses = []
    for each in entries:
        if stay.end is not None and each.time > stay.end:
            continue
        day = last = day_of(each.time)
        if each.end and each.end > each.time:
            end = each.end - 1 if stay.end is None else min(each.end - 1, stay.end)
            last = day_of(min(end, each.time + 365 * DAY))
        product, drug = each.product, each.product.drug
        key = drug, drug == "vancomycin" and product.parenteral  # by mouth it is another drug
        course = latest.get(key)
        if course is None or day - course.last_day > _NEW_AFTER:
            latest[key] = Course(each, day, last, product.parenteral)
            courses.append(latest[key])
        else:
            course.last_day = max(course.last_day, last)
            course.parenteral |= product.parenteral and day == course.first_day
    return courses


def qualifying_run(courses: list[Course], culture_day: int) -> Run | None:
    """The unbroken days from the first new drug in the window, if one of those is injected."""
    later = [each for each in courses if each.first_day >= culture_day - WINDOW]
    if not any(each.parenteral and each.first_day <= culture_day + WINDOW for each in later):
        return None
    last_day = later[0].last_day
    for each in later:
        if each.first_day <= last_day + 1:
            last_day = max(last_day, each.last_day)
    return Run(later[0].first, later[0].first_day, last_day)
