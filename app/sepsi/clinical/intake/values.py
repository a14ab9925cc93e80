"""Results that are not a plain number: text, coded answers and bounds."""

import re
from collections.abc import Sequence

from sepsi.clinical.intake.codes import Codes, Reading
from sepsi.clinical.intake.units import Conversion
from sepsi.clinical.record.measurements import Flag
from sepsi.clinical.signals import SIGNALS
from sepsi.clinical.site_rules import BLOOD_PRESSURE, LocalCode

Value = tuple[Reading, float, int]  # with its flags

_READ = {*SIGNALS, BLOOD_PRESSURE}
_EXACT = ("", "=", "eq", "~")
_BOUND = r"[<>]=?|=[<>]|[≤≥]|[gl][te](?![a-z])|(?:greater|more|less) than|above|below|over|under"
_LONGEST_TEXT = 80
_NUMBER = re.compile(
    rf"(?:(?P<bound>{_BOUND})|=|~|eq)?[ ^]*"
    # "1,234" could be either a decimal or a thousand, so it is refused.
    r"(?P<number>[+-]?(?:(?P<thousands>[1-9]\d{0,2}(?:,\d{3})+)"
    r"|\d+(?:\.\d+|,\d{1,2})?|0,\d+|\.\d+))"
    r" *(?P<unit>[^\d\s,.<>=+-].*|(?<= )10\D.*)?",
    re.ASCII | re.IGNORECASE,
)
# A laboratory's mark of an abnormal result. A lone "L" may be litres.
_MARK = re.compile(
    r" *(\((h|hh|l|ll|high|low|critical)\)|[*!]+| (h|hh|ll|high|low|critical))$", re.I
)
_GCS_TOTAL = re.compile(r"(?:gcs|emv)?[ :=]*(\d\d?) *(?:[ti]|nt|ett|/ *15)?(?: *\([^()]*\))?")
_GCS_PARTS = re.compile(
    r"(?=.*e)(?=.*v)(?=.*m)[ :]*"
    r"(?:(?:e[ :=]*[1-4]|m[ :=]*[1-6]|v[ :=]*(?:[0-5] ?t?|n?t|ett|tube))[ ,;/+-]*){3}"
)
_GCS_PART = re.compile(r"[evm]?\(?(\d)\)?(?:t| *[-=:.)]? *\(?[a-z][a-z ,/()-]{2,})?")
_PRESSURE_NAMES = ("systolic_bp", "diastolic_bp", "mean_bp")
_PRESSURES = re.compile(
    r"(\d{2,3}) */ *(\d{1,3}) *(?:\( *(\d{2,3}) *\))? *([a-z\[\] ]*)", re.ASCII | re.IGNORECASE
)


def from_number(
    meaning: LocalCode | None,
    number: float,
    comparator: str,
    spellings: Sequence[str | None],
    codes: Codes,
) -> list[Value]:
    reading, exact = codes.reading(meaning, *spellings), comparator.lower() in _EXACT
    if not (exact or reading.refusal or re.fullmatch(_BOUND, comparator.lower())):
        return refused(meaning, "unreadable_value", codes)
    return [(reading, number, 0 if exact else Flag.BOUND)]


def from_words(
    meaning: LocalCode | None, answers: Sequence[str], text: str, codes: Codes, unit: str = ""
) -> list[Value]:
    """The first of the answers that the signal knows, or else the numbers in the text."""
    if meaning is None or meaning.signal not in _READ:
        return [(codes.reading(meaning), 0, 0)]
    found = (
        _answer(meaning, [answer.strip().lower() for answer in answers])
        or _from_gcs(meaning.signal, [text, *answers])
        or _from_text(meaning, text, unit, codes)
    )
    return found or refused(meaning, "unreadable_value", codes)


def from_nothing(meaning: LocalCode | None, codes: Codes) -> list[Value]:
    """A finding such as "breathing room air" needs no value."""
    if meaning and meaning.signal in SIGNALS and SIGNALS[meaning.signal].findings:
        return _answer(meaning, []) or refused(meaning, "no_value", codes)
    return refused(meaning, "no_value", codes)


def _answer(meaning: LocalCode, texts: list[str]) -> list[Value]:
    signal = SIGNALS.get(meaning.signal)
    if signal is None:
        return []
    answers = signal.answers | {text.lower(): value for text, value in meaning.answers.items()}
    value = next((answers[text] for text in texts if text in answers), meaning.value)
    return [] if value is None else [(Reading.unconverted(signal), value, 0)]


def _from_gcs(name: str, texts: Sequence[str]) -> list[Value]:
    """Such as "8T", "E2 VT M4" or "4 - spontaneous". What cannot be tested counts as 1."""
    if not name.startswith("gcs"):
        return []
    for text in (each.strip().lower() for each in texts if len(each) <= _LONGEST_TEXT):
        if name != "gcs" and (match := _GCS_PART.fullmatch(text)):
            points = max(int(match[1]), name == "gcs_verbal")
        elif name == "gcs" and (match := _GCS_TOTAL.fullmatch(text)):
            points = 3 if text == "2t" else int(match[1])
        elif name == "gcs" and _GCS_PARTS.fullmatch(text.removeprefix("gcs")):
            numbers = re.findall(r"\d", text)
            points = sum(max(int(each), 1) for each in numbers) + 3 - len(numbers)
        else:
            continue
        return [(Reading.unconverted(SIGNALS[name]), points, 0)]
    return []


def _from_text(meaning: LocalCode, text: str, unit: str, codes: Codes) -> list[Value]:
    if len(text := text.strip()) > _LONGEST_TEXT:
        return []
    text = _MARK.sub("", " ".join(text.split()).replace("\N{MINUS SIGN}", "-"))
    if meaning.signal in (BLOOD_PRESSURE, "systolic_bp") and (match := _PRESSURES.fullmatch(text)):
        return [
            (codes.reading(LocalCode(name), match[4] or unit), float(number), 0)
            for name, number in zip(_PRESSURE_NAMES, match.groups(), strict=False)
            if number
        ]
    if match := _NUMBER.fullmatch(text):
        number = float(match["number"].replace(",", "" if match["thousands"] else "."))
        reading = codes.reading(meaning, match["unit"] or unit)
        if match["thousands"] and not _is_per_microlitre(reading):
            return []
        return [(reading, number, Flag.BOUND if match["bound"] else 0)]
    return []


def _is_per_microlitre(reading: Reading) -> bool:
    """Such a count has no decimals, so a comma in it marks thousands."""
    is_count = reading.signal is not None and "cells" in reading.signal.units
    return is_count and reading.conversions == (Conversion(0.001),)


def refused(meaning: LocalCode | None, reason: str, codes: Codes) -> list[Value]:
    """A fault in the code comes before any in the value."""
    if meaning is None or meaning.signal not in _READ:
        return [(codes.reading(meaning), 0, 0)]
    return [(Reading(SIGNALS.get(meaning.signal), refusal=reason), 0, 0)]
