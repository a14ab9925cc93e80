"""The decoder against fhir.resources, and the whole reader against damaged input."""

import copy
import json
from collections import Counter
from datetime import date, datetime
from decimal import Decimal

import msgspec
import pytest
from fhir.resources.R4B import get_fhir_model_class
from hypothesis import given, settings
from hypothesis import strategies as st

from sepsi.errors import InputError
from sepsi.risk.scorer import Scorer
from sepsi.simulator import resources
from sepsi.site import Site
from sepsi.sources.fhir.reading.decoding import decode_json
from sepsi.sources.fhir.reading.reader import Reader
from tests.support.charts import (
    at,
    bundle,
    changed,
    hours_of,
    infused,
    observed,
    read,
    stay,
    values,
)

PERIOD = {"start": "2024-03-01T01:00:00Z", "end": "2024-03-01T03:00:00Z"}
RATIO = {"numerator": resources.quantity(4, "mg"), "denominator": resources.quantity(50, "mL")}
DRUG = resources.concept(resources.RXNORM, "7512")
RECORD = [
    resources.patient("p") | {"link": [{"type": "replaces", "other": {"reference": "Patient/o"}}]},
    resources.location("w", "Ward", part_of="h"),
    stay(0, 6, locations=[("w", at(0), None)]),
    stay(1, 2, "icu", part_of="e"),
    resources.condition("E11.9", at(-9), patient="p"),
    observed("8867-4", 80, "/min", issued=at(2)) | {"meta": {"versionId": "2"}},
    observed("29463-7", 70, "kg", 0),
    resources.blood_pressure(120, 80, at(1), patient="p"),
    changed(observed("9187-6", 50, "mL/h"), effectiveDateTime=None, effectivePeriod=PERIOD),
    observed("2524-7") | {"valueString": "<0.5 mmol/L", "focus": [{"reference": "Device/d"}]},
    observed("67775-7") | {"valueCodeableConcept": resources.concept("urn:x", "A", "Alert")},
    observed("11556-8", 60, "mm[Hg]") | {"specimen": {"reference": "Specimen/s"}},
    observed("3150-0", 40, "%"),
    {"resourceType": "Specimen", "id": "s", "type": {"text": "Arterial blood"}},
    infused(8, "ug/min"),
    changed(
        infused(5, "mL/h", 2),
        medicationCodeableConcept=None,
        medicationReference={"reference": "Medication/m"},
    ),
    changed(
        infused(0, "", 3),
        dosage={"rateRatio": RATIO | {"denominator": resources.quantity(1, "h")}},
    ),
    {
        "resourceType": "Medication",
        "id": "m",
        "ingredient": [{"itemCodeableConcept": DRUG, "strength": RATIO}],
    },
]


def assert_same(ours, theirs):
    """Every field that we decode, present or absent, is as fhir.resources has it."""
    if isinstance(ours, msgspec.Raw):
        text = json.loads(bytes(ours) or "null")
        if isinstance(theirs, list):
            assert text == [each.model_dump(mode="json") for each in theirs]
        else:
            assert text == (theirs and theirs.model_dump(mode="json"))
    elif isinstance(ours, msgspec.Struct):
        names = {field.alias or name: name for name, field in type(theirs).model_fields.items()}
        for field in msgspec.structs.fields(ours):
            assert_same(getattr(ours, field.name), getattr(theirs, names[field.encode_name]))
    elif isinstance(ours, tuple):
        for one, other in zip(ours, theirs, strict=True):
            assert_same(one, other)
    elif isinstance(theirs, date):
        assert (datetime if isinstance(theirs, datetime) else date).fromisoformat(ours) == theirs
    else:
        assert ours == (float(theirs) if isinstance(theirs, Decimal) else theirs)


@pytest.mark.parametrize("resource", RECORD, ids=lambda resource: resource["resourceType"])
def test_the_decoder_agrees_with_fhir_resources(resource):
    (entry,) = decode_json(bundle(resource), Counter())
    model = get_fhir_model_class(resource["resourceType"])
    assert_same(entry.resource, model.model_validate(resource))


def paths(node, path=()):
    yield path
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield from paths(node[key], (*path, key))


