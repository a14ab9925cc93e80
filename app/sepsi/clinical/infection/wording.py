"""Matching the patterns of the data files against a record's words and codes."""

import re

from sepsi.clinical.intake.text import plain_text
from sepsi.clinical.record.facts import Term

_LONGEST = 500  # characters; a report's whole text must not slow a pattern down


def plain_texts(term: Term) -> list[str]:
    return [plain_text(text[:_LONGEST]) for text in term.texts]


def says(pattern: str, term: Term) -> bool:
    return any(re.search(pattern, text) for text in plain_texts(term))
