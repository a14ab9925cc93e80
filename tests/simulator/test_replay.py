from datetime import date, datetime

import pytest
from fhir.resources.R4B.encounter import Encounter

from sepsi.errors import InputError
from sepsi.simulator import resources as build
from sepsi.simulator.replay import Replay

START, HOUR, DAY = 946_684_800, 3600, 86_400  # 2000-01-01T00:00:00Z


def at(hours):
    return START + hours * HOUR


def pulse(time, **details):
    return build.observation("8867-4", 80, "/min", time, patient="p", **details)


STAY = [
    build.condition("A41.9", None, patient="p", encounter="e", id="coded"),
    build.condition("I10", at(3), patient="p", id="noted"),
    pulse(at(1), id="late", issued=at(2)),
    build.infusion(0.1, "ug/kg/min", at(4), at(6), patient="p", id="drip"),
    build.encounter(
        "e", "p", at(0), at(10), locations=[("ward", at(0), at(5)), ("icu", at(5), at(10))]
    ),
    build.patient("p", birth_date="1950-01-01") | {"deceasedDateTime": "2000-01-01T10:00:00Z"},
]


@pytest.mark.parametrize(
    ("type", "id", "hour"),
    [
        ("Encounter", "e", 0),
        ("Observation", "late", 2),
        ("Condition", "noted", 3),
        ("MedicationAdministration", "drip", 4),
        ("Condition", "coded", 10),
    ],
)
def test_when_a_resource_appears(store, type, id, hour):
    replay = Replay(store, STAY)
    replay.advance(at(hour) - 1)
    assert store.get(type, id) is None
    replay.advance(at(hour))
    assert store.get(type, id)


def test_the_future_is_hidden_until_it_happens(store):
    replay = Replay(store, STAY)
    assert (replay.start, replay.end) == (at(0), at(10))
    replay.advance(at(4))
    stay, drip = store.get("Encounter", "e"), store.get("MedicationAdministration", "drip")
    Encounter.model_validate(stay)
    assert stay["status"] == drip["status"] == "in-progress"
    assert [place["status"] for place in stay["location"]] == ["active"]
    assert "'end'" not in str([stay, drip])
    assert "deceasedDateTime" not in store.get("Patient", "p")
    replay.advance(at(5))
    places = store.get("Encounter", "e")["location"]
    assert [place["status"] for place in places] == ["completed", "active"]
    replay.advance(replay.end)
    for resource in STAY:
        stored = store.get(resource["resourceType"], resource["id"])
        assert stored == resource | {"meta": stored["meta"]}


def test_shifting_centres_the_stay_with_most_data_and_keeps_the_age(store):
    now = START + 9000 * DAY + 1234
    Replay(store, [*STAY, build.encounter("empty", "p", at(-99), at(-20))], now).advance(now)
    stay = store.get("Encounter", "e")
    assert stay["status"] == "in-progress"
    assert store.get("Encounter", "empty")["status"] == "finished"
    admitted = datetime.fromisoformat(stay["period"]["start"])
    assert admitted.timestamp() == now - 1234 - 5 * HOUR
    age = admitted.date() - date.fromisoformat(store.get("Patient", "p")["birthDate"])
    assert abs(age - (date(2000, 1, 1) - date(1950, 1, 1))).days <= 1


def test_references_in_a_transaction_bundle_resolve(store):
    observation = pulse(at(0)) | {"subject": {"reference": "urn:uuid:1"}}
    del observation["id"]
    entries = [
        {"fullUrl": "urn:uuid:2", "resource": observation},
        {"fullUrl": "urn:uuid:1", "resource": build.patient("p")},
    ]
    Replay(store, [{"resourceType": "Bundle", "entry": entries}]).advance(at(0))
    assert store.get("Observation", "2")["subject"] == {"reference": "Patient/p"}


@pytest.mark.parametrize("resources", [[], [build.patient("p")], [{"id": "x"}]])
def test_unplayable_input_is_refused(store, resources):
    with pytest.raises(InputError):
        Replay(store, resources)
