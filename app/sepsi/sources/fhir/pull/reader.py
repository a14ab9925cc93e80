"""A reader that also notes what a pull needs to know: which ids arrived, and their stamps."""

from collections import defaultdict
from collections.abc import Callable, Collection
from datetime import tzinfo

from sepsi.site import Site
from sepsi.sources.fhir.reading import wire
from sepsi.sources.fhir.reading.decoding import Entry
from sepsi.sources.fhir.reading.reader import Reader
from sepsi.sources.fhir.reading.references import target
from sepsi.sources.fhir.reading.specimens import Sample

OnStamps = Callable[[Collection[str | None]], None]

_DOSE = "MedicationAdministration"
_LISTED = (
    "Observation",
    _DOSE,
    "Condition",
    "ServiceRequest",
    "MedicationRequest",
    "DiagnosticReport",
    "Procedure",
)


class PullReader(Reader):
    def __init__(
        self,
        site: Site,
        zone: tzinfo,
        known: dict[str, Sample],
        stamped: Collection[str],
        on_stamps: OnStamps,
    ) -> None:
        """Only the stamps of the `stamped` types are passed on."""
        super().__init__(site, zone, known)
        self._stamped, self._on_stamps = stamped, on_stamps
        self._ids: defaultdict[str, set[str]] = defaultdict(set)
        self.named_medications: set[str] = set()  # ids that an order refers to by name too

    def has(self, resource_type: str, name: str) -> bool:
        if resource_type in _LISTED:
            return name in self._ids[resource_type]
        return super().has(resource_type, name)

    def result_ids(self) -> list[str]:
        return [*self._ids["Observation"], *(result_id(_DOSE, name) for name in self._ids[_DOSE])]

    def _add(self, entries: list[Entry]) -> int:
        resources = [entry.resource for entry in entries]
        for kind in set(map(type, resources)) - {type(None)}:
            own: list[wire.Known] = [each for each in resources if type(each) is kind]  # type: ignore[misc]
            if kind.__name__ in _LISTED:
                self._ids[kind.__name__].update(filter(None, [each.id for each in own]))
            if kind is wire.MedicationRequest:
                references = (getattr(each, "medication_reference", None) for each in own)
                named = (target(each, "Medication") for each in references if each and each.display)
                self.named_medications.update(named)
            if kind.__name__ in self._stamped:
                self._on_stamps({each.meta and each.meta.last_updated for each in own})
        return super()._add(entries)


def result_id(resource_type: str, name: str) -> str:
    """The name whose key a resource's measurements bear."""
    return f"{_DOSE}/{name}" if resource_type == _DOSE else name


def resource_of(result: str) -> tuple[str, str]:
    name = result.removeprefix(f"{_DOSE}/")
    return "Observation" if name == result else _DOSE, name
