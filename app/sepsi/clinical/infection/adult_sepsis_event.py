"""The CDC's Adult Sepsis Event (Hospital Toolkit for Adult Sepsis Surveillance, 2018).

A blood culture, four days of a new antimicrobial, and an organ that fails within two days of it.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, tzinfo
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from sepsi.clinical.arrays import run_starts
from sepsi.clinical.infection.antimicrobial_days import WINDOW, Run, courses_of, qualifying_run
from sepsi.clinical.infection.coded import has_kidney_failure
from sepsi.clinical.infection.label import NO_MEASUREMENTS, STILL_OPEN, Histories, Label
from sepsi.clinical.infection.wording import says
from sepsi.clinical.record.facts import Term
from sepsi.clinical.record.measurements import DAY, HOUR, STILL_RUNNING
from sepsi.clinical.signals import SIGNALS
from sepsi.clinical.stays.stay import Stay
from sepsi.clinical.tables import load_table

DAYS = 4
VASOPRESSORS = ("norepinephrine", "epinephrine", "dopamine", "phenylephrine", "vasopressin")
_LAST = 2**37  # in the year 6325; a date in 9999 would overflow the calendar
_LABS = ("creatinine", "bilirubin", "platelets", "lactate")
_CUTS_SHORT = load_table("sepsi.clinical", "care")["discharge"]["cuts_short"]

Values = list[tuple[int, float, int]]  # time, value and end, in order


class _Calendar:
    """The hospital's days, by their ordinals."""

    def __init__(self, zone: tzinfo) -> None:
        self._zone = zone
        self.day_of, self.midnight = cache(self._day_of), cache(self._midnight)

    def _day_of(self, moment: int) -> int:
        return datetime.fromtimestamp(min(moment, _LAST), self._zone).toordinal()

    def _midnight(self, day: int) -> int:
        return int(datetime.combine(date.fromordinal(day), time(), self._zone).timestamp())


class _Infection(NamedTuple):
    culture_time: int
    day: int
    run: Run
    presumed: bool  # the run is long enough


def adult_sepsis_events(histories: Histories, zone: tzinfo) -> list[Label]:
    calendar = _Calendar(zone)
    labels, presumed = [], {}
    for at, stay in enumerate(histories.stays):
        obstacle = histories.obstacle(at)
        found = [] if obstacle else list(_infections(histories, at, calendar))
        if any(each.presumed for each in found):
            presumed[at] = [each for each in found if each.presumed]
        label = _evidence(found[0], None) if found else Label(False)
        if found and stay.end is None:
            obstacle = STILL_OPEN
        labels.append(replace(label, septic=None, reason=obstacle) if obstacle else label)
    for at, values in _values(histories, presumed).items():
        stay, ventilated = histories.stays[at], histories.care[at].ventilation
        procedures = [(start, 1.0, end or start) for start, end in ventilated]
        values["ventilated"] = sorted(values["ventilated"] + procedures)
        organs = _Organs(values, calendar, has_kidney_failure(histories.diagnoses[at]))
        labels[at] = _label(stay, presumed[at], organs)
    return labels


def _infections(histories: Histories, at: int, calendar: _Calendar) -> Iterator[_Infection]:
    """The first blood culture of each day, where a new antimicrobial was injected near it."""
    stay, care = histories.stays[at], histories.care[at]
    blood = [each.time for each in care.cultures if each.specimen == "blood" and each.taken]
    courses = courses_of(care, stay, calendar.day_of) if blood else []
    for day, first in sorted({calendar.day_of(each): each for each in reversed(blood)}.items()):
        if run := qualifying_run(courses, day):
            to_the_end = stay.end is not None and run.last_day >= calendar.day_of(stay.end) - 1
            enough = run.days >= DAYS or (to_the_end and _was_cut_short(histories, stay))
            yield _Infection(first, day, run, enough)


def _was_cut_short(histories: Histories, stay: Stay) -> bool:
    """By death, or by leaving for a hospice or another acute hospital."""
    records = histories.records
    contacts = filter(None, map(records.contacts.get, (stay.id, *stay.parts)))
    if any(says(_CUTS_SHORT, Term(words=c.disposition)) for c in contacts if c.end == stay.end):
        return True
    deaths = (person.death for person in map(records.people.get, stay.patients) if person)
    return any(
        death and death[0] <= (stay.end or 0) + HOUR and death[1] - death[0] <= DAY
        for death in deaths
    )


