"""A hospital's own class of contact as a standard one. The rules are in data/classes.toml."""

import re
from functools import lru_cache

from sepsi.clinical.tables import load_table

_TABLE = load_table("sepsi.clinical", "classes")
_RULES = [(rule["class"], re.compile(rule["pattern"])) for rule in _TABLE["rule"]]
_ORIGIN = re.compile(_TABLE["origin"])
_VERSION_2 = re.compile(r"^$|hl7\.org|0004|2\.16\.840\.1\.113883\.(12\.4|18\.5)$")
STANDARD_CLASSES = frozenset(_TABLE["standard"])


@lru_cache(maxsize=4096)
def standard_class(code: str, system: str, display: str, types: tuple[str, ...]) -> str:
    """Empty when the code is a standard one already, and when nothing tells."""
    if code in STANDARD_CLASSES:
        return ""
    by_type = _worded(types)
    by_code: str = _TABLE["version_2"].get(code, "") if _VERSION_2.search(system) else ""
    # A hospital's own O may be observation, its P psychiatry and its R rehabilitation.
    by_words = _worded((display, code))
    by_class = by_words if by_words == "IMP" else by_code or by_words
    if by_class in ("IMP", "EMER"):
        return "IMP" if by_type == "IMP" else by_class
    if by_type in ("IMP", "EMER"):
        return by_type
    return by_code or by_type or by_class


def _worded(texts: tuple[str, ...]) -> str:
    folded = [_ORIGIN.sub("", text.lower()).strip() for text in texts]
    return next((name for name, pattern in _RULES if any(map(pattern.search, folded))), "")
