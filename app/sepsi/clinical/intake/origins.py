"""What a result was measured in or on, by data/origins.toml. A set of origins is a bit mask."""

import re
from functools import lru_cache
from typing import Literal, get_args

import msgspec
import numpy as np

from sepsi.clinical.intake.systems import LOINC, MDC, SNOMED, standard_codes
from sepsi.clinical.intake.text import plain_text
from sepsi.clinical.record.facts import Term
from sepsi.clinical.signals import SIGNALS
from sepsi.clinical.tables import load_table

Place = Literal["code", "panel", "specimen", "site", "method"]

_LONGEST_WORDING = 200
_SEVERAL_THINGS = re.compile(r"\b(and|with|und|et|en)\b|[&+/]")  # a panel that is not all one kind


class _Origin(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    rules_out: tuple[str, ...] = ()
    loinc: frozenset[str] = frozenset()
    snomed: frozenset[str] = frozenset()
    mdc: frozenset[str] = frozenset()
    hl7: frozenset[str] = frozenset()
    words: str = "(?!)"
    unless: str = "(?!)"
    worded_in: tuple[Place, ...] = get_args(Place)

    def is_coded(self, term: Term, place: Place) -> bool:
        known = {LOINC: self.loinc, SNOMED: self.snomed, MDC: self.mdc}
        return any(code in known[system] for system, code in standard_codes(term)) or (
            place == "specimen" and any(code.upper() in self.hl7 for _, code in term.codes)
        )

    def is_worded(self, text: str, place: Place) -> bool:
        found = place in self.worded_in and re.search(self.words, text)
        return bool(found) and not re.search(self.unless, text)


_TABLE = load_table("sepsi.clinical", "origins")
_ORIGINS = msgspec.convert(_TABLE["origins"], dict[str, _Origin])
_BITS = {name: 1 << number for number, name in enumerate(_ORIGINS)}
_GROUPS = _TABLE["groups"] | {"blood_tests": SIGNALS.keys() - set(_TABLE["groups"]["bedside"])}

ARTERIAL, LABORATORY_SAMPLE = _BITS["arterial"], _BITS["laboratory_sample"]
RULED_OUT_BY = np.zeros(256, np.int32)  # by a signal's id
for _name, _origin in _ORIGINS.items():
    for _each in _origin.rules_out:
        RULED_OUT_BY[[SIGNALS[name].id for name in _GROUPS.get(_each, [_each])]] |= _BITS[_name]


@lru_cache(maxsize=4096)
def origins_of(term: Term, place: Place) -> int:
    """The origins that a code, specimen, body site or method names."""
    texts = [plain_text(text[:_LONGEST_WORDING]) for text in term.words]
    if place == "panel":
        texts = [text for text in texts if not _SEVERAL_THINGS.search(text)]
    return sum(
        _BITS[name]
        for name, origin in _ORIGINS.items()
        if origin.is_coded(term, place) or any(origin.is_worded(text, place) for text in texts)
    )
