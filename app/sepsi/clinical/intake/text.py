"""Words as the patterns of the data files expect them."""

from unicodedata import normalize


def plain_text(text: str) -> str:
    """In lower case and without accents."""
    return normalize("NFKD", text).encode("ascii", "ignore").decode().lower().strip()
