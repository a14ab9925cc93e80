"""Emergency visits: what was known by the end of triage, and how each turned out."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from sepsi.clinical.record.directory import Directory
from sepsi.clinical.record.measurements import DAY, HOUR, Flag, Measurements, key_of
from sepsi.clinical.signals import SIGNALS, VITAL_SIGNS
from sepsi.clinical.stays.cohort import Cohort
from sepsi.clinical.stays.families import CONTINUED_WITHIN
from sepsi.clinical.stays.stay import Stay
from sepsi.errors import TooLargeError
from sepsi.site import Site
from sepsi.triage.evidence import Evidence, evidence_by_patient, of_contact
from sepsi.triage.variables import (
    CLASSES,
    DEATH,
    OTHER_SEPSIS,
    SEVERE_SEPSIS,
    SKIN_FINDINGS,
)

MINUTE = 60
EARLIEST, LATEST = 30 * MINUTE, 2 * HOUR  # the first vital sign, before and after arrival
TRIAGE_LASTS = 15 * MINUTE  # from that sign
HISTORY = 183 * DAY
NEARBY = 10  # stays on each side, among which an admission is looked for
_OXYGEN_ABOVE = {"oxygen_flow": 0, "fio2": 0.215, "ventilated": 0, "on_oxygen": 0}
_NAMES = {SIGNALS[name].id: name for name in (*VITAL_SIGNS, *_OXYGEN_ABOVE)}

Reading = tuple[int, str, float]  # time, signal, value


@dataclass(frozen=True)
class TriageVisit:
    stay: Stay
    admissions: tuple[Stay, ...]  # stays of their own that continue it
    latest: bool  # the patient has no stay after those
    triaged_at: int | None
    values: dict[str, float]  # by variable; those not known are left out
    outcome: str  # a class, or empty when the record cannot tell


def emergency_visits(
    cohort: Cohort, site: Site, last_only: bool = False, most_patients: float = np.inf
) -> list[TriageVisit]:
    by_patient = defaultdict(list)
    for stay in cohort.stays:
        by_patient[stay.patient].append(stay)
    if len(by_patient) > most_patients:
        raise TooLargeError(f"At most {most_patients} patients are triaged at a time.")
    charts = _Charts(cohort, site)
    return [visit for stays in by_patient.values() for visit in charts.visits(stays, last_only)]


class _Charts:
    def __init__(self, cohort: Cohort, site: Site) -> None:
        self._visits, self._people = cohort.records.contacts, cohort.records.people
        self._site, self._directory = site, Directory(cohort.records)
        self._events = defaultdict(list, evidence_by_patient(cohort.records, self._directory, site))
        all_values = cohort.measurements
        timed = (all_values.flags & Flag.APPROXIMATE_TIME) == 0
        rows = np.flatnonzero(np.isin(all_values.signal, list(_NAMES)) & timed)
        self._values: Measurements = all_values[rows[np.argsort(all_values.patient[rows])]]

    def visits(self, stays: list[Stay], last_only: bool) -> Iterable[TriageVisit]:
        """`stays` are one patient's, in order."""
        continued: set[str] = set()
        found = []
        for at, stay in enumerate(stays):
            parts = [self._visits[name] for name in _names([stay])]
            arrivals = [each.start or 0 for each in parts if each.care == "EMER"]
            # Many systems change the class of the same Encounter when they admit the patient.
            if not arrivals and "emergency" not in self._facts([stay]):
                continue
            arrival = min(arrivals, default=stay.start)
            admissions = [
                later
                for later in stays[at + 1 : at + 1 + NEARBY]
                if later.start <= (stay.end or arrival + DAY) + CONTINUED_WITHIN
                and self._visits[later.id].care != "EMER"
            ]
            admissions += [  # one that was opened first, and still runs
                other
                for other in stays[max(at - NEARBY, 0) : at]
                if self._visits[other.id].care != "EMER"
                and other.start >= arrival - CONTINUED_WITHIN
                and (other.end is None or other.end > arrival)
            ]
            if arrivals:
                continued |= {each.id for each in admissions}
            found.append((at, stay, arrival, admissions))
        found = [each for each in found if each[1].id not in continued]
        for at, stay, arrival, admissions in found[-1:] if last_only else found:
            episode = [stay, *admissions]
            triaged_at, values = self._at_triage(stay, arrival)
            yield TriageVisit(
                stay,
                tuple(admissions),
                stays[-1] in episode,
                triaged_at,
                values | self._history(stays[:at], episode, arrival),
                self._outcome(episode, arrival),
            )

    def _facts(self, stays: Iterable[Stay]) -> set[str]:
        contacts = map(self._visits.__getitem__, _names(stays))
        return {fact for each in contacts for fact in of_contact(each, self._directory, self._site)}

    def _readings(self, stay: Stay, since: int, until: int) -> list[Reading]:
        readings: list[Reading] = []
        for key in map(key_of, stay.patients):
            own = self._values[
                slice(*np.searchsorted(self._values.patient, [key - 1, key], "right"))
            ]
            own = own[(own.time >= since) & (own.time <= until)]
            names = map(_NAMES.__getitem__, own.signal.tolist())
            readings += zip(own.time.tolist(), names, own.value.tolist(), strict=True)
        return sorted(readings, key=_first_and_worst)

    def _at_triage(self, stay: Stay, arrival: int) -> tuple[int | None, dict[str, float]]:
        values = {} if stay.age is None else {"age": stay.age}
        if stay.sex:
            values["male"] = float(stay.sex == "male")
        since = arrival - EARLIEST
        readings = self._readings(stay, since, arrival + LATEST + TRIAGE_LASTS)
        began = next((time for time, name, _ in readings if name in VITAL_SIGNS), None)
        if began is None or began > arrival + LATEST:
            return None, values
        until = max(began, arrival) + TRIAGE_LASTS
        first = {name: value for time, name, value in reversed(readings) if time <= until}
        values |= {name: first[name] for name in VITAL_SIGNS if name in first}
        if oxygen := [first[name] > air for name, air in _OXYGEN_ABOVE.items() if name in first]:
            values["on_oxygen"] = float(any(oxygen))
        seen = _all(e for e in self._events[stay.patient] if e.time and since <= e.time <= until)
        if "skin" in seen:
            values |= {f"skin_{each}": float(f"skin_{each}" in seen) for each in SKIN_FINDINGS}
        return began, values

    def _history(self, before: list[Stay], episode: list[Stay], arrival: int) -> dict[str, float]:
        """Nothing that belongs to this visit counts, whatever its date."""
        since, own = arrival - HISTORY, _names(episode)
        earlier = [stay for stay in before if stay.end and since <= stay.end <= arrival]
        theirs = _names(earlier)

        def known(event: Evidence) -> bool:
            if event.encounter in own or (event.time or 0) >= arrival - EARLIEST:
                return False
            return event.encounter in theirs or (event.time is not None and event.time >= since)

        facts = _all(filter(known, self._events[episode[0].patient])) | self._facts(earlier)
        lengths = [((stay.end or 0) - stay.start) / DAY for stay in earlier]
        return {
            "earlier_stays": len(earlier),
            "longest_stay_days": round(max(lengths, default=0), 2),
            "earlier_sepsis": float(bool(facts & {SEVERE_SEPSIS, OTHER_SEPSIS})),
            **{
                f"earlier_{fact}": float(fact in facts)
                for fact in ("intensive_care", "antibiotics", "carbapenem", "intravenous")
            },
        }

    def _outcome(self, episode: list[Stay], arrival: int) -> str:
        if any(stay.end is None for stay in episode):
            return ""
        own, end = _names(episode), max(stay.end or 0 for stay in episode)
        facts = _all(
            event
            for event in self._events[episode[0].patient]
            if event.encounter in own
            or (not event.encounter and arrival <= (event.time or 0) <= end)
        )
        people = filter(None, map(self._people.get, episode[0].patients))
        deaths = (person.death for person in people if person.death)
        if "died" in self._facts(episode) or any(
            a <= end + HOUR and b >= arrival for a, b in deaths
        ):
            facts.add(DEATH)
        return next((each for each in CLASSES if each in facts), "")


def _names(stays: Iterable[Stay]) -> set[str]:
    return {name for stay in stays for name in (stay.id, *stay.parts)}


def _all(events: Iterable[Evidence]) -> set[str]:
    return {fact for event in events for fact in event.facts}


def _first_and_worst(reading: Reading) -> tuple[int, float]:
    time, name, value = reading
    return time, -value if SIGNALS[name].worse == "high" else value
