"""A row's code, standard code and name as a `Term`."""

from collections import defaultdict
from functools import lru_cache

from sepsi.clinical.intake.codes import Codes
from sepsi.clinical.intake.rows import Code
from sepsi.clinical.record.facts import Term
from sepsi.site import Site

CODING = "system, code, standard, name"
_LONGEST = 200


@lru_cache(10_000)
def worded(text: str | None) -> Term:
    return Term(words=("".join(filter(str.isprintable, text[:_LONGEST])),) if text else ())


class Terms:
    def __init__(self, site: Site, codes: Codes) -> None:
        self._codes = codes
        self._systems = defaultdict(list)
        for system, code in site.local_codes():
            self._systems[code].append(system)
        self.of = lru_cache(50_000)(self._of)
        self.of_result = lru_cache(50_000)(self._of_result)

    def _of(self, system: str, code: str, standard: str, name: str) -> Term:
        """A code without a system is the site file's, under whichever system that lists it."""
        systems = [system]
        if not system and code in self._systems and self._codes.match_bare(code):
            systems = self._systems[code]
        pairs = [(each, code) for each in systems if code]
        vocabulary, _, concept = standard.partition("/")
        return Term((*pairs, *[(vocabulary, concept)] * bool(concept)), worded(name).words)

    def _of_result(self, system: str, code: str, standard: str, name: str) -> Code:
        """A bare code may also be a signal's name."""
        term = self.of(system, code, standard, name)
        return (
            code
            if not (system or self._codes.match(term)) and self._codes.match_bare(code)
            else term
        )
