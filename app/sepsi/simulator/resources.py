"""Builders of valid FHIR R4 resources. Times are epoch seconds; references are bare ids."""

import uuid
from collections.abc import Iterable
from typing import Any

from sepsi.runtime.clock import to_iso
from sepsi.simulator.elements import Resource

LOINC = "http://loinc.org"
UCUM = "http://unitsofmeasure.org"
RXNORM = "http://www.nlm.nih.gov/research/umls/rxnorm"
ICD10 = "http://hl7.org/fhir/sid/icd-10"
NOREPINEPHRINE = "7512"
_HL7 = "http://terminology.hl7.org/CodeSystem/"


def concept(system: str, code: str, text: str | None = None) -> Resource:
    return _present(coding=[{"system": system, "code": code}], text=text)


def quantity(value: float, unit: str | None) -> Resource:
    return _present(value=value, unit=unit, system=unit and UCUM, code=unit)


def patient(
    id: str, *, birth_date: str | None = "1960-01-01", gender: str = "female", name: str = "Demo"
) -> Resource:
    mrn = {
        "type": concept(_HL7 + "v2-0203", "MR"),
        "system": "https://hospital.example/mrn",
        "value": f"MRN-{id}",
    }
    given, _, family = name.rpartition(" ")
    names = [_present(text=name, family=family, given=given.split() or None)]
    return _resource(
        "Patient", id, identifier=[mrn], name=names, gender=gender, birthDate=birth_date
    )


def location(
    id: str, name: str, *, kind: str = "wa", role: str | None = None, part_of: str | None = None
) -> Resource:
    """`kind` is wa for a ward or bd for a bed; `role` is a v3 RoleCode such as ICU."""
    return _resource(
        "Location",
        id,
        status="active",
        name=name,
        type=role and [concept(_HL7 + "v3-RoleCode", role)],
        physicalType=concept(_HL7 + "location-physical-type", kind),
        partOf=_reference("Location", part_of),
    )


def encounter(
    id: str,
    patient: str,
    start: float,
    end: float | None = None,
    *,
    status: str | None = None,
    class_code: str = "IMP",
    locations: Iterable[tuple[str, float, float | None]] = (),
    part_of: str | None = None,
) -> Resource:
    """In progress until it has an end. Each location is (id, start, end or None)."""
    places = [
        {
            "location": _reference("Location", place),
            "status": "active" if left is None else "completed",
            "period": _period(arrived, left),
        }
        for place, arrived, left in locations
    ]
    return _resource(
        "Encounter",
        id,
        status=status or ("in-progress" if end is None else "finished"),
        subject=_reference("Patient", patient),
        period=_period(start, end),
        location=places or None,
        partOf=_reference("Encounter", part_of),
    ) | {"class": {"system": _HL7 + "v3-ActCode", "code": class_code}}


def observation(
    code: str,
    value: float | None,
    unit: str | None,
    time: float,
    *,
    patient: str,
    encounter: str | None = None,
    id: str | None = None,
    category: str = "vital-signs",
    status: str = "final",
    issued: float | None = None,
    system: str = LOINC,
    components: Iterable[tuple[str, float, str]] = (),
) -> Resource:
    """Each component is (code, value, unit). The default id follows patient, code and time."""
    parts = [
        {"code": concept(system, c), "valueQuantity": quantity(v, u)} for c, v, u in components
    ]
    return _resource(
        "Observation",
        id or derived_id(patient, code, float(time)),
        status=status,
        category=[concept(_HL7 + "observation-category", category)],
        code=concept(system, code),
        subject=_reference("Patient", patient),
        encounter=_reference("Encounter", encounter),
        effectiveDateTime=to_iso(time),
        issued=None if issued is None else to_iso(issued),
        valueQuantity=None if value is None else quantity(value, unit),
        component=parts or None,
    )


def blood_pressure(systolic: float, diastolic: float, time: float, **details: Any) -> Resource:
    """An 85354-9 panel; takes the keywords of `observation`."""
    parts = [("8480-6", systolic, "mm[Hg]"), ("8462-4", diastolic, "mm[Hg]")]
    return observation("85354-9", None, None, time, components=parts, **details)


def condition(
    code: str,
    recorded: float | None,
    *,
    patient: str,
    encounter: str | None = None,
    id: str | None = None,
    system: str = ICD10,
) -> Resource:
    category = "encounter-diagnosis" if encounter else "problem-list-item"
    return _resource(
        "Condition",
        id or derived_id(patient, code, encounter),
        clinicalStatus=concept(_HL7 + "condition-clinical", "active"),
        category=[concept(_HL7 + "condition-category", category)],
        code=concept(system, code),
        subject=_reference("Patient", patient),
        encounter=_reference("Encounter", encounter),
        recordedDate=None if recorded is None else to_iso(recorded),
    )


def infusion(
    rate: float,
    unit: str,
    start: float,
    end: float | None = None,
    *,
    patient: str,
    encounter: str | None = None,
    id: str | None = None,
    code: str = NOREPINEPHRINE,
    system: str = RXNORM,
) -> Resource:
    """An intravenous MedicationAdministration, in progress until it has an end."""
    route = concept("http://snomed.info/sct", "47625008", "Intravenous")
    return _resource(
        "MedicationAdministration",
        id or derived_id(patient, code, float(start)),
        status="in-progress" if end is None else "completed",
        medicationCodeableConcept=concept(system, code),
        subject=_reference("Patient", patient),
        context=_reference("Encounter", encounter),
        effectivePeriod=_period(start, end),
        dosage={"route": route, "rateQuantity": quantity(rate, unit)},
    )


def group(id: str, patients: Iterable[str]) -> Resource:
    members = [{"entity": _reference("Patient", patient)} for patient in patients]
    return _resource("Group", id, type="person", actual=True, member=members or None)


def patient_list(id: str, patients: Iterable[str]) -> Resource:
    entries = [{"item": _reference("Patient", patient)} for patient in patients]
    return _resource("List", id, status="current", mode="working", entry=entries or None)


def _resource(resource_type: str, id: str, **elements: object) -> Resource:
    return _present(resourceType=resource_type, id=id, **elements)


def _present(**elements: object) -> Resource:
    return {name: value for name, value in elements.items() if value is not None}


def _reference(type: str, id: str | None) -> Resource | None:
    return None if id is None else {"reference": f"{type}/{id}"}


def _period(start: float, end: float | None) -> Resource:
    return _present(start=to_iso(start), end=None if end is None else to_iso(end))


def derived_id(*parts: object) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, repr(parts)))
