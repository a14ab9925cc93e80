"""Codes, units and text results, through the way in that every source shares."""

from collections import Counter

import numpy as np
import pytest

from sepsi.clinical.intake.codes import STANDARD_CODES, Codes
from sepsi.clinical.intake.rows import Rows, read_rows
from sepsi.clinical.intake.systems import LOINC, MDC, SNOMED
from sepsi.clinical.intake.units import normalise
from sepsi.clinical.record.facts import Term
from sepsi.clinical.signals import SIGNALS
from sepsi.clinical.site_rules import LocalCode, SiteRules
from sepsi.clinical.tables import load_table
from tests.support.charts import NAMES, START


def taken(code, result, unit="", **site):
    """The values by signal, or the reason for which there is none."""
    is_text, one, rejected = isinstance(result, str), np.ones(1, np.int64), Counter()
    value, text = np.array([np.nan if is_text else result]), [result if is_text else ""]
    rows = Rows([code], [unit], value, one * START, one, one, text)
    found = read_rows(rows, Codes(SiteRules(**site)), rejected)
    values = zip(map(NAMES.get, found.signal.tolist()), found.value.round(2), strict=True)
    return dict(values) or next(iter(rejected))


def is_luhn(code):
    digits = [int(digit) for digit in reversed(code.replace("-", ""))]
    return (sum(digits[::2]) + sum(sum(divmod(2 * d, 10)) for d in digits[1::2])) % 10 == 0


def is_verhoeff(code):
    """The digits stand for the symmetries of a pentagon, whose product must be the identity."""
    product = 0
    for place, digit in enumerate(map(int, reversed(code))):
        for _ in range(place):
            digit = int("1576283094"[digit])
        turn = (product + digit if product < 5 else product - digit) % 5
        product = turn + 5 * ((product < 5) != (digit < 5))
    return product == 0


def test_every_shipped_code_has_one_meaning_and_a_right_check_digit():
    kinds = ("loinc", "snomed", "mdc", "implied_by", "findings")
    listed = [code for each in SIGNALS.values() for kind in kinds for code in getattr(each, kind)]
    assert len(listed) == len(set(listed))
    assert len({signal.id for signal in SIGNALS.values()}) == len(SIGNALS)
    origins = load_table("sepsi.clinical", "origins")["origins"].values()
    for system, key, is_right in ((LOINC, "loinc", is_luhn), (SNOMED, "snomed", is_verhoeff)):
        codes = [code for own, code in STANDARD_CODES if own == system]
        codes += [code for origin in origins for code in origin.get(key, ())]
        assert [code for code in codes if not is_right(code)] == []


def test_no_shipped_code_rules_itself_out():
    codes = Codes(SiteRules())
    assert {pair: codes.match(Term((pair,))) for pair in STANDARD_CODES} == STANDARD_CODES


@pytest.mark.parametrize(
    ("system", "code", "result", "unit", "expected"),
    [
        (SNOMED, "78564009", 128, "/min", {"heart_rate": 128}),
        ("urn:oid:2.16.840.1.113883.6.96", "86290005", 28, "/min", {"respiratory_rate": 28}),
        (f"{SNOMED}/83821000000107", "1022651000000100", 64, "10*9/L", {"platelets": 64}),
        ("SCT", "75367002", "88/50", "", {"systolic_bp": 88, "diastolic_bp": 50}),
        ("LN", "35088-4", 9, "", {"gcs": 9}),
        ("https://loinc.org/", "19941-4", 4, "L/min", {"oxygen_flow": 4}),
        (MDC, "150039", 56, "MDC_DIM_MMHG", {"mean_bp": 56}),
        ("", "150039", 56, "mmHg", "unmapped_code"),  # with no check digit, it may be anyone's
        ("urn:local", "78564009", 128, "/min", "unmapped_code"),
        (SNOMED, "722742002", "", "", {"on_oxygen": 0}),
        (SNOMED, "722742002", "true", "", {"on_oxygen": 0}),
        (SNOMED, "722742002", "false", "", {"on_oxygen": 1}),
        (SNOMED, "57485005", "false", "", {"on_oxygen": 0}),
        (SNOMED, "371825009", "", "", {"on_oxygen": 1}),
        (SNOMED, "371825009", 28, "%", {"fio2": 0.28}),
        (LOINC, "19994-3", 60, "%", {"fio2": 0.6, "ventilated": 1}),
        (LOINC, "19994-3", 5, "%", "implausible"),
        (LOINC, "76222-9", 450, "mL", {"ventilated": 1}),
        (LOINC, "76222-9", "", "", "no_value"),
    ],
)
def test_codes(system, code, result, unit, expected):
    assert taken(Term(((system, code),)), result, unit) == expected


def test_a_local_code_may_be_measured_on_a_ventilator():
    codes = {"": {"VRR": LocalCode("respiratory_rate", on_ventilator=True)}}
    assert taken("VRR", 22, codes=codes) == {"respiratory_rate": 22, "ventilated": 1}


