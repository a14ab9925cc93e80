"""Which vasoactive drug a product holds, and whether it went into a vein."""

import re
from functools import lru_cache
from typing import Any

from sepsi.clinical.intake.codes import Codes
from sepsi.clinical.intake.text import plain_text
from sepsi.clinical.record.facts import Term
from sepsi.clinical.signals import INFUSIONS
from sepsi.clinical.tables import load_table

_TABLE = load_table("sepsi.clinical", "drugs")
_DRUGS: dict[str, dict[str, Any]] = _TABLE["drugs"]
_ELSEWHERE = _TABLE["elsewhere"]
_ROUTES = {name: re.compile(pattern) for name, pattern in _TABLE["route"].items()}
_SYSTEMS = {  # by address, OID or HL7 v2 name
    "rxnorm": re.compile(r"rxnorm|2\.16\.840\.1\.113883\.6\.88$", re.IGNORECASE),
    "atc": re.compile(r"\batc\b|^wc$|2\.16\.840\.1\.113883\.6\.73$", re.IGNORECASE),
    "snomed": re.compile(r"snomed|^sct$|2\.16\.840\.1\.113883\.6\.96$", re.IGNORECASE),
}
_BY_CODE = {
    (system, code): name
    for name, drug in _DRUGS.items()
    for system in _SYSTEMS
    for code in drug[system]
}
ALWAYS_INFUSED = frozenset(name for name, drug in _DRUGS.items() if drug.get("always_infused"))


def vasoactive_signal(term: Term, codes: Codes) -> str | None:
    if local := codes.match(term):
        return local.signal if local.signal in INFUSIONS else None
    if coded := next(filter(None, map(_BY_CODE.get, standard_codes(term))), None):
        return coded
    text = plain_text(" ; ".join(term.words))
    return next((name for name, drug in _DRUGS.items() if re.search(drug["name"], text)), None)


def is_for_elsewhere(term: Term) -> bool:
    return any(re.search(_ELSEWHERE["name"], plain_text(text)) for text in term.words) or any(
        code.startswith(tuple(_ELSEWHERE["atc"]))
        if system == "atc"
        else system == "rxnorm" and code in _ELSEWHERE["rxnorm"]
        for system, code in standard_codes(term)
    )


@lru_cache(maxsize=4096)
def is_another_route(route: Term) -> bool:
    return _says("other", route) and not _says("intravenous", route)


def says_bolus(term: Term) -> bool:
    return _says("bolus", term)


def standard_codes(term: Term) -> list[tuple[str, str]]:
    """Its codes in `rxnorm`, `atc` and `snomed`, however the system was named."""
    return [
        (name, code.upper())
        for system, code in term.codes
        for name, pattern in _SYSTEMS.items()
        if pattern.search(system)
    ]


@lru_cache(maxsize=10_000)
def _says(pattern: str, term: Term) -> bool:
    return any(_ROUTES[pattern].search(plain_text(text)) for text in term.texts)
