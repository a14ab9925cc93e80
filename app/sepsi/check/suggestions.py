"""Guesses the signal behind a local code. Wording, unit and values must all agree."""

import re
import unicodedata
from collections import Counter
from statistics import median
from typing import NamedTuple

import msgspec
import numpy as np

from sepsi.check.survey import Code, Surveyed, Unmapped
from sepsi.clinical.intake.codes import Codes
from sepsi.clinical.intake.values import Value, from_number, from_words
from sepsi.clinical.signals import SIGNALS
from sepsi.clinical.site_rules import LocalCode, SiteRules
from sepsi.clinical.tables import load_table

_LEAST_FIT = 0.9  # of a code's values, which must be readable and plausible
_MUCH_RARER = 20  # a code this much rarer than one worded alike is probably for another fluid
_UNITS_IN_WORDING = ("kg", "lb", "lbs")


class _Wording(msgspec.Struct, forbid_unknown_fields=True):
    names: list[str]
    needs: str = ""  # one of these words must be there too
    beside: str = msgspec.field(default="", name="with")
    usual: tuple[float, float] | None = None
    units: list[str] | None = None
    map: LocalCode | None = None


class _Table(msgspec.Struct, forbid_unknown_fields=True):
    harmless: str
    look_alikes: set[str]
    signals: dict[str, _Wording]


_TABLE = msgspec.convert(load_table("sepsi.check", "names"), _Table)


class Suggestion(NamedTuple):
    entry: LocalCode
    fit: float  # the share of values that would be taken


def suggest(survey: Surveyed) -> dict[Code, Suggestion]:
    commonest = Counter[tuple[str, str]]()
    for (system, _), seen in survey.unmapped.items():
        wording = system, seen.display.lower()
        commonest[wording] = max(commonest[wording], seen.count)
    found = {}
    for (system, code), seen in survey.unmapped.items():
        if seen.count * _MUCH_RARER < commonest[system, seen.display.lower()]:
            continue
        if code and not ("loinc" in system.lower() and code in _TABLE.look_alikes):
            candidates = [_judged(entry, seen, usual) for entry, usual in _candidates(seen)]
            fitting = list(filter(None, candidates))
            if len({each.entry.signal for each in fitting}) == 1:
                found[system, code] = fitting[0]
    return found


def _words(text: str) -> list[str]:
    bare = unicodedata.normalize("NFKD", text[:200].lower())
    return re.findall(r"[^\W_]+", "".join(c for c in bare if not unicodedata.combining(c)))


def _candidates(seen: Unmapped) -> list[tuple[LocalCode, tuple[float, float] | None]]:
    words = _words(seen.display)
    found = []
    for name, wording in _TABLE.signals.items():
        if _is_named(words, wording):
            units = wording.units
            if units is None:
                units = [SIGNALS[name].unit] if name in SIGNALS else []
            units = ["", *(word for word in words if word in _UNITS_IN_WORDING), *units]
            entries = [wording.map] if wording.map else [LocalCode(name, unit) for unit in units]
            found += [(entry, wording.usual) for entry in entries]
    return found


def _is_named(words: list[str], wording: _Wording) -> bool:
    text, needs = f" {' '.join(words)} ", wording.needs.split()
    names = [name for name in wording.names if f" {name} " in text]
    if not names or (needs and set(needs).isdisjoint(words)):
        return False
    allowed = {*_TABLE.harmless.split(), *wording.beside.split(), *needs, *" ".join(names).split()}
    # A number may be a printed range, but "24" makes a day's total of an hour's.
    return all(word in allowed or (word.isdecimal() and word != "24") for word in words)


def _judged(
    entry: LocalCode, seen: Unmapped, usual: tuple[float, float] | None
) -> Suggestion | None:
    """Reads the code's values as the service would, were the entry in the site file."""
    codes = Codes(SiteRules())
    parts = [
        *(from_number(entry, number, "", spellings, codes) for number, *spellings in seen.numbers),
        *(from_words(entry, [text], text, codes) for text in seen.texts),
    ]
    taken = _plausible([values[0] for values in parts])
    if not taken or len(taken) < _LEAST_FIT * len(parts):
        return None
    if usual and not usual[0] <= median(taken) <= usual[1]:
        return None
    return Suggestion(entry, len(taken) / len(parts))


def _plausible(values: list[Value]) -> list[float]:
    alike: dict[object, list[Value]] = {}
    for value in values:
        reading = value[0]
        alike.setdefault((reading.signal and reading.signal.id, *reading[1:]), []).append(value)
    converted = (
        group[0][0].convert(np.array([number for _, number, _ in group], float))
        for group in alike.values()
    )
    return [value for column in converted for value in column[~np.isnan(column)].tolist()]
