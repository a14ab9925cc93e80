"""Administrations of vasoactive drugs to infusion rates."""

import re
from functools import lru_cache
from typing import NamedTuple

from sepsi.clinical.intake import drugs, units
from sepsi.clinical.intake.codes import Codes
from sepsi.clinical.record.facts import EventStatus, Term
from sepsi.clinical.record.measurements import HOUR, STILL_RUNNING, Flag
from sepsi.clinical.signals import SIGNALS

_LONGEST_BOLUS = 5 * 60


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
    method: Term = Term()
    dose: Amount = Amount()
    rate: Amount = Amount()
    per: Amount = Amount(1)  # what the rate is divided by, where its own unit does not say


def vasoactive_drug(ingredients: tuple[Ingredient, ...], codes: Codes) -> Drug | None:
    for term, strength in ingredients:
        if signal := drugs.vasoactive_signal(term, codes):
            elsewhere = any(drugs.is_for_elsewhere(each.term) for each in ingredients)
            return Drug(signal, strength, not elsewhere)
    return None


def read_infusion(drug: Drug, given: Administration) -> tuple[int, int, int, int, float]:
    """A measurement's time, span, signal, flags and value. Raises `Unusable`.

    A rate charted at one moment has no span, and a stop is such a rate of 0: see `running`.
    """
    if not drug.for_the_veins or drugs.is_another_route(given.route):
        raise Unusable("not_intravenous")
    if given.status == "withdrawn":
        raise Unusable("withdrawn")
    if given.start is None:
        raise Unusable("no_time")
    signal, span = SIGNALS[drug.signal].id, _span(given.start, given)
    stated = given.dose if given.rate.value is None else given.rate
    if stated.value == 0 or (given.status == "stopped" and not given.over_a_period):
        return given.start, 0, signal, 0, 0
    if given.rate.value is None and _is_bolus(drug, given, span):
        raise Unusable("bolus")
    value, flags = _rate(drug, given, span)
    # Without a rate, or once stopped at an unknown time, nothing says that it ran for long.
    if not span and (given.rate.value is None or given.status == "stopped"):
        span = HOUR
    return given.start, span, signal, flags, value


def _span(start: int, given: Administration) -> int:
    """The seconds that it ran: 0 for an entry at one moment."""
    if given.end is not None:
        return min(max(given.end - start, 0), STILL_RUNNING)
    return STILL_RUNNING if given.over_a_period and given.status == "active" else 0


def _is_bolus(drug: Drug, given: Administration, span: int) -> bool:
    if span > _LONGEST_BOLUS:
        return False
    return drug.signal not in drugs.ALWAYS_INFUSED or drugs.says_bolus(given.route + given.method)


def _rate(drug: Drug, given: Administration, span: int) -> tuple[float, int]:
    """µg/kg/min, or µg/min flagged as per patient."""
    amount, per = given.rate, given.per
    if amount.value is None:
        amount, per = given.dose if 0 < span < STILL_RUNNING else Amount(), Amount(span / 60, "min")
    if SIGNALS[drug.signal].unit == "running":
        return 1, 0
    if amount.value and (per.value is None or per.value > 0):
        for top, bottom in (
            (amount.unit, per.unit or per.printed),
            (amount.printed, per.printed or per.unit),
        ):
            unit, per_kg, minutes = _parts_of(f"{top or ''}/{bottom or ''}")
            micrograms = _micrograms(unit, drug.strength)
            if micrograms and minutes:
                rate = amount.value * micrograms / minutes / (per.value or 1)
                if 0 < rate < 1e6:
                    return rate, 0 if per_kg else Flag.PER_PATIENT
    return 0, Flag.UNKNOWN_DOSE


@lru_cache(maxsize=4096)
def _parts_of(rate_unit: str) -> tuple[str, bool, float | None]:
    """The unit of the amount, whether that is per kilogram, and in how many minutes."""
    unit, *divisors = re.split(r"[/.()]+", units.normalise(rate_unit))
    minutes = units.factor("duration", "".join(each for each in divisors if each != "kg"))
    return unit, "kg" in divisors, minutes


def _micrograms(unit: str, strength: tuple[Amount, Amount] | None) -> float | None:
    """The drug in one of a unit of mass or, given the concentration, of volume."""
    if (millilitres := units.factor("volume", unit)) is None:
        return units.factor("drug_mass", unit)
    mass = in_base_unit("drug_mass", strength[0]) if strength else None
    volume = in_base_unit("volume", strength[1]) if strength else None
    return millilitres * mass / volume if mass and volume else None


def in_base_unit(family: str, amount: Amount) -> float | None:
    factor = units.factor(family, amount.unit or "") or units.factor(family, amount.printed or "")
    return None if amount.value is None else factor and factor * amount.value