JUNK = [
    *(None, True, 0, -1, 1e308, 1e-320, 2**70, [], {}, [None], [{}], "", " ", "\0", "x" * 999),
    *("nan", "inf", "-inf", "#", "Patient/", "urn:", "Encounter/icu", "in-progress", "kg", "/"),
    *("2024", "2024-03-01", "1851-01-01T00:00:00Z", "9999-12-31T23:59:59-14:00", "0001-01-01"),
]
PATHS = [path for path in paths(RECORD) if path]
NUMBERS = [path for path in PATHS if path[-1] == "value"]
SCORER = Scorer([], Site())


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(st.sampled_from(PATHS) | st.sampled_from(NUMBERS), st.sampled_from(JUNK)),
        min_size=1,
        max_size=8,
    ),
    st.booleans(),
)
def test_damage_raises_nothing_and_spares_other_patients(damage, as_lines):
    record = json.loads(json.dumps(RECORD))
    for path, junk in sorted(damage, key=lambda each: -len(each[0])):
        parent = record
        for key in path[:-1]:
            parent = parent[key]
        parent[path[-1]] = copy.deepcopy(junk)
    record += [stay(0, 1, "z", "z"), observed("8867-4", 133, "/min", patient="z", encounter="z")]
    reader = Reader(Site())
    if as_lines:
        reader.add_lines([json.dumps(resource).encode() + b"\n" for resource in record])
    else:
        reader.add_json(bundle(*record))
    cohort = reader.cohort()
    hours = hours_of(cohort)
    spared = hours.stay == [each.id for each in cohort.stays].index("z")
    assert SCORER.score(hours).results["mews"].value[spared][-1] == 3


def test_other_entries_and_nested_bundles_cost_nothing():
    warning = {"resourceType": "OperationOutcome", "issue": [{"severity": "warning"}]}
    nested = json.loads(bundle(observed("8867-4", 80, "/min")))
    reader = Reader(Site())
    reader.add_json(bundle(warning, {"resourceType": "Claim"}, stay(), nested, {"id": "?"}))
    cohort = reader.cohort()
    assert values(cohort) == [("heart_rate", 80)]
    assert reader.server_warnings == 1
    assert cohort.rejected == {"malformed_resource": 1, "unread_type": 2}


def test_a_large_bundle_loses_nothing_between_its_pages():
    note = {"note": [{"text": "x" * 1000}]}
    pulses = [observed("8867-4", 60 + n / 100, "/min", id=f"o{n}") | note for n in range(2500)]
    corrected = pulses[0] | {"status": "entered-in-error"}
    odd = {"resourceType": "Claim"}, pulses[1] | {"valueQuantity": 5}, {"note": "\ud800"}
    cohort = read(*pulses[:1500], *odd, *pulses[1500:], corrected, stay())
    assert values(cohort) == [("heart_rate", round(60 + n / 100, 2)) for n in range(1, 2500)]
    assert cohort.rejected == {
        "unread_type": 1,
        "malformed_resource": 2,
        "superseded": 1,
        "withdrawn": 1,
    }


def test_every_value_is_either_taken_or_counted():
    reader = Reader(Site())
    reader.add_json(bundle(*RECORD, RECORD[5], observed("1-8", 1), observed("8867-4", 9, hour=2)))
    cohort = reader.cohort()
    assert len(cohort.measurements) == 12  # nine observed values and three infusions
    assert cohort.rejected == {"superseded": 1, "unmapped_code": 1, "implausible": 1}


@pytest.mark.parametrize("spelling", ["observation", "OBSERVATION", "Observation ", ""])
def test_a_misspelt_type_is_counted(spelling):
    assert read(observed("8867-4", 80) | {"resourceType": spelling}).rejected == {
        "malformed_resource": 1
    }


def test_an_unreadable_birth_or_discharge_is_counted():
    discharged = changed(stay(), period={"start": PERIOD["start"], "end": "03/03/2024"})
    cohort = read(resources.patient("p", birth_date="01.02.1960"), discharged)
    assert (len(cohort.stays), cohort.rejected) == (1, {"unreadable_date": 2})


def test_half_an_emoji_does_not_cost_the_page():
    person = resources.patient("p", name="\\ud800 \U0001f600 \ud83d")
    cohort = read(person, stay(), observed("8867-4", 80) | {"note": [{"text": "\ude00\ud83d"}]})
    assert values(cohort) == [("heart_rate", 80)]
    assert cohort.records.people["p"].name == "\\ud800 \U0001f600 \ufffd"


def test_it_names_the_resources_that_it_still_needs():
    reader = Reader(Site())
    reader.add_json(bundle(*(each for each in RECORD if each["id"] not in ("s", "m"))))
    assert reader.wanted() == {"Medication": {"m"}, "Specimen": {"s"}}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"<Bundle/>", "not UTF-8 JSON"),
        (bundle(*RECORD)[:-9], "not UTF-8 JSON"),
        (b'{"rows": []}', "no resourceType"),
        (b"7", "expected a JSON object"),
        (b"[" * 100_000, "nested too deeply"),
    ],
    ids=["xml", "cut short", "other JSON", "number", "nesting"],
)
def test_what_is_not_fhir_is_refused_by_its_cause(data, message):
    with pytest.raises(InputError, match=message):
        Reader(Site()).add_json(data)
