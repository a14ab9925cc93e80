"""Suspected infection: a culture and an antimicrobial close together (Seymour, JAMA 2016)."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sepsi.clinical.infection.care import Antimicrobial, Care, CareReader
from sepsi.clinical.infection.cultures import Culture
from sepsi.clinical.record.directory import Directory
from sepsi.clinical.record.facts import Diagnosis, Event
from sepsi.clinical.record.measurements import DAY, HOUR

FLAG = "suspected_infection"
CULTURE_WITHIN = 24 * HOUR  # after the antimicrobial
ANTIMICROBIAL_WITHIN = 72 * HOUR  # after the culture
LASTS = 72 * HOUR  # as a sign of infection, from when both were known
_SAME_DOSE = 2 * HOUR  # two systems may each chart it
SAME_COURSE = 2 * DAY
_MOST_NEAR = 50  # entries for one culture; the first few decide, and a flood must not be slow
_FOREVER = 2**62


class Suspicion(NamedTuple):
    time: int  # of the earlier of the two
    culture: Culture
    antimicrobial: Antimicrobial


class _Evidence(NamedTuple):
    antimicrobial: Antimicrobial
    since: int  # when it could first be taken for treatment
    until: int  # when it turned out not to be
    is_new: bool  # it starts a course of its drug


def suspicions(care: Care) -> list[Suspicion]:
    """In retrospect: one for each culture that has an antimicrobial, in order."""
    found = []
    evidence = [each for each in _evidence(care) if each.until == _FOREVER] if care.cultures else []
    for culture, near in _pairs(care.cultures, evidence):
        # A culture taken during an older course is itself the start of the new suspicion.
        first = next((each for each in near if each.is_new), near[0])
        drug = first.antimicrobial
        time = min(drug.time, culture.time) if first.is_new else culture.time
        found.append(Suspicion(time, culture, drug))
    return sorted(found, key=lambda each: each.time)


def suspected_periods(care: Care) -> list[tuple[int, int]]:
    """As known at the time: nothing before a moment depends on what came after it."""
    periods = []
    for culture, near in _pairs(care.cultures, _evidence(care) if care.cultures else []):
        held = [(max(culture.time, each.since), each.until) for each in near]
        lapses = min(since for since, _ in held) + LASTS
        periods += [(since, min(until, lapses)) for since, until in held]
    joined: list[tuple[int, int]] = []
    for since, until in sorted(period for period in periods if period[0] < period[1]):
        if joined and since <= joined[-1][1]:
            since, until = joined[-1][0], max(until, joined.pop()[1])
        joined.append((since, until))
    return joined


def suspicion_flags(
    events: Iterable[Event], directory: Directory, reader: CareReader
) -> list[Diagnosis]:
    """Each patient's suspected periods, as the facts that stays take their flags from."""
    by_patient = defaultdict(list)
    for event in filter(reader.bears_on_infection, events):
        by_patient[directory.patient_of(event.patient, event.encounter)].append(event)
    return [
        Diagnosis(f"{FLAG}/{patient}/{since}", patient, recorded=since, abatement=until, flag=FLAG)
        for patient, own in by_patient.items()
        if patient
        for since, until in suspected_periods(reader.read(own))
    ]


def _pairs(
    cultures: Sequence[Culture], evidence: list[_Evidence]
) -> list[tuple[Culture, list[_Evidence]]]:
    times = [each.antimicrobial.time for each in evidence]
    pairs = []
    for culture in cultures:
        first = bisect_left(times, culture.time - CULTURE_WITHIN)
        last = bisect_right(times, culture.time + ANTIMICROBIAL_WITHIN)
        if near := evidence[first : min(last, first + _MOST_NEAR)]:
            pairs.append((culture, near))
    return pairs


def _evidence(care: Care) -> list[_Evidence]:
    by_drug: dict[str, list[Antimicrobial]] = {}
    for each in care.antimicrobials:
        if not each.product.prophylactic:
            by_drug.setdefault(each.product.drug, []).append(each)
    found = [each for entries in by_drug.values() for each in _of_one_drug(entries)]
    return sorted(found, key=lambda each: each.antimicrobial.time)


def _of_one_drug(entries: list[Antimicrobial]) -> list[_Evidence]:
    given = [each.time for each in entries if each.state == "given"]
    missed = [each.time for each in entries if each.state == "not_given"]
    found, covered = [], -_FOREVER
    for each in entries:
        if each.state == "not_given":
            continue
        since = _past_one_dose(each, given) if each.product.surgical else each.known
        is_new = each.time - covered > SAME_COURSE
        covered = max(covered, each.end or each.time)
        if since is None:
            continue
        until = _FOREVER
        if each.state == "ordered" and missed:
            # An order counts until a dose is withheld, and again once one is given.
            start, end = min(each.time, each.known), each.end or each.time + SAME_COURSE
            withheld, dose = _first(missed, start, end), _first(given, start, end)
            if withheld is not None and (dose is None or dose > withheld):
                until = withheld
                if dose is not None:
                    found.append(_Evidence(each, max(since, dose), _FOREVER, is_new))
        found.append(_Evidence(each, since, until, is_new))
    return found


def _past_one_dose(entry: Antimicrobial, given: list[int]) -> int | None:
    """When a drug that usually covers an operation was known to be more than a single dose."""
    if entry.state == "ordered" and (entry.end or entry.time) - entry.time > DAY:
        return entry.known
    first = _first(given, entry.time - SAME_COURSE, entry.time + SAME_COURSE)
    if first is None:
        return None
    second = _first(given, first + _SAME_DOSE + 1, first + SAME_COURSE)
    return None if second is None else max(second, entry.known)


def _first(times: list[int], start: int, end: int) -> int | None:
    at = bisect_left(times, start)
    return times[at] if at < len(times) and times[at] <= end else None
