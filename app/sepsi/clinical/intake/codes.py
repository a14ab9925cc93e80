"""Which signal a code stands for, and how a value under that code and unit converts."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sepsi.clinical.arrays import Floats, Ints
from sepsi.clinical.intake import units
from sepsi.clinical.intake.origins import RULED_OUT_BY, origins_of
from sepsi.clinical.intake.systems import LOINC, MDC, SNOMED, standard_codes
from sepsi.clinical.record.facts import Term
from sepsi.clinical.record.measurements import DAY, DECIMALS, HOUR
from sepsi.clinical.signals import SIGNALS, Signal
from sepsi.clinical.site_rules import BLOOD_PRESSURE, IGNORE, LocalCode, SiteRules

__all__ = ["LOINC", "STANDARD_CODES", "Codes", "Reading"]

ANOTHER_QUANTITY = "another_quantity"
_PRESSURE_PANELS = {
    LOINC: ("85354-9", "55284-4", "35094-2"),
    SNOMED: (
        *("75367002", "163020007", "386534000", "386536003", "364090009", "386532001"),
        *("386533006", "723237002", "251076008", "163033001", "163034007", "163035008"),
    ),
}
_REFUSALS = {
    IGNORE: "ignored_code",
    ANOTHER_QUANTITY: ANOTHER_QUANTITY,
    BLOOD_PRESSURE: "unreadable_value",
}
# Urine by its unit's family: the signal, and the seconds for which a rate is stated.
_URINE_RATES = {
    "volume_per_hour": ("urine_output", HOUR),
    "volume_per_shift": ("urine_output", 8 * HOUR),
    "volume_per_half_day": ("urine_output", 12 * HOUR),
    "volume_per_kg_hour": ("urine_per_kg", HOUR),
    "volume_per_kg_day": ("urine_per_kg", DAY),
}
# A D-dimer's unit may say which of two scales it is on, and then outranks the code.
_D_DIMER_SCALES = {"feu": "d_dimer", "ddu": "d_dimer_ddu"}
_D_DIMER_SCALE = re.compile(r"[{(]?(feu|ddu)[})]?", re.IGNORECASE)


def _standard_codes() -> Iterator[tuple[tuple[str, str], LocalCode]]:
    for system, codes in _PRESSURE_PANELS.items():
        yield from (((system, code), LocalCode(BLOOD_PRESSURE)) for code in codes)
    for name, signal in SIGNALS.items():
        for system, codes in ((LOINC, signal.loinc), (SNOMED, signal.snomed), (MDC, signal.mdc)):
            for code in codes:
                yield (system, code), LocalCode(name, on_ventilator=code in signal.on_ventilator)
        yield from (((LOINC, code), LocalCode(name, value=1)) for code in signal.implied_by)
        for code, value in signal.findings.items():
            answers = {"true": value, "yes": value, "false": 1 - value, "no": 1 - value}
            yield (SNOMED, code), LocalCode(name, value=value, answers=answers)


STANDARD_CODES = dict(_standard_codes())


@lru_cache(maxsize=4096)
def _standard_meaning(term: Term) -> LocalCode | None:
    """The code must agree with the other codings and the wording beside it."""
    meanings = [STANDARD_CODES[pair] for pair in standard_codes(term) if pair in STANDARD_CODES]
    # The more particular code counts: a pressure before its panel, one on a ventilator first.
    meanings.sort(key=lambda each: (each.signal == BLOOD_PRESSURE, not each.on_ventilator))
    for meaning in meanings:
        signal = SIGNALS.get(meaning.signal, SIGNALS["systolic_bp"])
        if not origins_of(term, "code") & RULED_OUT_BY[signal.id]:
            return meaning
    return LocalCode(ANOTHER_QUANTITY) if meanings else None


class Reading(NamedTuple):
    """How to turn a number into a signal's value, or why it cannot be done."""

    signal: Signal | None = None
    conversions: tuple[units.Conversion, ...] = ()
    constant: float = 0.0
    rate_per: int = 0  # seconds, if the number is a rate and the signal a volume
    on_ventilator: bool = False
    refusal: str = ""

    def convert(self, numbers: Floats) -> Floats:
        """For each number, the first of the conversions that is plausible, or NaN."""
        return converted([self], np.zeros(len(numbers), np.intp), numbers)

    @classmethod
    def unconverted(cls, signal: Signal) -> "Reading":
        """For numbers that are in the signal's own unit."""
        return cls(signal, (units.Conversion(1),))


