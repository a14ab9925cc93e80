"""Administrations of vasoactive drugs to infusion rates."""

import re
from typing import Any, NamedTuple

from sepsi.clinical.intake import units
from sepsi.clinical.intake.codes import Codes
from sepsi.clinical.record.facts import EventStatus, Term
from sepsi.clinical.record.measurements import HOUR, STILL_RUNNING, Flag
from sepsi.clinical.signals import INFUSIONS, SIGNALS
from sepsi.clinical.tables import load_table

_TABLE = load_table("sepsi.clinical", "drugs")
_DRUGS: dict[str, dict[str, Any]] = _TABLE["drugs"]
_BY_CODE = {
    (system, code): name
    for name, drug in _DRUGS.items()
    for system in ("rxnorm", "atc")
    for code in drug[system]
}
_BY_NAME = {word: name for name, drug in _DRUGS.items() for word in drug["names"]}
_ELSEWHERE, _INTRAVENOUS = set(_TABLE["not_if_named"]), set(_TABLE["intravenous"])
_SNOMED = "http://snomed.info/sct"
_WORD = re.compile(r"i\.v\.|[^\W\d]+(?:-[^\W\d]+)?")


class Unusable(Exception):
    """Carries the reason under which the administration is counted."""


class Amount(NamedTuple):
    value: float | None = None
    unit: str | None = None  # UCUM
    printed: str | None = None  # the unit as it is shown


class Ingredient(NamedTuple):
    """Or a whole product, which has no strength of its own."""

    term: Term
    strength: tuple[Amount, Amount] | None = None  # a mass in a volume


class Drug(NamedTuple):
    signal: str
    strength: tuple[Amount, Amount] | None
    for_the_veins: bool


class Administration(NamedTuple):
    start: int | None
    end: int | None = None
    over_a_period: bool = False  # as opposed to an entry at one moment
    status: EventStatus = "done"
    route: Term = Term()
    dose: Amount = Amount()
    rate: Amount = Amount()
    per: Amount = Amount(1)  # what the rate is divided by, where its own unit does not say


def vasoactive_drug(ingredients: tuple[Ingredient, ...], codes: Codes) -> Drug | None:
    for term, strength in ingredients:
        if signal := _signal(term, codes):
            words = _words(*(text for each in ingredients for text in each.term.words))
            return Drug(signal, strength, words.isdisjoint(_ELSEWHERE))
    return None


def read_infusion(drug: Drug, given: Administration) -> tuple[int, int, int, int, float]:
    """A measurement's time, span, signal, flags and value. Raises `Unusable`."""
    if not drug.for_the_veins:
        raise Unusable("not_intravenous")
    if given.status == "withdrawn":
        raise Unusable("withdrawn")
    time, span = _when(given)
    value, flags = _rate(drug, given, span)
    # A rate charted at one moment stands for the hour that follows.
    return time, span or HOUR, SIGNALS[drug.signal].id, flags, value


def _words(*texts: str) -> set[str]:
    words = set(_WORD.findall(" ".join(texts).lower()))
    return words | {
        half for word in words if not word.startswith("nor-") for half in word.split("-")
    }


def _signal(term: Term, codes: Codes) -> str | None:
    if local := codes.match(term):
        return local.signal if local.signal in INFUSIONS else None
    for system, code in term.codes:
        if drug := _BY_CODE.get((system.rpartition("/")[2], code)):
            return drug
    return next((_BY_NAME[word] for word in sorted(_words(*term.words) & _BY_NAME.keys())), None)


def _when(given: Administration) -> tuple[int, int]:
    """The start, and the seconds that it ran: 0 for an entry at one moment."""
    if given.start is None:
        raise Unusable("no_time")
    if given.end is not None:
        return given.start, min(max(given.end - given.start, 0), STILL_RUNNING)
    if given.status == "stopped" and not given.over_a_period:
        raise Unusable("not_running")
    return given.start, STILL_RUNNING if given.over_a_period and given.status == "active" else 0


def _rate(drug: Drug, given: Administration, span: int) -> tuple[float, int]:
    """µg/kg/min, or µg/min flagged as per patient."""
    if _is_another_route(given.route):
        raise Unusable("not_intravenous")
    amount, per = given.rate, given.per
    if amount.value is None:
        if not span and not _DRUGS[drug.signal].get("always_infused"):
            raise Unusable("bolus")
        amount, per = given.dose if 0 < span < STILL_RUNNING else Amount(), Amount(span / 60, "min")
    if amount.value == 0:
        raise Unusable("not_running")
    if SIGNALS[drug.signal].unit == "running":
        return 1, 0
    if amount.value and (per.value is None or per.value > 0):
        for top, bottom in (
            (amount.unit, per.unit or per.printed),
            (amount.printed, per.printed or per.unit),
        ):
            unit, *divisors = re.split(r"[/.()]+", units.normalise(f"{top or ''}/{bottom or ''}"))
            divisors = [divisor for divisor in divisors if divisor]
            per_kg = "kg" in divisors
            micrograms = _micrograms(unit, drug.strength)
            minutes = units.factor("duration", "".join(d for d in divisors if d != "kg"))
            if micrograms and minutes:
                rate = amount.value * micrograms / minutes / (per.value or 1)
                if 0 < rate < 1e6:
                    return rate, 0 if per_kg else Flag.PER_PATIENT
    return 0, Flag.UNKNOWN_DOSE


def _is_another_route(route: Term) -> bool:
    """A bare local code says nothing either way."""
    words = _words(*route.words)
    understood = words or any(system == _SNOMED for system, _ in route.codes)
    return bool(understood) and not (words | {c.lower() for _, c in route.codes}) & _INTRAVENOUS


def _micrograms(unit: str, strength: tuple[Amount, Amount] | None) -> float | None:
    """The drug in one of a unit of mass or, given the concentration, of volume."""
    if (millilitres := units.factor("volume", unit)) is None:
        return units.factor("drug_mass", unit)
    mass = _in_base_unit("drug_mass", strength[0]) if strength else None
    volume = _in_base_unit("volume", strength[1]) if strength else None
    return millilitres * mass / volume if mass and volume else None


def _in_base_unit(family: str, amount: Amount) -> float | None:
    factor = units.factor(family, amount.unit or "") or units.factor(family, amount.printed or "")
    return None if amount.value is None else factor and factor * amount.value
