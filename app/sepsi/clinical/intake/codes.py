"""Which signal a code stands for, and how a value under that code and unit converts."""

import re
from typing import NamedTuple

import numpy as np

from sepsi.clinical.arrays import Floats
from sepsi.clinical.intake import units
from sepsi.clinical.record.facts import Term
from sepsi.clinical.record.measurements import DECIMALS
from sepsi.clinical.signals import SIGNALS, Signal
from sepsi.clinical.site_rules import BLOOD_PRESSURE, IGNORE, LocalCode, SiteRules

LOINC = "http://loinc.org"
_LOINC_SPELLINGS = {"https://loinc.org", "http://loinc.org/", "urn:oid:2.16.840.1.113883.6.1", ""}
PRESSURE_PANELS = ("85354-9", "55284-4", "35094-2")
# A D-dimer's unit may say which of two scales it is on, and then outranks the code.
_D_DIMER_SCALES = {"feu": "d_dimer", "ddu": "d_dimer_ddu"}
_D_DIMER_SCALE = re.compile(r"[{(]?(feu|ddu)[})]?", re.IGNORECASE)

STANDARD_CODES = {
    **{(LOINC, code): LocalCode(BLOOD_PRESSURE) for code in PRESSURE_PANELS},
    **{(LOINC, code): LocalCode(name) for name, signal in SIGNALS.items() for code in signal.loinc},
    **{
        (LOINC, code): LocalCode(name, value=1)
        for name, signal in SIGNALS.items()
        for code in signal.implied_by
    },
}


class Reading(NamedTuple):
    """How to turn a number into a signal's value, or why it cannot be done."""

    signal: Signal | None = None
    conversions: tuple[units.Conversion, ...] = ()
    constant: float = 0.0
    per_hour: bool = False
    refusal: str = ""

    def convert(self, numbers: Floats) -> Floats:
        """For each number, the first of the conversions that is plausible, or NaN."""
        if self.signal is None or not self.conversions:
            return np.full(len(numbers), np.nan)
        low, high = self.signal.plausible
        factor, zero = self.conversions[0]
        with np.errstate(over="ignore", invalid="ignore"):
            values = np.round((numbers - zero) * factor + self.constant, DECIMALS)
        unfit = np.flatnonzero(~((values >= low) & (values <= high)))
        if len(unfit):
            values[unfit] = self._replace(conversions=self.conversions[1:]).convert(numbers[unfit])
        return values

    @classmethod
    def unconverted(cls, signal: Signal) -> "Reading":
        """For numbers that are in the signal's own unit."""
        return cls(signal, (units.Conversion(1),))


class Codes:
    def __init__(self, site: SiteRules) -> None:
        self._local = site.local_codes()
        self._local_units = {
            (name, units.normalise(spelling)): factor
            for name, spellings in site.units.items()
            for spelling, factor in spellings.items()
        }

    def match_bare(self, code: str) -> LocalCode | None:
        """A code that comes without its system: the site's own, LOINC's, or a signal's name."""
        code = code.strip()
        local = [entry for (_, own), entry in self._local.items() if own == code]
        if local:
            return local[0] if all(entry == local[0] for entry in local) else None
        named = LocalCode(code.lower()) if code.lower() in (*SIGNALS, BLOOD_PRESSURE) else None
        return STANDARD_CODES.get((LOINC, code), named)

    def match(self, term: Term) -> LocalCode | None:
        """The site's own codes come first, whichever coding carries them."""
        pairs = list(term.codes)
        pairs += [(LOINC, code) for system, code in pairs if system in _LOINC_SPELLINGS]
        for table in (self._local, STANDARD_CODES):
            for pair in pairs:
                if pair in table:
                    return table[pair]
        return None

    def reading(self, meaning: LocalCode | None, *spellings: str | None) -> Reading:
        """Convert by the unit, never by the code: the UCUM code first, then the printed unit."""
        if meaning is None:
            return Reading(refusal="unmapped_code")
        if meaning.signal == IGNORE:
            return Reading(refusal="ignored_code")
        if meaning.signal == BLOOD_PRESSURE:
            return Reading(refusal="unreadable_value")
        signal = SIGNALS[meaning.signal]
        if meaning.value is not None:
            return Reading(signal, (units.Conversion(0),), constant=meaning.value)
        stated = [unit for unit in spellings if unit and unit.strip()] or [meaning.unit]
        if signal.name in _D_DIMER_SCALES.values():
            if scale := _D_DIMER_SCALE.search(" ".join(stated)):
                signal = SIGNALS[_D_DIMER_SCALES[scale[1].lower()]]
            stated += [_D_DIMER_SCALE.sub("", unit) for unit in stated]
        for unit in stated:
            if (factor := self._local_units.get((signal.name, units.normalise(unit)))) is not None:
                return Reading(signal, (units.Conversion(factor),))
            if found := units.conversions(signal, unit):
                return Reading(signal, tuple(found))
            if signal.name == "urine_output":
                if factor := units.factor("volume_per_hour", unit):
                    return Reading(signal, (units.Conversion(factor),), per_hour=True)
                if found := units.conversions(SIGNALS["urine_24h"], unit):
                    return Reading(SIGNALS["urine_24h"], tuple(found))
        return Reading(signal, refusal="unknown_unit")
