"""Which products are systemic antimicrobials. The rules are in data/antimicrobials.toml."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

import msgspec

from sepsi.clinical.infection.wording import plain_texts, says
from sepsi.clinical.intake.drugs import standard_codes
from sepsi.clinical.record.facts import Term
from sepsi.clinical.tables import load_table


class _Drug(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    atc: tuple[str, ...] = ()
    rxnorm: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    surgical: bool = False
    route: Literal["enteral", "parenteral", "any"] = "any"


class Product(NamedTuple):
    drug: str
    parenteral: bool  # also when no route is stated, unless the drug or its form is for the gut
    surgical: bool  # the usual cover for an operation
    prophylactic: bool  # by its own wording


def _respelt(text: str) -> str:
    for pattern, replacement in _TABLE["spelling"]:
        text = re.sub(pattern, replacement, text)
    return text


_TABLE = load_table("sepsi.clinical", "antimicrobials")
_DRUGS = msgspec.convert(_TABLE["drugs"], dict[str, _Drug])
_BY_CODE = {
    (system, code): name
    for name, drug in _DRUGS.items()
    for system, codes in (("atc", drug.atc), ("rxnorm", drug.rxnorm))
    for code in codes
}
_BY_NAME = {_respelt(each): name for name, drug in _DRUGS.items() for each in (name, *drug.names)}
_NAMES = re.compile(rf"\b({'|'.join(map(re.escape, _BY_NAME))})")


@lru_cache(maxsize=20_000)
def systemic_antimicrobial(what: Term, route: Term, note: Term, listed: bool) -> Product | None:
    """`listed` says that the site file counts the product, whatever it is called."""
    name = _ingredient(what) or (what.texts[0].lower() if listed else "")
    atc = [code for system, code in standard_codes(what) if system == "atc"]
    if (
        not name
        or says(_TABLE["local"], what + route)
        or (atc and all(code.startswith(tuple(_TABLE["local_atc"])) for code in atc))
    ):
        return None
    drug = _DRUGS.get(name, _Drug())
    parenteral = says(_TABLE["parenteral"], route) or not (
        drug.route == "enteral" or says(_TABLE["enteral"], what + route)
    )
    if drug.route == "parenteral" and not parenteral:
        return None
    return Product(name, parenteral, drug.surgical, says(_TABLE["prophylaxis"], what + note))


def _ingredient(what: Term) -> str:
    codes = standard_codes(what)
    if coded := next(filter(None, map(_BY_CODE.get, codes)), None):
        return coded
    text = _respelt(" ; ".join(plain_texts(what)))
    if named := _NAMES.search(text):
        return _BY_NAME[named[1]]
    if stem := re.search(_TABLE["stems"], text):
        return stem[0]
    classes, others = tuple(_TABLE["atc_classes"]), _TABLE["not_atc"]
    atc = (code for system, code in codes if system == "atc" and code not in others)
    return next((code for code in atc if code.startswith(classes)), "")
