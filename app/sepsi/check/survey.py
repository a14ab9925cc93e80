"""Reads FHIR as the service does, and also keeps a tally of what the service would pass over."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Protocol

from sepsi.clinical.intake.codes import Reading
from sepsi.clinical.intake.zones import UnknownZone
from sepsi.clinical.record.facts import Records
from sepsi.clinical.stays.cohort import Cohort
from sepsi.site import Site
from sepsi.sources.fhir.reading import wire
from sepsi.sources.fhir.reading.decoding import Entry, Memo, decode_json, decode_lines, decode_part
from sepsi.sources.fhir.reading.reader import Reader
from sepsi.sources.fhir.reading.values import has_value

Code = tuple[str, str]  # system and code
Number = tuple[float, str | None, str | None]  # with its unit's two spellings

MOST_KEPT = 2000  # values of one code


@dataclass
class Unmapped:
    """One code that stands for no signal. Its values are judged, and never shown."""

    count: int = 0
    display: str = ""
    numbers: list[Number] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    _written_for: dict[str, object] = field(default_factory=dict)

    def add(self, value: Number | str | None, display: str, text: str, patient: object) -> None:
        """Free `text` may be about one person, so it names the code once two patients share it."""
        self.count += 1
        self.display = self.display or display
        if not self.display and text and self._written_for.setdefault(text, patient) != patient:
            self.display = text
        if self.count <= MOST_KEPT and value is not None:
            if isinstance(value, str):
                self.texts.append(value.strip().lower())
            else:
                self.numbers.append(value)


class Surveyed(Protocol):
    """What a summary is made from, whatever the format."""

    site: Site
    records: Records
    unmapped: dict[Code, Unmapped]
    statuses: dict[str, str]  # by contact, in the source's own word
    unused: Counter[str]  # beside what it reads

    @property
    def lacks_zone(self) -> bool: ...

    def cohort(self) -> Cohort: ...

    def outcomes(self) -> Iterable[tuple[tuple[object, str | None, str | None], Reading, str, int]]:
        """A code with its unit's two spellings, its reading, any refusal, and how often."""


class Survey(Reader):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.site = site
        self.unmapped: dict[Code, Unmapped] = defaultdict(Unmapped)
        self.statuses: dict[str, str] = {}  # by Encounter
        self._concepts = Memo[bytes, wire.Concept](
            lambda raw: decode_part(raw, wire.Concept) or wire.Concept()
        )

    def add_json(self, data: bytes) -> int:
        self._tally(decode_json(data, Counter()))
        return super().add_json(data)

    def add_lines(self, lines: list[bytes]) -> int:
        self._tally(decode_lines(lines, Counter()))
        return super().add_lines(lines)

    @property
    def lacks_zone(self) -> bool:
        return isinstance(self._zone, UnknownZone) and self._zone.has_local

    def _check_times(self) -> None:
        """They are a finding, which must not stop the others."""

    def _tally(self, entries: list[Entry]) -> None:
        for resource in (entry.resource for entry in entries):
            if isinstance(resource, wire.Encounter):
                self.statuses[resource.id or ""] = (resource.status or "").strip().lower()
            elif isinstance(resource, wire.Observation):
                parts = resource.component or ()
                worded = not (parts or resource.value_quantity)
                if worded and self._observations.topics[bytes(resource.code)]:
                    continue  # an event or a flag
                for part in (*parts, resource) if has_value(resource) or not parts else parts:
                    if self._observations.meanings[bytes(part.code)] is None:
                        concept = self._concepts[bytes(part.code)]
                        display = next((c.display for c in concept.coding or () if c.display), "")
                        self.unmapped[_code(concept)].add(
                            _value(part), display, concept.text or "", bytes(resource.subject)
                        )


def _value(part: wire.Valued) -> Number | str | None:
    if not has_value(part):
        return None
    if (quantity := part.value_quantity) and quantity.value is not None:
        return quantity.value, quantity.code, quantity.unit
    if part.value_integer is not None:
        return part.value_integer, None, None
    coded = part.value_codeable_concept or wire.Concept()
    words = [part.value_string, *coded.words(), *coded.codes(), str(part.value_boolean)]
    return next(filter(None, words))


def _code(concept: wire.Concept) -> Code:
    coding = next((each for each in concept.coding or () if each.code), wire.Coding())
    return (coding.system or "").strip(), (coding.code or "").strip()
