"""ORC and the pharmacy's segments as they were sent: orders and administrations."""

import re
from typing import NamedTuple

from sepsi.clinical.intake.events import says_not_given
from sepsi.clinical.intake.infusions import Administration, Amount, Ingredient
from sepsi.clinical.record.facts import Event, EventStatus, Term
from sepsi.sources.hl7v2.message import ABSENT, Segment, by_name, groups
from sepsi.sources.hl7v2.times import Times

NUMBER = re.compile(r"[+-]?(\d{1,15}(\.\d*)?|\.\d+)", re.ASCII)
_STATUSES: dict[str, EventStatus] = {  # ORC-1 and ORC-5
    **dict.fromkeys(("CA", "OC", "CR"), "withdrawn"),
    **dict.fromkeys(("DC", "OD", "DR", "HD", "OH", "HR", "RP", "RU"), "stopped"),
    "CM": "done",
}
_PER_TIME = re.compile(r"/\s*(min(ute)?|h(r|our)?|d(ay)?|s(ec)?)\b", re.IGNORECASE)
_DURATION = re.compile(r"([SMHD])(\d{1,6})")
_TIME_UNITS = {"S": "s", "M": "min", "H": "h", "D": "d"}
_STOPPED = re.compile(r"^(infusion )?(stopped|paused)\b", re.IGNORECASE)
_UNKNOWN_AMOUNT = 999  # by convention, and without a unit


class Dose(NamedTuple):
    ingredients: tuple[Ingredient, ...]
    given: Administration
    sub_id: str


class Order(NamedTuple):
    number: str
    is_new: bool
    event: Event | None  # with neither id nor patient; None where only doses are reported
    doses: list[Dose]


def orders_in(segments: list[Segment], times: Times) -> list[Order]:
    loose, *ordered = groups(segments, "ORC")
    return [
        order
        for group in ([loose] if {"OBR", "RXA"} & by_name(loose).keys() else []) + ordered
        for order in _orders(group, times)
    ]


def _orders(group: list[Segment], times: Times) -> list[Order]:
    named = by_name(group)
    orc, tq1, rxo, rxe = (named.get(name, ABSENT) for name in ("ORC", "TQ1", "RXO", "RXE"))
    number, route = orc.id(2) or orc.id(3), named.get("RXR", ABSENT)
    before, *given = groups(group, "RXA")
    mixed = _mixture([each for each in before if each.name == "RXC"])
    if given:
        return [Order(number, False, None, [_dose(each, mixed, route, times) for each in given])]
    status = _STATUSES.get(orc.code(1)) or _STATUSES.get(orc.code(5), "active")
    is_new = orc.code(1) == "NW"
    at = times.latest(orc.text(9)) or times.sent
    start = times.latest(tq1.text(7) or orc.text(7, 4) or rxe.text(1, 4))
    end = times.latest(tq1.text(8) or orc.text(7, 5) or rxe.text(1, 5))
    if status == "stopped":
        end = times.latest(orc.text(15)) or at
    if rxo or rxe:
        what = Term.join([rxe.term(2), rxo.term(1), *(each.term for each in mixed)])
        dose = _amount(rxe, 3, 5) if rxe.raw(3) else _amount(rxo, 2, 4)
        rate = _amount(rxe, 23, 24) if rxe.raw(23) else _amount(rxo, 21, 22)
        if is_rate(dose):
            dose, rate = Amount(), dose
        event = Event(
            *("", "", "medication_order", what, start, end, "", at, status, route.term(1)),
            *(dose.value, unit_of(dose), rate.value, unit_of(rate)),
        )
        return [Order(number, is_new, event, [])]
    return [
        Order(
            number or obr.id(2) or obr.id(3),
            is_new,
            Event("", "", "order", obr.term(4), start, end, "", at, status),
            [],
        )
        for obr in [each for each in group if each.name == "OBR"] or [ABSENT]
    ]


def _dose(group: list[Segment], mixed: list[Ingredient], rxr: Segment, times: Times) -> Dose:
    rxa, rxr = group[0], by_name(group).get("RXR", rxr)
    start, end = times.latest(rxa.text(3)), times.latest(rxa.text(4))
    end = end if start is not None and end is not None and end > start else None
    dose, rate, per = _amount(rxa, 6, 7), Amount(), Amount(1)
    if is_rate(dose):
        dose, rate = Amount(), dose
    elif lasts := _DURATION.fullmatch(rxa.code(12)):
        rate, per = dose, Amount(int(lasts[2]), _TIME_UNITS[lasts[1]])
    elif (number := NUMBER.match(rxa.text(12))) and _PER_TIME.search(rxa.text(12)):
        rate = Amount(float(number[0]), rxa.text(12)[number.end() :].strip())
    notes = Term(words=rxa.term(9).texts)
    status: EventStatus = "done"
    if rxa.code(21) == "D":
        status = "withdrawn"
    elif rxa.code(20) in ("RE", "NA") or says_not_given(notes):
        status = "not_given"
    elif any(map(_STOPPED.search, notes.words)):
        status = "stopped"
    strength = _amount(rxa, 13, 14), _amount(rxa, 23, 24)
    product = Ingredient(rxa.term(5), strength if strength[1].value else None)
    mixed = _mixture([each for each in group if each.name == "RXC"]) or mixed
    given = Administration(
        start, end, end is not None, status, rxr.term(1), rxr.term(4), dose, rate, per
    )
    return Dose((*mixed, product), given, rxa.text(2))


def _mixture(parts: list[Segment]) -> list[Ingredient]:
    """Each additive has its amount in the volume of the base."""
    base = next((_amount(each, 3, 4) for each in parts if each.code(1) == "B"), None)
    return [
        Ingredient(each.term(2), (_amount(each, 3, 4), base) if base else None) for each in parts
    ]


def _amount(segment: Segment, value: int, unit: int) -> Amount:
    if not NUMBER.fullmatch(text := segment.text(value)):
        return Amount()
    amount = Amount(float(text), segment.text(unit), segment.text(unit, 2))
    return Amount() if amount.value == _UNKNOWN_AMOUNT and not unit_of(amount) else amount


def unit_of(amount: Amount) -> str:
    """A code that is a number means nothing outside the sender's catalogue."""
    code = amount.unit or ""
    return amount.printed or code if not code or code.isdigit() else code


def is_rate(amount: Amount) -> bool:
    return bool(_PER_TIME.search(unit_of(amount)))
