"""The standard code systems, under the names that sources give them."""

from functools import lru_cache

from sepsi.clinical.record.facts import Term

LOINC = "http://loinc.org"
SNOMED = "http://snomed.info/sct"
MDC = "urn:iso:std:iso:11073:10101"  # of bedside monitors

_SYSTEMS = {
    **dict.fromkeys(("loinc.org", "2.16.840.1.113883.6.1", "loinc", "ln"), (LOINC,)),
    **dict.fromkeys(("snomed.info", "2.16.840.1.113883.6.96", "snomed", "sct"), (SNOMED,)),
    **dict.fromkeys((MDC, "2.16.840.1.113883.6.24", "mdc"), (MDC,)),
    "": (LOINC, SNOMED),  # their codes have check digits, and cannot be taken for each other
}


def standard_codes(term: Term) -> list[tuple[str, str]]:
    return [
        (standard, code)
        for system, code in term.codes
        for standard in _SYSTEMS.get(_bare(system), ())
    ]


@lru_cache(maxsize=256)
def _bare(system: str) -> str:
    """Without the scheme, and any edition or version."""
    name = system.lower().removeprefix("urn:oid:").rpartition("://")[2].removeprefix("www.")
    return name.partition("/")[0].partition("|")[0]