def converted(readings: Sequence[Reading], which: Ints, numbers: Floats, tried: int = 0) -> Floats:
    """`Reading.convert`, where `which` gives each number's reading."""
    terms = [
        (*each.conversions[tried], each.constant, *each.signal.plausible)
        if each.signal and len(each.conversions) > tried
        else (np.nan,) * 5
        for each in readings
    ]
    factor, zero, constant, low, high = np.array(terms).T
    with np.errstate(over="ignore", invalid="ignore"):
        values: Floats = (numbers - zero[which]) * factor[which] + constant[which]
        values.round(DECIMALS, out=values)
    unfit = np.flatnonzero(~((values >= low[which]) & (values <= high[which])))
    values[unfit] = np.nan
    if len(unfit) and any(len(each.conversions) > tried + 1 for each in readings):
        values[unfit] = converted(readings, which[unfit], numbers[unfit], tried + 1)
    return values


class Codes:
    def __init__(self, site: SiteRules) -> None:
        self._local = site.local_codes()
        self._local_units = {
            (name, units.normalise(spelling)): factor
            for name, spellings in site.units.items()
            for spelling, factor in spellings.items()
        }

    def match_bare(self, code: str) -> LocalCode | None:
        """A code that comes without its system: the site's, a standard one or a signal's name."""
        code = code.strip()
        local = [entry for (_, own), entry in self._local.items() if own == code]
        if local:
            return local[0] if all(entry == local[0] for entry in local) else None
        named = LocalCode(code.lower()) if code.lower() in (*SIGNALS, BLOOD_PRESSURE) else None
        return self.match(Term((("", code),))) or named

    def local(self, term: Term) -> LocalCode | None:
        pairs = (*term.codes, *standard_codes(term)) if self._local else ()
        return next((self._local[pair] for pair in pairs if pair in self._local), None)

    def match(self, term: Term) -> LocalCode | None:
        """The site's own codes come first, whichever coding carries them."""
        return self.local(term) or _standard_meaning(term)

    def reading(self, meaning: LocalCode | None, *spellings: str | None) -> Reading:
        """Convert by the unit, never by the code: the UCUM code first, then the printed unit."""
        if meaning is None:
            return Reading(refusal="unmapped_code")
        if meaning.signal in _REFUSALS:
            return Reading(refusal=_REFUSALS[meaning.signal])
        signal = SIGNALS[meaning.signal]
        stated = [unit for unit in spellings if unit and unit.strip()] or [meaning.unit]
        if signal.name in _D_DIMER_SCALES.values():
            if scale := _D_DIMER_SCALE.search(" ".join(stated)):
                signal = SIGNALS[_D_DIMER_SCALES[scale[1].lower()]]
            stated += [_D_DIMER_SCALE.sub("", unit) for unit in stated]
        for unit in stated:
            own = [signal] if meaning.value is None else []
            others = [SIGNALS[name] for name in signal.instead if units.normalise(unit)]
            for each in own + others:
                if found := self._in_unit(each, unit):
                    return found._replace(on_ventilator=True) if meaning.on_ventilator else found
        if meaning.value is not None:
            return Reading(signal, (units.Conversion(0),), constant=meaning.value)
        return Reading(signal, refusal="unknown_unit")

    def _in_unit(self, signal: Signal, unit: str) -> Reading | None:
        if (factor := self._local_units.get((signal.name, units.normalise(unit)))) is not None:
            return Reading(signal, (units.Conversion(factor),))
        return _in_standard_unit(signal.name, unit)


@lru_cache(maxsize=4096)
def _in_standard_unit(name: str, unit: str) -> Reading | None:
    if found := units.conversions(SIGNALS[name], unit):
        return Reading(SIGNALS[name], tuple(found))
    if name == "urine_output":
        for family, (rated, seconds) in _URINE_RATES.items():
            if factor := units.factor(family, unit):
                return Reading(SIGNALS[rated], (units.Conversion(factor),), rate_per=seconds)
    return None
