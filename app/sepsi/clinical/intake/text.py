"""Words and codes as the data files expect them."""

import re
from unicodedata import normalize

_NOT_CODE = re.compile(r"[^A-Z0-9]")


def plain_text(text: str) -> str:
    """In lower case and without accents."""
    return normalize("NFKD", text).encode("ascii", "ignore").decode().lower().strip()


def plain_code(code: str) -> str:
    """In capitals and without punctuation, so that a41.9 is A419."""
    return _NOT_CODE.sub("", code.upper())
