"""The generated reference pages, and the words into which they put the policy."""

import re

import pytest

from sepsi.alerts.policy.table import read_table
from tools.reference import FOLDER, PAGES, render
from tools.reference.english import English


@pytest.mark.parametrize("page", PAGES)
def test_the_page_is_current(page):
    current = (FOLDER / f"{page}.md").read_text("utf-8") == render(page)

    assert current, f"Run `make docs` or `python -m tools.reference`, and commit {page}.md."


def test_no_two_headings_of_the_triggers_share_an_anchor():
    headings = re.findall(r"^#+ (.*)", render("triggers").lower().replace("`", ""), re.MULTILINE)

    assert len(set(headings)) == len(headings)


@pytest.mark.parametrize(
    ("notation", "words"),
    [
        ("lactate >= high_lactate", "lactate at least 4 mmol/L."),
        ("spo2 < 90 or dopamine", "oxygen saturation under 90% or dopamine running."),
        ("age <= 0.25 and fever", "age at most 3 months and [fever](#fever)."),
        ("not crp > 100", "no C-reactive protein over 100 mg/L."),
        ("lowest(lactate, 4) < 2", "lowest lactate of the last 4 hours under 2 mmol/L."),
        (
            "(news2 > 4 or raised_lactate) and not known(wbc)",
            "all of:\n\n- NEWS2 over 4 or lactate over 2 mmol/L\n- no recent white cell count",
        ),
        (
            "at_least(2, fever, hypoxia)",
            "at least 2 of:\n\n- [fever](#fever)\n- [hypoxia](#hypoxia)",
        ),
    ],
)
def test_a_condition_in_words(notation, words):
    assert English(read_table({})).condition(notation) == words
