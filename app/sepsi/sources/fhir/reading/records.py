"""Patients, Encounters, Conditions and Locations to facts."""

import re
from datetime import tzinfo
from functools import lru_cache
from typing import Any

from msgspec import Raw

from sepsi.clinical.intake.text import plain_code
from sepsi.clinical.record.facts import Contact, Diagnosis, Move, Person, Place, Record
from sepsi.clinical.stays.classes import standard_class
from sepsi.sources.fhir.reading import times, wire
from sepsi.sources.fhir.reading.decoding import decode_part
from sepsi.sources.fhir.reading.references import identifier_name, target, url_name, usable

OPEN_STATUSES = ("in-progress", "arrived", "triaged", "onleave")
_VOID_STATUSES = ("planned", "cancelled", "entered-in-error")
_ICD_10 = re.compile(r"icd-?10(?!-?pcs)|cim-?10|2\.16\.840\.1\.113883\.6\.(3|90)$", re.IGNORECASE)
_ICD_9 = re.compile(r"icd-?9|2\.16\.840\.1\.113883\.6\.(42|103)$", re.IGNORECASE)
_SNOMED = re.compile(r"snomed|2\.16\.840\.1\.113883\.6\.96$", re.IGNORECASE)
_OVER = {"inactive", "remission", "resolved"}
_LONGEST_LABEL = 200
_NO_PERIOD, _NO_CLASS = wire.Period(), wire.Coding()

# An Encounter repeats its times in its locations, and names the same few places as others.
_earliest, _latest = lru_cache(8)(times.earliest), lru_cache(8)(times.latest)


def to_record(resource: wire.Resource, url: str | None, zone: tzinfo) -> Record | None:
    """None when the resource cannot be told apart from others, or names no patient."""
    by_url = url_name(url, type(resource).__name__) if url else ""
    name = usable(resource.id) or by_url
    aliases = (by_url,) if by_url and by_url != name else ()
    match resource:
        case wire.Patient() if name:
            return _person(resource, name, aliases, zone)
        case wire.Encounter() if name and (patient := target(resource.subject, "Patient")):
            return _contact(resource, name, patient, aliases, zone)
        case wire.Condition() if name and (patient := target(resource.subject, "Patient")):
            return _diagnosis(resource, name, patient, zone)
        case wire.Location() if name:
            kinds = resource.physical_type.codes() if resource.physical_type else []
            parent = target(resource.part_of, "Location")
            return Place(
                name,
                _label(resource.name),
                _label(*kinds[:1]),
                parent,
                _texts(bytes(resource.type)),
                aliases,
            )
    return None


def subjectless(encounter: wire.Encounter, zone: tzinfo) -> Contact | None:
    name = usable(encounter.id)
    return _contact(encounter, name, "", (), zone) if name else None


def has_unreadable_date(resource: wire.Resource, record: Record, zone: tzinfo) -> bool:
    """Whether a birth, admission or discharge was stated but has to be taken as unknown."""
    if type(resource) is wire.Patient and type(record) is Person:
        return resource.birth_date is not None and record.birth is None
    if type(resource) is wire.Encounter and (period := resource.period):
        return bool(period.start and _earliest(period.start, zone) is None) or bool(
            period.end and _latest(period.end, zone) is None
        )
    return False


def _label(*words: str | None) -> str:
    text = " ".join(" ".join(filter(None, words)).split())[:_LONGEST_LABEL]
    return text if text.isprintable() else "".join(filter(str.isprintable, text))


@lru_cache(maxsize=4096)
def _texts(raw: bytes) -> tuple[str, ...]:
    """The codes and words of a concept, or of a list of them."""
    found: Any = decode_part(raw, tuple[wire.Concept, ...]) or [decode_part(raw, wire.Concept)]
    return _concept_texts(*found)


def _concept_texts(*concepts: wire.Concept | None) -> tuple[str, ...]:
    texts = (text for each in concepts if each for text in (*each.codes(), *each.words()))
    return tuple(dict.fromkeys(map(_label, texts)))


@lru_cache(maxsize=4096)
def _origin_and_disposition(raw: bytes) -> tuple[tuple[str, ...], tuple[str, ...]]:
    stay = decode_part(raw, wire.Hospitalization) or wire.Hospitalization()
    return _concept_texts(stay.admit_source), _concept_texts(stay.discharge_disposition)


def _date(text: Any, period: Raw | None = None, bound: str = "start") -> str | None:
    if period is not None and not text and bytes(period) != b"null":
        text = getattr(decode_part(bytes(period), wire.Period), bound, None)
    return text if isinstance(text, str) else None


def _identifiers(identifiers: tuple[wire.Identifier, ...] | None) -> tuple[str, ...]:
    return tuple(filter(None, map(identifier_name, identifiers))) if identifiers else ()


def _person(patient: wire.Patient, name: str, aliases: tuple[str, ...], zone: tzinfo) -> Person:
    names, identifiers = patient.name or (wire.Name(),), patient.identifier or (wire.Identifier(),)
    called, number = names[0], identifiers[0]
    if len(names) > 1:
        called = min(names, key=lambda each: each.use != "official")
    if len(identifiers) > 1:
        number = min(identifiers, key=lambda each: not (each.type and "MR" in each.type.codes()))
    gender = (patient.gender or "").strip().lower()
    died = _date(patient.deceased_date_time)
    first, last = (times.earliest(died, zone), times.latest(died, zone)) if died else (None, None)
    return Person(
        name,
        birth=times.earliest(patient.birth_date, zone),
        sex="male" if gender == "male" else "female" if gender == "female" else None,
        name=_label(*called.given or (), called.family) or _label(called.text),
        number=_label(number.value),
        replaced_by=next(iter(_linked(patient, "replaced-by")), "") if patient.link else "",
        replaces=_linked(patient, "replaces") if patient.link else (),
        aliases=aliases + _identifiers(patient.identifier),
        death=None if first is None or last is None else (first, last),
    )


