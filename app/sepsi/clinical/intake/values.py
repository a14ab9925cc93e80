"""Results that are not a plain number: text, coded answers and bounds."""

import re
from collections.abc import Sequence

from sepsi.clinical.intake.codes import Codes, Reading
from sepsi.clinical.record.measurements import Flag
from sepsi.clinical.signals import SIGNALS
from sepsi.clinical.site_rules import BLOOD_PRESSURE, LocalCode

Value = tuple[Reading, float, int]  # with its flags

_COMPARATORS = ("<", "<=", ">", ">=")
_LONGEST_TEXT = 80
# "1,234" could be either a decimal or a thousand, so a comma before three digits is refused.
_NUMBER = re.compile(
    r"([<>]=?|[≤≥])? *(-?\d+(?:\.\d+|,\d{1,2})?|-?\.\d+) *((?:[^\d\s,.<>=+-].*)|(?<= )10\D.*)?",
    re.ASCII,
)
_PRESSURES = re.compile(r"(\d{2,3}) */ *(\d{1,3}) *([a-z\[\] ]*)", re.ASCII | re.IGNORECASE)


def from_number(
    meaning: LocalCode,
    number: float,
    comparator: str,
    spellings: Sequence[str | None],
    codes: Codes,
) -> list[Value]:
    if comparator and comparator not in _COMPARATORS:
        return refused(meaning, "unreadable_value")
    return [(codes.reading(meaning, *spellings), number, Flag.BOUND if comparator else 0)]


def from_words(
    meaning: LocalCode, answers: Sequence[str], text: str, codes: Codes, unit: str = ""
) -> list[Value]:
    """The first of the answers that the signal knows, or else a number or pressures in the text."""
    return (
        _answer(meaning, [answer.strip().lower() for answer in answers])
        or _from_text(meaning, text, unit, codes)
        or refused(meaning, "unreadable_value")
    )


def _answer(meaning: LocalCode, texts: list[str]) -> list[Value]:
    signal = SIGNALS.get(meaning.signal)
    if signal is None:
        return []
    answers = signal.answers | {text.lower(): value for text, value in meaning.answers.items()}
    value = next((answers[text] for text in texts if text in answers), meaning.value)
    return [] if value is None else [(Reading.unconverted(signal), value, 0)]


def _from_text(meaning: LocalCode, text: str, unit: str, codes: Codes) -> list[Value]:
    text = text.strip()
    if len(text) > _LONGEST_TEXT:
        return []
    if meaning.signal in (BLOOD_PRESSURE, "systolic_bp") and (match := _PRESSURES.fullmatch(text)):
        return [
            (codes.reading(LocalCode(name), match[3] or unit), float(number), 0)
            for name, number in (("systolic_bp", match[1]), ("diastolic_bp", match[2]))
        ]
    if match := _NUMBER.fullmatch(text):
        number = float(match[2].replace(",", "."))
        return [(codes.reading(meaning, match[3] or unit), number, Flag.BOUND if match[1] else 0)]
    return []


def refused(meaning: LocalCode, reason: str) -> list[Value]:
    return [(Reading(SIGNALS.get(meaning.signal), refusal=reason), 0, 0)]
