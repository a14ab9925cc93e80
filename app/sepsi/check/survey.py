"""Reads FHIR as the service does, and also keeps a tally of what the service would pass over."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from sepsi.clinical.intake.zones import UnknownZone
from sepsi.site import Site
from sepsi.sources.fhir.reading import wire
from sepsi.sources.fhir.reading.decoding import Entry, Memo, decode_json, decode_lines, decode_part
from sepsi.sources.fhir.reading.reader import Reader
from sepsi.sources.fhir.reading.values import has_value

Code = tuple[str, str]  # system and code

_MOST_KEPT = 2000  # values of one code


@dataclass
class Unmapped:
    """One code that stands for no signal. Its values are judged, and never shown."""

    count: int = 0
    display: str = ""
    numbers: list[tuple[float, str | None, str | None]] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    _written_for: dict[str, bytes] = field(default_factory=dict)

    def add(self, part: wire.Valued, concept: wire.Concept, subject: bytes) -> None:
        self.count += 1
        if not self.display:
            self._name(concept, subject)
        if self.count > _MOST_KEPT or not has_value(part):
            return
        if (quantity := part.value_quantity) and quantity.value is not None:
            self.numbers.append((quantity.value, quantity.code, quantity.unit))
        elif part.value_integer is not None:
            self.numbers.append((part.value_integer, None, None))
        else:
            coded = part.value_codeable_concept or wire.Concept()
            words = [part.value_string, *coded.words(), *coded.codes(), str(part.value_boolean)]
            self.texts.append(next(filter(None, words)).strip().lower())

    def _name(self, concept: wire.Concept, subject: bytes) -> None:
        """Free text may be about one person, so it counts once two patients share it."""
        self.display = next((c.display for c in concept.coding or () if c.display), "")
        text = concept.text
        if not self.display and text and self._written_for.setdefault(text, subject) != subject:
            self.display = text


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
                        self.unmapped[_code(concept)].add(part, concept, bytes(resource.subject))


def _code(concept: wire.Concept) -> Code:
    coding = next((each for each in concept.coding or () if each.code), wire.Coding())
    return (coding.system or "").strip(), (coding.code or "").strip()