def _linked(patient: wire.Patient, kind: str) -> tuple[str, ...]:
    others = (target(link.other, "Patient") for link in patient.link or () if link.type == kind)
    return tuple(filter(None, others))


def _contact(
    encounter: wire.Encounter, name: str, patient: str, aliases: tuple[str, ...], zone: tzinfo
) -> Contact:
    period, status = encounter.period or _NO_PERIOD, (encounter.status or "").strip().lower()
    start, end = _earliest(period.start, zone), _latest(period.end, zone)
    spells = [
        (_earliest(spell.period and spell.period.start, zone), spell)
        for spell in encounter.location or ()
        if spell.location and spell.status not in ("planned", "reserved")
    ]
    known_starts = [began for began, _ in spells if began is not None]
    here = [
        spell
        for _, spell in spells
        if spell.status != "completed" and not (spell.period and spell.period.end)
    ] or [spell for began, spell in spells if began == max(known_starts, default=None)]
    # An end on an Encounter still in progress is a plan, so the patient stays watched.
    is_open = status in OPEN_STATUSES or (status != "finished" and end is None)
    origin, disposition = _origin_and_disposition(bytes(encounter.hospitalization))
    kind, types = encounter.kind or _NO_CLASS, _texts(bytes(encounter.type))
    code, standard = _classes(kind, types)
    return Contact(
        name,
        patient,
        state="void" if status in _VOID_STATUSES else "open" if is_open else "closed",
        kind=code,
        start=min(known_starts, default=None) if start is None else start,
        end=None if is_open else end,
        part_of=target(encounter.part_of, "Encounter"),
        places=tuple([_place(spell.location) for spell in here]),
        aliases=aliases + _identifiers(encounter.identifier),
        moves=tuple([_move(spell, at, known_starts, start, end, zone) for at, spell in spells]),
        service=_texts(bytes(encounter.service_type)) + types,
        origin=origin,
        disposition=disposition,
        standard=standard,
        accounts=_accounts(bytes(encounter.account)),
        planned=status == "planned",
        in_bed=status == "planned" and any(spell.status == "active" for spell in here),
    )


@lru_cache(maxsize=4096)
def _classes(kind: wire.Coding, types: tuple[str, ...]) -> tuple[str, str]:
    code = _label(kind.code).upper()
    return code, standard_class(code, kind.system or "", _label(kind.display), types)


def _accounts(raw: bytes) -> tuple[str, ...]:
    if raw == b"null":
        return ()
    accounts = decode_part(raw, tuple[wire.Reference, ...]) or ()
    names = [identifier_name(each.identifier) for each in accounts]
    names += [f"Account/{name}" for each in accounts if (name := target(each, "Account"))]
    return tuple(filter(None, names))


def _move(
    spell: wire.EncounterLocation,
    began: int | None,
    starts: list[int],
    admitted: int | None,
    discharged: int | None,
    zone: tzinfo,
) -> Move:
    ended = _latest(spell.period and spell.period.end, zone)
    if ended is None and spell.status == "completed":
        since = began or admitted or 0
        ended = min((each for each in starts if each > since), default=discharged or since)
    place, display = _place(spell.location)
    return Move(began, ended, display, place=place)


@lru_cache(maxsize=4096)
def _place(reference: wire.Reference | None) -> tuple[str, str]:
    return target(reference, "Location"), _label(reference and reference.display)


@lru_cache(maxsize=256)
def _code_list(system: str) -> str:
    lists = {"icd10": _ICD_10, "icd9": _ICD_9, "snomed": _SNOMED}
    return next((name for name, pattern in lists.items() if pattern.search(system)), "")


def _diagnosis(condition: wire.Condition, name: str, patient: str, zone: tzinfo) -> Diagnosis:
    verification = condition.verification_status.codes() if condition.verification_status else []
    void = {"refuted", "entered-in-error"} & set(verification)
    codings = () if void else (condition.code and condition.code.coding) or ()
    coded = [(_code_list(each.system or ""), each.code) for each in codings if each.code]

    def codes(wanted: str) -> tuple[str, ...]:
        return tuple(plain_code(code) for name, code in coded if name == wanted)

    abated = _date(condition.abatement_date_time, condition.abatement_period, "end")
    over = not _OVER.isdisjoint(_texts(bytes(condition.clinical_status)))
    return Diagnosis(
        name,
        patient,
        codes=codes("icd10"),
        icd9=codes("icd9"),
        snomed=codes("snomed"),
        onset=times.earliest(_date(condition.onset_date_time, condition.onset_period), zone),
        abatement=times.latest(abated, zone),
        status="withdrawn" if void else "resolved" if over else "active",
        encounter=target(condition.encounter, "Encounter"),
        recorded=times.latest(condition.recorded_date, zone),
        on_problem_list=any(
            "problem-list-item" in each.codes() for each in condition.category or ()
        ),
    )
