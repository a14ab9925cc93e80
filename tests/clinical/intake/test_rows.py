"""Results as a table has them."""

from collections import Counter

import numpy as np

from sepsi.clinical.intake.codes import Codes
from sepsi.clinical.intake.rows import Rows, read_rows
from sepsi.clinical.record.facts import Term
from sepsi.clinical.site_rules import SiteRules
from tests.support.charts import NAMES


def test_rows_go_through_the_rules_of_every_source():
    table = [
        ("heart_rate", "/min", 88, ""),
        ("8310-5", "[degF]", 102.2, ""),
        ("LAC", "mmol/L", np.nan, ">15"),
        (Term((("http://loinc.org", "85354-9"),)), "mmHg", np.nan, "120/80"),
        ("heart_rate", "/min", 900, ""),
        ("heart_rate", "kg", 80, ""),
        ("heart_rate", "", np.nan, "regular"),
        ("heart_rate", "", np.nan, " "),
        ("sodium", "mmol/L", 140, ""),
    ]
    code, unit, value, text = zip(*table, strict=True)
    ones, rejected = np.ones(len(table), int), Counter()
    rows = Rows(code, unit, np.array(value), np.arange(len(table)), ones, ones, text)

    taken = read_rows(rows, Codes(SiteRules(codes={"urn:x": {"LAC": "lactate"}})), rejected)

    assert list(
        zip(map(NAMES.get, taken.signal), taken.time, taken.value, taken.flags, strict=True)
    ) == [
        ("heart_rate", 0, 88, 0),
        ("temperature", 1, 39, 0),
        ("lactate", 2, 15, 1),
        ("systolic_bp", 3, 120, 0),
        ("diastolic_bp", 3, 80, 0),
    ]
    reasons = ("implausible", "unknown_unit", "unreadable_value", "no_value", "unmapped_code")
    assert rejected == dict.fromkeys(reasons, 1)
