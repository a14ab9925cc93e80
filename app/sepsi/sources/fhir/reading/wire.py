"""The fields of FHIR R4 resources that Sepsi reads, for msgspec's typed decoder.

Everything else in a resource is skipped without being built. Fields typed `Raw` repeat from one
Observation to the next, so they are decoded once per distinct text and not once per resource. A
field that scoring can do without is `Raw` too, so that a fault in it does not cost the resource.
"""

from typing import TYPE_CHECKING, Any, Literal

from msgspec import Raw, Struct, field
from msgspec.structs import force_setattr

_NULL = Raw(b"null")
_ABSENT = Raw()  # false, for fields that are seldom there
if TYPE_CHECKING:
    Code = str
else:
    Code = str | int | float  # a number that lost its quotes is made text again on arrival


class Element(Struct, gc=False, rename="camel"):
    if TYPE_CHECKING:  # so that `period and period.start` has the type that it has at run time

        def __bool__(self) -> Literal[True]: ...


class Hashable(Struct, frozen=True, gc=False, rename="camel"):
    """An element that recurs, so that what it means can be cached."""

    if TYPE_CHECKING:

        def __bool__(self) -> Literal[True]: ...


class Coding(Hashable, frozen=True):
    system: str | None = None
    code: Code | None = None
    display: str | None = None

    def __post_init__(self) -> None:
        if self.code is not None and type(self.code) is not str:
            force_setattr(self, "code", str(self.code))


class Concept(Hashable, frozen=True):
    coding: tuple[Coding, ...] | None = None
    text: str | None = None

    def codes(self) -> list[str]:
        return [coding.code.strip() for coding in self.coding or () if coding.code]

    def words(self) -> list[str]:
        texts = [coding.display for coding in self.coding or ()] + [self.text]
        return [text for text in texts if text]


class Identifier(Hashable, frozen=True):
    system: str | None = None
    value: str | None = None
    type: Concept | None = None


class Reference(Hashable, frozen=True):
    reference: str | None = None
    identifier: Identifier | None = None
    display: str | None = None


class Period(Element):
    start: str | None = None
    end: str | None = None


class Quantity(Element):
    value: float | None = None
    comparator: str | None = None
    unit: str | None = None
    code: str | None = None


class Ratio(Element):
    numerator: Quantity | None = None
    denominator: Quantity | None = None


class Meta(Element):
    version_id: str | None = None
    last_updated: str | None = None


class Valued(Element):
    """An Observation or one of its components."""

    code: Raw = _NULL
    value_quantity: Quantity | None = None
    value_integer: float | None = None
    value_boolean: bool | None = None
    value_string: str | None = None
    value_codeable_concept: Concept | None = None
    value_range: dict[str, Any] | None = None
    value_ratio: dict[str, Any] | None = None
    value_sampled_data: dict[str, Any] | None = None
    data_absent_reason: Raw = _ABSENT


class Resource(Element, tag_field="resourceType", tag=True):
    id: str | None = None
    meta: Meta | None = None


class Timing(Element):
    event: tuple[str, ...] | None = None


class Observation(Valued, tag_field="resourceType", tag=True):
    id: str | None = None
    meta: Meta | None = None
    status: str | None = None
    subject: Raw = _NULL
    encounter: Raw = _NULL
    effective_date_time: str | None = None
    effective_instant: str | None = None
    effective_period: Period | None = None
    effective_timing: Timing | None = None
    issued: str | None = None
    component: tuple[Valued, ...] | None = None
    has_member: tuple[Reference, ...] | None = None
    focus: tuple[Reference, ...] | None = None
    category: Raw = _ABSENT
    body_site: Raw = _ABSENT
    method: Raw = _ABSENT
    specimen: Reference | None = None
    contained: tuple[dict[str, Any], ...] | None = None


class Collection(Element):
    collected_date_time: str | None = None
    collected_period: Period | None = None
    body_site: Raw = _ABSENT
    method: Raw = _ABSENT


class Specimen(Resource):
    type: Concept | None = None
    status: Any = None
    subject: Raw = _NULL
    collection: Raw = _NULL
    received_time: Any = None


class Act(Resource):
    """What orders, procedures and reports share."""

    status: str | None = None
    subject: Reference | None = None
    encounter: Reference | None = None


class ServiceRequest(Act):
    intent: str | None = None
    do_not_perform: bool | None = None
    code: Concept | None = None
    order_detail: tuple[Concept, ...] | None = None
    occurrence_date_time: str | None = None
    occurrence_period: Period | None = None
    authored_on: str | None = None


