"""Flags from conditions, observations and orders, hour by hour."""

import pytest

from sepsi.runtime.clock import to_iso
from sepsi.simulator.resources import condition
from sepsi.site import Site
from tests.support.charts import at, changed, hours_of, observed, read, stay

DAY, SNOMED, ICD9 = 24, "http://snomed.info/sct", "http://hl7.org/fhir/sid/icd-9-cm"


def held(flag, *items, site=None):
    """A digit for each of the hours 0 to 4."""
    return "".join(
        str(int(each)) for each in hours_of(read(stay(0, 4), *items, site=site)).flag(flag)
    )


def coded(code, hour, encounter="e", **details):
    return condition(
        code, None if hour is None else at(hour), patient="p", encounter=encounter, **details
    )


def said(code, answer, hour, text=None):
    made = changed(observed(code, hour=hour), valueCodeableConcept=answer)
    return made | {"code": made["code"] | {"text": text}}


def ordered(text, hour=1, **elements):
    return {
        "resourceType": "ServiceRequest",
        "id": "o",
        "status": "active",
        "subject": {"reference": "Patient/p"},
        "code": {"text": text},
        "authoredOn": to_iso(at(hour)),
    } | elements


@pytest.mark.parametrize(
    ("flag", "item", "expected"),
    [
        ("hypercapnia", coded("J96.12", 1.5), "00111"),
        ("hypercapnia", coded("J96.12", -900 * DAY, None), "11111"),
        ("hypercapnia", coded("J96.02", -900 * DAY, None), "00000"),  # acute, and long ago
        ("hypercapnia", coded("J96.12", None), "00001"),  # coded at discharge
        ("hypercapnia", coded("J96.11", 0), "00000"),
        ("hypercapnia", coded("J44.1", 0), "00000"),
        ("hypercapnia", ordered("Oxygen: target SpO2 88-92%"), "01111"),
        ("hypercapnia", ordered("Oxygen: target SpO2 94-98%"), "00000"),
        ("pregnant", coded("Z33.1", -30 * 7 * DAY, None), "11111"),
        ("pregnant", coded("Z33.1", -43 * 7 * DAY, None), "00000"),
        ("pregnant", coded("V22.2", 0, system=ICD9), "11111"),
        ("pregnant", said("82810-3", {"coding": [{"code": "77386006"}]}, 2), "00111"),
        ("pregnant", said("82810-3", {"text": "Not pregnant"}, 0), "00000"),
        ("postpartum", coded("O80", 2.5 - 42 * DAY, None), "11100"),
        ("neutropenia", coded("409089005", 0, system=SNOMED), "11111"),
        ("comfort_care", ordered("Comfort measures only"), "01111"),
        ("comfort_care", ordered("Comfort measures only", -9 * DAY), "00000"),
        ("comfort_care", ordered("Comfort measures only", status="revoked"), "00000"),
        ("comfort_care", ordered("Comfort measures only", intent="proposal"), "00000"),
        ("comfort_care", ordered("Comfort measures only", doNotPerform=True), "00000"),
        ("comfort_care", ordered("Discuss comfort care only"), "00000"),
        ("comfort_care", ordered("Do not resuscitate"), "00000"),
        ("comfort_care", coded("Z66", 0), "00000"),
        ("comfort_care", coded("Z51.5", 0), "00000"),
        ("comfort_care", coded("133918004", None, None, system=SNOMED), "00000"),
    ],
)
def test_a_flag_holds_from_when_it_was_recorded(flag, item, expected):
    assert held(flag, item) == expected


def test_a_birth_ends_a_pregnancy_and_starts_the_six_weeks():
    items = coded("Z34.9", -DAY, None), coded("Z37.0", 2)
    assert (held("pregnant", *items), held("postpartum", *items)) == ("11000", "00111")
    over = changed(items[0], abatementDateTime=to_iso(at(3)))
    assert (held("pregnant", over), held("postpartum", over)) == ("11100", "00011")


def test_a_later_code_status_ends_comfort_care():
    statuses = {1: "Comfort measures only", 3: "Full code"}
    items = [said("x", {"text": text}, hour, "Code status") for hour, text in statuses.items()]
    assert held("comfort_care", *items) == "01100"


def test_a_withdrawn_version_takes_its_flag_with_it():
    first = said("82810-3", {"text": "Pregnant"}, 0)
    assert held("pregnant", first, changed(first, status="entered-in-error")) == "00000"


def test_a_site_names_its_own_order():
    order = ordered("", code={"coding": [{"system": "urn:x", "code": "7"}]})
    assert held("comfort_care", order, site=Site(topics={"comfort_care": ("urn:x|7",)})) == "01111"
