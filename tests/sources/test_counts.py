"""Whatever arrives is used or counted: in files, in a request and in the live cycle."""

import json
from collections import Counter
from random import Random

import pytest

from sepsi.simulator import resources
from sepsi.simulator.resources import concept
from sepsi.site import Site
from sepsi.sources.files import load
from tests.support.charts import at, bundle, changed, observed, stay
from tests.support.checks import metric

NOW = 30  # hours
USED = ""
NEXT_CENTURY = 900_000


def hospital(seed):
    """Resources, each with what must become of it."""
    random, made = Random(seed), []
    for number in range(random.randint(6, 10)):
        who = {"patient": f"p{number}", "encounter": f"e{number}"}
        fate, details = random.choice(
            [
                *[(USED, {})] * 3,
                ("void_encounter", {"status": "cancelled"}),
                ("ignored_class", {"class_code": "O"}),
                ("planned_encounter", {"status": "planned", "start": 500}),
            ][: 1 if number == 0 else None]
        )
        encounter = stay(
            **{"end": None, "id": who["encounter"], "patient": who["patient"]} | details
        )
        person = resources.patient(who["patient"], birth_date="1960-01-01")
        made += [(encounter, fate), (person, fate and "patient_without_stay")]
        for hour in random.sample(range(1, NOW), random.randint(2, 9)):
            pulse = observed("8867-4", 80, "/min", hour, **who)
            pregnant = changed(
                observed("82810-3", hour=hour, **who),
                valueCodeableConcept=concept("http://snomed.info/sct", "77386006"),
            )
            choices = [
                *[(pulse, fate and "no_stay")] * 3,
                (observed("8867-4", 80, "/min", NEXT_CENTURY + hour, **who), "future_dated"),
                (observed("8867-4", 9000, "/min", hour, **who), "implausible"),
                (observed("8867-4", 80, "furlong", hour, **who), "unknown_unit"),
                (observed("1-8", 1, "1", hour, **who), "unmapped_code"),
                (pulse | {"status": "entered-in-error"}, "withdrawn"),
                (pregnant, fate and "patient_without_stay"),
            ]
            resource, reason = random.choice(choices)
            made.append((resource | {"id": f"o{number}-{hour}"}, reason))
    return made


def with_faults(made, random):
    faults = [
        ({"resourceType": "Claim", "id": "c"}, "unread_type"),
        (changed(stay(id="nobody's"), subject=None), "malformed_resource"),
        (changed(stay(id="undated", patient="u"), period=None), "undated_encounter"),
        (made[0][0], "repeated_resource"),
        (made[2][0], "superseded"),
    ]
    made = made + random.sample(faults, random.randint(0, len(faults)))
    random.shuffle(made)
    return made


def expected(made):
    return Counter(reason for _, reason in made if reason)


@pytest.mark.parametrize("seed", range(25))
def test_in_files(seed, tmp_path):
    made = with_faults(hospital(seed), Random(seed))
    (tmp_path / "a.json").write_bytes(bundle(*(each for each, _ in made[::2])))
    (tmp_path / "b.ndjson").write_text("".join(json.dumps(each) + "\n" for each, _ in made[1::2]))
    (tmp_path / "c.xml").write_text("<Bundle/>")

    (cohort,) = load([tmp_path], Site())

    assert cohort.rejected == expected(made) + Counter(unread_file=1)
    patients = {each.patient for each in cohort.stays}
    used = len(cohort.measurements) - cohort.rejected["no_stay"] + len(patients)
    used += sum(1 + len(each.parts) for each in cohort.stays)
    used += sum(each.patient in patients for each in cohort.records.events.values())
    assert used + cohort.rejected.total() == len(made) + 1


def test_in_a_request(sepsi):
    for seed in range(5):
        made = with_faults(hospital(seed), Random(seed))
        body = json.loads(bundle(*(each for each, _ in made)))
        assert sepsi.api.post("/v1/score", json=body).json()["rejected"] == expected(made)


@pytest.mark.parametrize("seed", range(2))
def test_in_the_live_cycle(sepsi, seed):
    """The first cycle knows the patients, so the second reads each value and Patient once."""
    made = hospital(seed)
    values = [each for each in made if each[0]["resourceType"] != "Encounter"]
    sepsi.set_time(at(NOW - 3))
    sepsi.store.put(*(each for each, _ in made if each["resourceType"] != "Observation"))
    sepsi.set_time(at(NOW - 1))
    sepsi.cycles["default"].run(sepsi.db)

    def counted(reasons):
        name = "sepsi_observations_rejected_total"
        return +Counter({each: metric(sepsi.api, name, reason=each) for each in reasons})

    # Only open Encounters are listed.
    assert counted(["ignored_class"]).total() == expected(made)["ignored_class"]
    sepsi.set_time(at(NOW))
    sepsi.store.put(*(each for each, _ in values))
    sepsi.cycles["default"].run(sepsi.db, False)

    watched = {each["subject"]["reference"] for each, fate in made if "class" in each and not fate}
    wanted = Counter(
        "not_monitored"
        if reason in ("no_stay", "future_dated") and each["subject"]["reference"] not in watched
        else reason
        for each, reason in values
        if reason
    )
    pulses = sum(not reason and "valueQuantity" in each for each, reason in values)
    assert counted({*wanted, "already_read", "no_stay"}) == wanted
    assert metric(sepsi.api, "sepsi_observations_taken_total") == pulses