class Procedure(Act):
    code: Concept | None = None
    performed_date_time: str | None = None
    performed_period: Period | None = None


class DiagnosticReport(Act):
    code: Concept | None = None
    effective_date_time: str | None = None
    effective_period: Period | None = None
    issued: str | None = None
    specimen: tuple[Reference, ...] | None = None
    conclusion: str | None = None
    conclusion_code: tuple[Concept, ...] | None = None
    contained: tuple[dict[str, Any], ...] | None = None


class Dosage(Element):
    route: Concept | None = None
    method: Concept | str | None = None
    dose: Quantity | None = None
    rate_quantity: Quantity | None = None
    rate_ratio: Ratio | None = None


class DoseAndRate(Element):
    dose_quantity: Quantity | None = None
    rate_quantity: Quantity | None = None


class Instruction(Element):
    route: Concept | None = None
    dose_and_rate: tuple[DoseAndRate, ...] | None = None


class DispenseRequest(Element):
    validity_period: Period | None = None


class MedicationUse(Resource):
    status: str | None = None
    subject: Reference | None = None
    medication_codeable_concept: Concept | None = None
    medication_reference: Reference | None = None
    reason_code: tuple[Concept, ...] | None = None
    contained: tuple[dict[str, Any], ...] | None = None


class Extension(Element):
    url: str = ""
    value_quantity: Quantity | None = None
    value_duration: Quantity | None = None


class MedicationAdministration(MedicationUse):
    extension: Raw = _NULL
    context: Reference | None = None
    effective_date_time: str | None = None
    effective_period: Period | None = None
    dosage: Dosage | None = None
    request: Any = None


class MedicationRequest(MedicationUse):
    encounter: Reference | None = None
    intent: str | None = None
    do_not_perform: bool | None = None
    authored_on: str | None = None
    dosage_instruction: tuple[Instruction, ...] | None = None
    dispense_request: DispenseRequest | None = None


class MedicationStatement(MedicationUse):
    context: Reference | None = None
    effective_date_time: str | None = None
    effective_period: Period | None = None
    date_asserted: str | None = None
    dosage: tuple[Instruction, ...] | None = None


class Ingredient(Element):
    item_codeable_concept: Concept | None = None
    item_reference: Reference | None = None
    strength: Ratio | None = None


class Medication(Resource):
    code: Concept | None = None
    ingredient: tuple[Ingredient, ...] | None = None
    identifier: Raw = _NULL


class Name(Element):
    use: str | None = None
    text: str | None = None
    family: str | None = None
    given: tuple[str | None, ...] | None = None


class PatientLink(Element):
    other: Reference | None = None
    type: str | None = None


class Patient(Resource):
    identifier: tuple[Identifier, ...] | None = None
    name: tuple[Name, ...] | None = None
    gender: str | None = None
    birth_date: str | None = None
    link: tuple[PatientLink, ...] | None = None
    deceased_date_time: Any = None


class EncounterLocation(Element):
    location: Reference | None = None
    status: str | None = None
    period: Period | None = None


class Hospitalization(Element):
    admit_source: Concept | None = None
    discharge_disposition: Concept | None = None


class Encounter(Resource):
    identifier: tuple[Identifier, ...] | None = None
    status: str | None = None
    kind: Coding | None = field(default=None, name="class")
    subject: Reference | None = None
    period: Period | None = None
    part_of: Reference | None = None
    location: tuple[EncounterLocation, ...] | None = None
    type: Raw = _NULL
    service_type: Raw = _NULL
    hospitalization: Raw = _NULL
    account: Raw = _NULL


class Condition(Resource):
    subject: Reference | None = None
    encounter: Reference | None = None
    code: Concept | None = None
    category: tuple[Concept, ...] | None = None
    verification_status: Concept | None = None
    recorded_date: str | None = None
    clinical_status: Raw = _NULL
    onset_date_time: Any = None
    onset_period: Raw = _NULL
    abatement_date_time: Any = None
    abatement_period: Raw = _NULL


class Location(Resource):
    name: str | None = None
    physical_type: Concept | None = None
    type: Raw = _NULL
    part_of: Reference | None = None


class Issue(Element):
    severity: str | None = None


class OperationOutcome(Resource):
    issue: tuple[Issue, ...] | None = None


Known = (
    Observation
    | MedicationAdministration
    | MedicationRequest
    | MedicationStatement
    | Medication
    | ServiceRequest
    | Procedure
    | DiagnosticReport
    | Specimen
    | Patient
    | Encounter
    | Condition
    | Location
    | OperationOutcome
)