@pytest.mark.parametrize(
    ("signal", "stated", "expected", "spellings"),
    [
        ("wbc", 17.5, 17.5, "thou/cu mm|Tsd./µl|Thousand/uL|x1000/uL|10**9/L|10E+9/L|*10^9/l"),
        ("wbc", 17.5, 17.5, "x 10^3/mm³|10³/mm³|th/cmm|10^3 cells/mcL|K/CUMM"),
        ("wbc", 17.5, 17.5, "x10(3)/mcL|10*3/microliter|1000/µL|/nl|Gpt/l|thousand per microliter"),
        ("wbc", 17.5, 17.5, "x10 9/L|10.E9/L|10*3.uL-1|1E9/L|千/μL"),
        ("urine_output", 240, 240, "mL/8h|mL/(12.h)"),
        ("pao2", 8, 60, "kilopascal"),
        ("wbc", 175, 17.5, "x10^2/μl|10²/µL"),
        ("platelets", 6.4, 64, "x10^4/µL|10⁴/µL|万/µL"),
        ("platelets", 0.64, 64, "lakhs/cumm"),
        ("platelets", 64_000, 64, "cells/cu.mm|/mm^3|{cells}/uL|#/uL|per microliter"),
        ("heart_rate", 99, 99, "beats per minute|Schläge/min|1/Minute|count/min|/mn|x/min|BPM"),
        ("respiratory_rate", 28, 28, "resp/min|Atemzüge pro Minute|rpm|breaths per min|br/min"),
        ("systolic_bp", 88, 88, "mm Hg|millimeter Mercury column|millimetres of mercury|mm(hg)"),
        ("temperature", 39, 39, "Grad Celsius|degree Celsius|℃|Â°C|\ufffdC|degrees C|Deg. C"),
        ("temperature", 102.2, 39, "℉|degree Fahrenheit|DegF|\ufffdF"),
        ("creatinine", 176.8, 2, "micromole per liter|mcmol/L|Âµmol/l|\ufffdmol/L|μmol/L"),
        ("creatinine", 2, 2, "milligram per deciliter|MG/DL|mg/100 mL"),
        ("lactate", 4.4, 4.4, "millimoles per litre|mM|mval/l"),
        ("hemoglobin", 12, 12, "gm/dL|g%|grams per deciliter"),
        ("weight", 80, 80, "kilogram|Kilogramm|kgs"),
        ("oxygen_flow", 4, 4, "Liter pro Minute|liters per minute|L|LPM"),
        ("spo2", 94, 94, "percent|Prozent|% saturation"),
    ],
)
def test_unit_spellings(signal, stated, expected, spellings):
    found = {unit: taken(signal, stated, unit) for unit in spellings.split("|")}
    assert found == dict.fromkeys(found, {signal: expected})  # noqa: RUF024


@pytest.mark.parametrize(
    ("signal", "unit", "expected", "texts"),
    [
        ("lactate", "mmol/L", 15, "=15|= 15|>15|>= 15|=>15|GT 15|ge15|greater than 15|>^15|≥15"),
        ("lactate", "", 15, "15 mmol/L (H)|15 mmol/L HH|15.0 mmol/L*|above 15 mmol/l|+15 mM"),
        ("lactate", "mmol/L", 0.5, "LT 0.5|<0,5|less than .5|0,500|0.5 (L)"),
        ("platelets", "/uL", 64, "64,000|64000"),
        ("base_excess", "mmol/L", -8, "-8|\N{MINUS SIGN}8"),
        ("gcs", "", 8, "8T|8 T|8/15|GCS 8|8 (E2 V2 M4)|E2V2M4|E3 VT M4|E3M4Vt|E3 V0 M4|E3V1TM4"),
        ("gcs", "", 3, "2T|3T|E1 VNT M1"),
        ("gcs_eye", "", 3, "E3|3 - To speech|(3) to voice|To Speech|3=To sound"),
        ("gcs_verbal", "", 1, "0|V1|1T|VT|ETT|No Response-ETT|1 - None"),
        ("gcs_motor", "", 4, "M4|Flex-withdraws|4. Withdraws from pain"),
        ("acvpu", "", 2, "Lethargic|LA25162-1|Responds to voice|drowsy"),
        ("oxygen_flow", "", 0, "Room air|RA"),
        ("fio2", "", 0.21, "Room air|21%"),
    ],
)
def test_text_results(signal, unit, expected, texts):
    found = {text: taken(signal, text, unit) for text in texts.split("|")}
    assert found == dict.fromkeys(found, {signal: expected})  # noqa: RUF024


def test_every_listed_spelling_can_be_met():
    families = load_table("sepsi.clinical", "units")
    listed = [unit for name, family in families.items() if name != "synonyms" for unit in family]
    assert [unit for unit in listed if normalise(unit) != unit] == []


def test_three_pressures_in_one_text():
    expected = {"systolic_bp": 88, "diastolic_bp": 50, "mean_bp": 61}
    assert taken("85354-9", "88/50 (61) mmHg") == expected


@pytest.mark.parametrize(
    ("signal", "unit", "text"),
    [
        ("platelets", "10*9/L", "64,000"),
        ("lactate", "mmol/L", "2 to 4"),
        ("lactate", "mmol/L", "see note 2"),
        ("gcs", "", "E2 M4"),
        ("gcs", "", "E2 E2 E2"),
        ("gcs", "", "E9 V1 M1"),
        ("gcs", "", "3-8"),
        ("gcs_eye", "", "3 or 4"),
    ],
)
def test_doubtful_text_gives_no_value(signal, unit, text):
    assert taken(signal, text, unit) in ("unreadable_value", "unknown_unit")
