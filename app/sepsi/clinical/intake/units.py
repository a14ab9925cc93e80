"""Conversion to each signal's own unit, by the spellings in data/units.toml."""

import re
import unicodedata
from functools import lru_cache
from typing import Any, NamedTuple

from sepsi.clinical.signals import Signal
from sepsi.clinical.tables import load_table

_ANNOTATION_OR_SPACE = re.compile(r"\{[^}]*\}|\s")
_LOOK_ALIKES = str.maketrans(
    "\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}\N{MULTIPLICATION SIGN}\N{MASCULINE ORDINAL INDICATOR}",
    "uux°",
)
_POWER = re.compile("(?<=10)[²³⁴⁶⁹]")
_FAMILIES = load_table("sepsi.clinical", "units")
_SYNONYMS = [(re.compile(pattern), usual) for pattern, usual in _FAMILIES["synonyms"].items()]


class Conversion(NamedTuple):
    """`(value - zero) * factor`."""

    factor: float
    zero: float = 0.0


@lru_cache(maxsize=4096)
def normalise(unit: str) -> str:
    unit = unicodedata.normalize("NFKC", _POWER.sub(r"^\g<0>", unit.translate(_LOOK_ALIKES)))
    unit = _ANNOTATION_OR_SPACE.sub("", unit).lower().translate(_LOOK_ALIKES)
    for pattern, usual in _SYNONYMS:
        unit = pattern.sub(usual, unit)
    return unit


def conversions(signal: Signal, unit: str) -> list[Conversion]:
    """The readings of a unit to try in turn; none when the signal is not measured in it."""
    for family, scale in signal.units.items():
        entry = _FAMILIES[family].get(normalise(unit))
        if entry is not None:
            readings = entry if isinstance(entry, list) else [entry]
            return [_scaled(reading, scale) for reading in readings]
    return []


def factor(family: str, unit: str) -> float | None:
    """The factor to a family's base unit, if the unit belongs to the family."""
    found: float | None = _FAMILIES[family].get(normalise(unit))
    return found


def _scaled(reading: Any, scale: float) -> Conversion:
    if isinstance(reading, dict):
        return Conversion(reading["factor"] * scale, reading["zero"])
    return Conversion(reading * scale)
