"""Observation values that are not a plain Quantity: text, codes, bounds and absences."""

import re
from operator import attrgetter

from sepsi.clinical.intake import units
from sepsi.clinical.record.measurements import Flag
from sepsi.clinical.signals import SIGNALS
from sepsi.clinical.site_rules import BLOOD_PRESSURE, IGNORE, LocalCode
from sepsi.sources.fhir.reading.codes import Codes, Reading
from sepsi.sources.fhir.reading.wire import Valued

Value = tuple[Reading, float, int]  # with its flags

_COMPARATORS = ("<", "<=", ">", ">=")
_LONGEST_TEXT = 80
_other_values = attrgetter(
    *(name for name in Valued.__struct_fields__ if name not in ("code", "value_quantity"))
)
_NO_VALUES = _other_values(Valued())
# "1,234" could be either a decimal or a thousand, so a comma before three digits is refused.
_NUMBER = re.compile(
    r"([<>]=?|[≤≥])? *(-?\d+(?:\.\d+|,\d{1,2})?|-?\.\d+) *((?:[^\d\s,.<>=+-].*)|(?<= )10\D.*)?",
    re.ASCII,
)
_PRESSURES = re.compile(r"(\d{2,3}) */ *(\d{1,3}) *([a-z\[\] ]*)", re.ASCII | re.IGNORECASE)


def has_value(part: Valued) -> bool:
    quantity = part.value_quantity
    return (quantity is not None and quantity.value is not None) or bool(
        _other_values(part) != _NO_VALUES
    )


def unusual_values(part: Valued, codes: Codes) -> list[Value]:
    meaning = codes.meaning[bytes(part.code)]
    if meaning is None or meaning.signal == IGNORE:
        return [(codes.reading(meaning), 0, 0)]
    if not has_value(part):
        return _refused(meaning, "no_value")
    if (quantity := part.value_quantity) is not None and quantity.value is not None:
        comparator = (quantity.comparator or "").strip()
        if comparator and comparator not in _COMPARATORS:
            return _refused(meaning, "unreadable_value")
        reading = codes.reading(meaning, quantity.code, quantity.unit)
        return [(reading, quantity.value, Flag.BOUND if comparator else 0)]
    if part.value_integer is not None:
        return [(codes.reading(meaning), part.value_integer, 0)]
    texts = [part.value_string] if part.value_string else []
    if part.value_boolean is not None:
        texts.append(str(part.value_boolean))
    if concept := part.value_codeable_concept:
        texts += concept.codes() + concept.words()
    if not texts:
        return _refused(meaning, "unsupported_value_type")
    return (
        _answer(meaning, [text.strip().lower() for text in texts])
        or _from_text(meaning, (part.value_string or (concept and concept.text) or ""), codes)
        or _refused(meaning, "unreadable_value")
    )


def _answer(meaning: LocalCode, texts: list[str]) -> list[Value]:
    signal = SIGNALS.get(meaning.signal)
    if signal is None:
        return []
    answers = signal.answers | {text.lower(): value for text, value in meaning.answers.items()}
    value = next((answers[text] for text in texts if text in answers), meaning.value)
    return [] if value is None else [(Reading(signal, (units.Conversion(1),)), value, 0)]


def _from_text(meaning: LocalCode, text: str, codes: Codes) -> list[Value]:
    text = text.strip()
    if len(text) > _LONGEST_TEXT:
        return []
    if meaning.signal in (BLOOD_PRESSURE, "systolic_bp") and (match := _PRESSURES.fullmatch(text)):
        return [
            (codes.reading(LocalCode(name), match[3]), float(number), 0)
            for name, number in (("systolic_bp", match[1]), ("diastolic_bp", match[2]))
        ]
    if match := _NUMBER.fullmatch(text):
        number = float(match[2].replace(",", "."))
        return [(codes.reading(meaning, match[3]), number, Flag.BOUND if match[1] else 0)]
    return []


def _refused(meaning: LocalCode, reason: str) -> list[Value]:
    return [(Reading(SIGNALS.get(meaning.signal), refusal=reason), 0, 0)]
