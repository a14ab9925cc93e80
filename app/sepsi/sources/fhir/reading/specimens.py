"""What a Specimen says of the results that were measured in it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import tzinfo
from typing import Any, NamedTuple

from sepsi.clinical.intake.origins import origins_of
from sepsi.clinical.record.facts import Term
from sepsi.sources.fhir.reading import wire
from sepsi.sources.fhir.reading.decoding import Memo, contained, decode_part
from sepsi.sources.fhir.reading.references import target
from sepsi.sources.fhir.reading.times import moment
from sepsi.sources.fhir.reading.values import raw_term, term_of

URINE_VOLUME = "28009-9"  # charted as output on wards, and by laboratories for what they received


class Sample(NamedTuple):
    origins: int = 0
    collected: int | None = None
    received: int | None = None


def sample_of(specimen: wire.Specimen, zone: tzinfo) -> Sample:
    taken = decode_part(bytes(specimen.collection), wire.Collection) or wire.Collection()
    period, received = taken.collected_period or wire.Period(), specimen.received_time
    return Sample(
        origins_of(term_of(specimen.type), "specimen")
        | origins_of(raw_term(bytes(taken.body_site)), "site")
        | origins_of(raw_term(bytes(taken.method)), "method"),
        moment(taken.collected_date_time or period.end or period.start, zone),
        moment(received, zone) if isinstance(received, str) else None,
    )


def is_laboratory_sample(observation: wire.Observation) -> bool:
    categories = decode_part(bytes(observation.category), tuple[wire.Concept, ...]) or ()
    if named := [text.lower() for each in categories for text in term_of(each).texts]:
        return any(text.startswith("lab") for text in named)
    return observation.specimen is not None


class SpecimenLinks:
    """Which Observations, by number, were measured in which Specimen. It may arrive after them."""

    def __init__(self, zone: tzinfo) -> None:
        self._zone = zone
        self._contained: list[tuple[list[int], Sample]] = []
        self._referring = defaultdict[wire.Reference, list[int]](list)
        self._names = Memo[wire.Reference, str](lambda each: target(each, "Specimen"))

    def add(
        self, index: int, specimen: wire.Reference, inside: tuple[dict[str, Any], ...] | None
    ) -> None:
        if inside and (own := contained(inside, specimen.reference or "", wire.Specimen)):
            self._contained.append(([index], sample_of(own, self._zone)))
        else:
            self._referring[specimen].append(index)

    def wanted(self) -> set[str]:
        names = map(self._names.__getitem__, self._referring)
        return {name for name in names if name and name[0] != "#"}

    def found(self, samples: Mapping[str, Sample]) -> Iterator[tuple[list[int], Sample]]:
        yield from self._contained
        for reference, indexes in self._referring.items():
            name = self._names[reference]
            sample = samples.get(name) if name else None
            if reference.display and not (sample and sample.origins):
                origins = origins_of(Term(words=(reference.display,)), "specimen")
                sample = (sample or Sample())._replace(origins=origins)
            if sample:
                yield indexes, sample
