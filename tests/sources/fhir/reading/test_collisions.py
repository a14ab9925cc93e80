"""One id for two resources."""

import pytest

from sepsi.errors import InputError
from sepsi.simulator.resources import patient
from tests.support.charts import read, stay

MERGED = {"type": "replaced-by", "other": {"reference": "Patient/q"}}


def person(born, name=None, number=None, **meta):
    details = {"name": name and [{"text": name}], "identifier": number and [{"value": number}]}
    return {"resourceType": "Patient", "id": "p", "birthDate": born, "meta": meta} | details


def drug(name):
    return {"resourceType": "Medication", "id": "1", "code": {"text": name}}


def of(kind, name):
    return {"resourceType": kind, "id": "1", "subject": {"reference": f"Patient/{name}"}}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (person("1950-01-01"), person("1987-05-05")),
        (person("1950-01-01", "Ann"), person("1950-03-01", "Bea")),
        (
            person("1950-01-01", versionId="1", lastUpdated="2024-01-01T00:00:00Z"),
            person("1987-05-05", versionId="1", lastUpdated="2024-02-01T00:00:00Z"),
        ),
        (
            person("1950-01-01", "Ann", "7", versionId="1"),
            person("1987-05-05", "Bea", "8", versionId="3"),
        ),
        (stay(), stay(patient="q")),
        (of("Condition", "p"), of("Condition", "q")),
        (of("Specimen", "p"), of("Specimen", "q")),
        (drug("Norepinephrine"), drug("Saline")),
    ],
)
def test_two_resources_are_refused(one, other):
    with pytest.raises(InputError, match=f"Two different {one['resourceType']} resources"):
        read(one, other)


@pytest.mark.parametrize(
    "resources",
    [
        [person("1950"), person("1950-06-01")],
        [person("1950-01-01", "Ann"), person("1950-01-01", "Ann Smith")],
        [person("1900-01-01", "Unknown", "7"), person("1987-05-05", "Bea", "7")],
        [person("1950-01-01", versionId="1"), person("1987-05-05", versionId="2")],
        [stay(patient="q") | {"meta": {"versionId": "2"}}],
        [stay(patient="q"), patient("p") | {"link": [MERGED]}],
        [stay(end=None), drug("Saline"), drug("Saline")],
    ],
)
def test_a_correction_a_merge_or_a_copy_is_one_resource(resources):
    assert len(read(stay(), *resources).stays) == 1
