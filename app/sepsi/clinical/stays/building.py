"""Encounters to stays: emergency and ICU spells that are part of a stay belong to its root."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from operator import attrgetter

from sepsi.clinical.record.directory import Directory
from sepsi.clinical.record.facts import Contact, Diagnosis, Move, Person, Records
from sepsi.clinical.record.measurements import DAY
from sepsi.clinical.site_rules import SiteRules
from sepsi.clinical.stays.families import end_of, families_of, start_of
from sepsi.clinical.stays.flags import flag_periods, flags_of
from sepsi.clinical.stays.moves import MoveBuilder
from sepsi.clinical.stays.stay import COMORBIDITIES, YEAR, Stay

_BORN_WITHIN = 30 * DAY  # a baby's Encounter may be opened ahead of the birth
OLDEST = 125  # years; an earlier birth date, such as 1 January 1900, stands for none


def resolve_stays(records: Records, directory: Directory, site: SiteRules) -> list[Stay]:
    """Each patient's stays in order. Encounters without a start are left out."""
    ignored = site.encounters.ignored
    contacts: dict[tuple[str, str], dict[str, Contact]] = defaultdict(dict)
    for contact in records.contacts.values():
        if contact.state != "void" and contact.start is not None:
            # Contacts whose patients are not known must not be taken for one patient's.
            patient = directory.survivor(contact.patient)
            contacts[patient, "" if patient else contact.id][contact.id] = contact
    diagnoses: dict[str, list[Diagnosis]] = defaultdict(list)
    for diagnosis in records.diagnoses.values():
        if shapes_stays(diagnosis):
            patient = directory.patient_of(diagnosis.patient, diagnosis.encounter)
            diagnoses[patient].append(diagnosis)

    stays: list[Stay] = []
    builder = MoveBuilder(directory, site.ward_settings())
    for (patient, _), own in contacts.items():
        families = families_of(own, directory, ignored, builder.moves)
        merged = directory.merged_into(patient)
        people = [records.people[name] for name in (patient, *merged) if name in records.people]
        coded = diagnoses.get(patient)
        history, flagged = _history(coded, families, directory) if coded else ([], [])
        for family in families:
            if not family[0].is_of(ignored) or not all(each.is_of(ignored) for each in family):
                moves = builder.moves(family)
                stays.append(_stay(family, patient, merged, people, history, flagged, moves))
    return sorted(stays, key=attrgetter("patient", "start", "id"))


def shapes_stays(diagnosis: Diagnosis) -> bool:
    """Whether stays would be built differently without it."""
    return bool(comorbidity_groups(diagnosis.codes) or flags_of(diagnosis))


@lru_cache(maxsize=50_000)
def comorbidity_groups(codes: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(
        group
        for group, prefixes in COMORBIDITIES.items()
        if any(code.startswith(prefixes) for code in codes)
    )


def _history(
    diagnoses: Iterable[Diagnosis], families: list[list[Contact]], directory: Directory
) -> tuple[list[tuple[int, str, str]], list[tuple[Diagnosis, str, int | None]]]:
    """When each comorbidity became known, with the root of the stay that it was coded for.

    Also the diagnoses that raise a flag, each with its contact and when it became known.
    """
    history, flagged = [], []
    for diagnosis in diagnoses:
        encounter = directory.encounter(diagnosis.encounter)
        family = next((each for each in families if any(v.id == encounter for v in each)), None)
        known, coded_for = diagnosis.recorded, ""
        if flags_of(diagnosis):
            # A code without any time was most likely given at discharge, for billing.
            times = (known, diagnosis.onset, end_of(family) if family else None)
            flagged.append((diagnosis, encounter, next((t for t in times if t is not None), None)))
        if family and not (diagnosis.on_problem_list and known is not None):
            end = end_of(family)
            known, coded_for = end and max(end, known or end), family[0].id
        if known is not None:
            history += [(known, group, coded_for) for group in comorbidity_groups(diagnosis.codes)]
    return sorted(history), flagged


def _stay(
    family: list[Contact],
    patient: str,
    merged: tuple[str, ...],
    people: list[Person],
    history: list[tuple[int, str, str]],
    flagged: list[tuple[Diagnosis, str, int | None]],
    moves: tuple[Move, ...],
) -> Stay:
    root = family[0]
    start, end = start_of(family), end_of(family)
    birth = sex = None
    for person in reversed(people):  # the surviving record comes first, and outweighs the others
        birth, sex = birth if person.birth is None else person.birth, person.sex or sex
    comorbidities: dict[str, int] = {}
    for known, group, coded_for in history:
        if coded_for != root.id and (end is None or known <= end):
            comorbidities.setdefault(group, max(known, start))
    return Stay(
        id=root.id,
        patient=patient,
        start=start,
        end=None if end is None else max(end, start),
        age=root.age if birth is None else _age(birth, start),
        sex=sex,
        parts=tuple(sorted(contact.id for contact in family[1:])) if len(family) > 1 else (),
        merged_patients=merged,
        comorbidities=tuple(sorted(comorbidities.items())) if comorbidities else (),
        dated=root.dated,
        moves=moves,
        unread=root.stands_in,
        flags=flag_periods(flagged, {each.id for each in family}, start, end) if flagged else (),
    )


def _age(birth: int, start: int) -> float | None:
    """Leap days make a birthday fall up to a day short of a whole year; round that up."""
    if birth - start > _BORN_WITHIN:
        return None  # a wrong century must not make an adult a newborn, whom no adult score watches
    years = max(start - birth, 0) / YEAR
    if years > OLDEST:
        return None
    return float(round(years)) if 0 < round(years) - years < 1 / 365 else round(years, 4)