def _values(histories: Histories, chosen: Iterable[int]) -> dict[int, dict[str, Values]]:
    found: dict[int, dict[str, Values]] = {at: defaultdict(list) for at in chosen}
    names = {SIGNALS[name].id: name for name in (*_LABS, *VASOPRESSORS, "ventilated")}
    source, owner = histories.measurements, histories.owner
    rows = np.flatnonzero(np.isin(source.signal, list(names)) & np.isin(owner, list(found)))
    rows = rows[np.lexsort((source.time[rows], source.signal[rows], owner[rows]))]
    some, owner = source[rows], owner[rows]
    ends = np.where(some.span == STILL_RUNNING, some.time, some.end)
    entries = list(zip(some.time.tolist(), some.value.tolist(), ends.tolist(), strict=True))
    for start, stop in pairwise([*run_starts(owner, some.signal).tolist(), len(rows)]):
        found[owner.item(start)][names[some.signal.item(start)]] = entries[start:stop]
    return found


@dataclass
class _Organs:
    values: dict[str, Values]
    calendar: _Calendar
    kidney_failure: bool

    def failing(self, day: int, community: bool) -> dict[str, int]:
        """When each organ first failed in the window around a day."""
        start, stop = map(self.calendar.midnight, (day - WINDOW, day + WINDOW + 1))
        near, best = {}, {}
        for name in _LABS:
            values = self.values[name]
            near[name] = values[bisect_left(values, (start,)) : bisect_left(values, (stop,))]
            # The baseline is the best of the stay for an infection that came from outside.
            basis = (value for _, value, _ in (values if community else near[name]))
            best[name] = (max if name == "platelets" else min)(basis, default=0)
        given = filter(self.values.get, VASOPRESSORS)
        times = {
            "vasopressor": [t for drug in given for t in self._starts(drug, start, stop)],
            "ventilation": list(self._starts("ventilated", start, stop)),
            "creatinine": [
                t
                for t, value, _ in near["creatinine"]
                if value >= 2 * best["creatinine"] and not self.kidney_failure
            ],
            "bilirubin": [t for t, v, _ in near["bilirubin"] if v >= max(2, 2 * best["bilirubin"])],
            "platelets": [
                t
                for t, value, _ in near["platelets"]
                if value < 100 <= best["platelets"] and value <= best["platelets"] / 2
            ],
            "lactate": [t for t, value, _ in near["lactate"] if value >= 2],
        }
        return {name: min(found) for name, found in times.items() if found}

    def _starts(self, name: str, start: int, stop: int) -> Iterator[int]:
        """Support is new if there was none on that day or the day before."""
        day_of, last_day = self.calendar.day_of, 0
        for moment, value, end in self.values[name]:
            if value > 0:
                if start <= moment < stop and day_of(moment) - last_day > 1:
                    yield moment
                last_day = max(last_day, day_of(end))


def _label(stay: Stay, infections: list[_Infection], organs: _Organs) -> Label:
    day_of, events = organs.calendar.day_of, []
    second_day = day_of(stay.start) + 1
    first = min(min(each.culture_time, each.run.first.time) for each in infections)
    measured = any(organs.values.values())
    for infection in infections:
        if failing := organs.failing(infection.day, community=infection.day <= second_day):
            onset = min(infection.culture_time, infection.run.first.time, *failing.values())
            events.append(
                replace(
                    _evidence(infection, first),
                    septic=True,
                    onset=onset,
                    present_on_admission=day_of(onset) <= second_day,
                    organs=tuple(failing),
                    organ_time=min(failing.values()),
                )
            )
    if events:
        return min(events, key=lambda each: each.onset or 0)
    label = _evidence(infections[0], first)
    return label if measured else replace(label, septic=None, reason=NO_MEASUREMENTS)


def _evidence(infection: _Infection, suspected: int | None) -> Label:
    dose = infection.run.first
    return Label(
        False,
        suspected_infection=suspected,
        culture="blood",
        culture_time=infection.culture_time,
        antimicrobial=dose.product.drug,
        antimicrobial_time=dose.time,
        antimicrobial_days=infection.run.days,
    )
