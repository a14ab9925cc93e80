"""What one message says, taken by itself. One that cannot be understood is refused here, whole."""

import re
from datetime import tzinfo
from typing import Literal, NamedTuple

from sepsi.clinical.intake.text import plain_code
from sepsi.clinical.record.facts import Diagnosis, Person
from sepsi.errors import MessageError
from sepsi.sources.hl7v2.message import (
    ABSENT,
    Message,
    Segment,
    by_name,
    checked_id,
    components,
    groups,
)
from sepsi.sources.hl7v2.observations import Report, reports_in
from sepsi.sources.hl7v2.orders import Order, orders_in
from sepsi.sources.hl7v2.times import Times

_RESULTS = ("ORU", "OUL")
_ORDERS = ("ORM", "OML", "OMG", "OMP", "RDE", "RAS")
_WITHOUT_PATIENT = ("A20",)  # a bed's status
_SEXES: dict[str, Literal["female", "male"]] = {"F": "female", "M": "male"}
_CODE_LISTS = {
    "codes": re.compile(r"I10(?!P)|ICD-?10(?!-?P)|CIM-?10"),
    "icd9": re.compile(r"I9|ICD-?9"),
    "snomed": re.compile(r"SCT|SNM|SNOMED"),
}


class Identifier(NamedTuple):
    number: str
    authority: str = ""

    @property
    def alias(self) -> str:
        return f"{self.authority}|{self.number}"


class Visit(NamedTuple):
    """PV1."""

    number: str = ""
    account: str = ""  # PID-18
    kind: str = ""
    ward: str = ""
    bed: str = ""
    admitted: int | None = None
    discharged: int | None = None
    types: tuple[str, ...] = ()
    origin: tuple[str, ...] = ()
    disposition: tuple[str, ...] = ()


class Part(NamedTuple):
    """All that is about one patient. Most messages have one part."""

    identifiers: tuple[Identifier, ...]  # the medical record number first
    person: Person  # with no id
    visit: Visit
    trigger: str  # of ADT; empty for any other message
    at: int | None  # when that took place
    prior_patient: Identifier | None
    prior_visit: str
    diagnoses: list[Diagnosis]  # with neither id nor patient
    reports: list[Report]
    orders: list[Order]


class Content(NamedTuple):
    parts: list[Part]
    unreadable_times: int


def content_of(message: Message, zone: tzinfo) -> Content:
    """Raises `MessageError`."""
    if message.kind not in ("ADT", *_RESULTS, *_ORDERS):
        raise MessageError("The type in MSH-9 is not one of ADT, results and orders.", "200")
    if message.kind == "ADT" and not re.fullmatch(r"[A-Z]\w\w", message.trigger):
        raise MessageError("MSH-9 names no ADT event.", "201")
    times = Times(message.header, zone)
    patients = groups(message.segments, "PID")[1:]
    if not patients and message.trigger not in _WITHOUT_PATIENT:
        raise MessageError("It has no PID segment.", "100")
    return Content([_part(message, each, times) for each in patients], times.unreadable)


def _part(message: Message, segments: list[Segment], times: Times) -> Part:
    named, is_adt = by_name(segments), message.kind == "ADT"
    pid, merged = named["PID"], named.get("MRG", ABSENT)
    if not (identifiers := _identifiers(pid, 3, 2)):
        raise MessageError("PID-3 has no patient identifier.", "101")
    at = None
    if is_adt:
        stated = (times.read(message.event.text(field)) for field in (6, 2))
        at = next((each[0] for each in stated if each and each[1]), None) or times.sent
        if at is None:
            raise MessageError("EVN-6, EVN-2 and MSH-7 have no readable time.", "101")
    orders = orders_in(segments, times) if message.kind in _ORDERS else []
    return Part(
        identifiers,
        _person(pid, identifiers, times),
        _visit(named.get("PV1", ABSENT), pid, times),
        message.trigger if is_adt else "",
        at,
        next(iter(_identifiers(merged, 1, 4)), None) if merged else None,
        merged.id(5),
        [_diagnosis(each, times) for each in segments if each.name == "DG1"] if is_adt else [],
        reports_in(segments, times, is_order=message.kind in _ORDERS),
        orders,
    )


def _identifiers(segment: Segment, *fields: int) -> tuple[Identifier, ...]:
    """Without social security numbers, which Sepsi has no use for."""
    found = []
    for field in fields:
        for raw in filter(None, segment.repeats(field)):
            number, _, _, authority, kind, *_ = components(raw, segment.encoding)
            if number and kind.upper() != "SS":
                if not authority:  # it may be known by its OID alone
                    whole = [*raw.split(segment.encoding.component), "", "", ""][3]
                    authority = segment.encoding.plain(whole).strip(segment.encoding.subcomponent)
                own = Identifier(checked_id(number, f"{segment.name}-{field}"), authority)
                found.append((kind.upper() not in ("MR", "MRN"), own))
    return tuple(dict.fromkeys(own for _, own in sorted(found, key=lambda each: each[0])))


def _person(pid: Segment, identifiers: tuple[Identifier, ...], times: Times) -> Person:
    family, given, middle, *_ = components(pid.raw(5), pid.encoding)
    first, last = times.earliest(pid.text(29)), times.latest(pid.text(29))
    return Person(
        "",
        birth=times.birth(pid.text(7)),
        sex=_SEXES.get(pid.code(8)[:1]),
        name=" ".join(filter(None, (given, middle, family))),
        number=identifiers[0].number,
        death=None if first is None or last is None else (first, last),
    )


def _visit(pv1: Segment, pid: Segment, times: Times) -> Visit:
    ward, room, bed, *_ = components(pv1.raw(3), pv1.encoding)
    return Visit(
        pv1.id(19),
        pid.id(18),
        pv1.code(2),
        ward,
        "-".join(dict.fromkeys(filter(None, (room, bed)))),
        times.earliest(pv1.text(44)),
        times.latest(pv1.text(45)),
        pv1.term(18).texts,
        pv1.term(14).texts,
        pv1.term(36).texts,
    )


def _diagnosis(dg1: Segment, times: Times) -> Diagnosis:
    lists = {
        name: tuple(
            plain_code(code)
            for system, code in dg1.term(3).codes
            if pattern.match((system or dg1.text(2)).upper())
        )
        for name, pattern in _CODE_LISTS.items()
    }
    return Diagnosis(
        "",
        "",
        codes=lists["codes"],
        icd9=lists["icd9"],
        snomed=lists["snomed"],
        recorded=times.latest(dg1.text(5)),
        status="withdrawn" if dg1.code(21) == "D" else "active",
    )
