"""FHIR's codes and value types, as intake takes them."""

from functools import lru_cache
from operator import attrgetter

from msgspec.json import encode

from sepsi.clinical.intake.codes import Codes
from sepsi.clinical.intake.values import Value, from_nothing, from_number, from_words, refused
from sepsi.clinical.record.facts import Term
from sepsi.clinical.site_rules import LocalCode
from sepsi.sources.fhir.reading.decoding import decode_part
from sepsi.sources.fhir.reading.wire import Concept, Quantity, Valued

_other_values = attrgetter(
    *(
        name
        for name in Valued.__struct_fields__
        if name.startswith("value_") and name != "value_quantity"
    )
)
_NO_VALUES = _other_values(Valued())


def printable(text: str) -> str:
    """Safe to store and to show: PostgreSQL refuses a NUL."""
    return (
        text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)
    ).strip()


@lru_cache(maxsize=4096)
def term_of(concept: Concept | None) -> Term:
    if concept is None:
        return Term()
    codings = [each for each in concept.coding or () if each.code]
    codes = ((printable(each.system or ""), printable(each.code or "")) for each in codings)
    return Term(tuple(codes), tuple(map(printable, concept.words())))


@lru_cache(maxsize=4096)
def raw_term(raw: bytes) -> Term:
    """Of a concept that was kept as text."""
    return term_of(decode_part(raw, Concept))


def has_value(part: Valued) -> bool:
    quantity = part.value_quantity
    return (quantity is not None and quantity.value is not None) or bool(
        _other_values(part) != _NO_VALUES
    )


def unusual_values(part: Valued, meaning: LocalCode | None, codes: Codes) -> list[Value]:
    """Of anything but a plain Quantity."""
    if meaning is None:
        return [(codes.reading(meaning), 0, 0)]
    if not has_value(part):
        absent = part.data_absent_reason
        return refused(meaning, "no_value", codes) if absent else from_nothing(meaning, codes)
    if (quantity := part.value_quantity) is not None and quantity.value is not None:
        comparator, spellings = (quantity.comparator or "").strip(), (quantity.code, quantity.unit)
        return from_number(meaning, quantity.value, comparator, spellings, codes)
    if part.value_integer is not None:
        return from_number(meaning, part.value_integer, "", (), codes)
    answers = [part.value_string] if part.value_string else []
    if part.value_boolean is not None:
        answers.append(str(part.value_boolean))
    if concept := part.value_codeable_concept:
        answers += term_of(concept).texts
    if not answers:
        return _one_sided(part, meaning, codes) or refused(meaning, "unsupported_value_type", codes)
    text = part.value_string or (concept and (concept.words() or [""])[-1]) or ""
    return from_words(meaning, answers, text, codes, (quantity and quantity.unit) or "")


def _one_sided(part: Valued, meaning: LocalCode, codes: Codes) -> list[Value]:
    """A Range with one end is how some laboratories send a result beyond what they can measure."""
    ends = [end for name, end in (part.value_range or {}).items() if name in ("low", "high")]
    only = decode_part(encode(ends[0]), Quantity) if len(ends) == 1 else None
    if only is None or only.value is None or not (only.code or only.unit):
        return []
    return from_number(meaning, only.value, ">=", (only.code, only.unit), codes)
