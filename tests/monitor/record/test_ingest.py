"""Moves, events and flags reach the stored record from a live source, and can be withdrawn."""

from sepsi.simulator import resources
from sepsi.store.record.roster import load_stays
from tests.support.deployment import HOUR, START


def stay_of(sepsi):
    [monitored] = load_stays(sepsi.db, "default", 0)
    return monitored.stay


def rows(sepsi, query):
    return sepsi.db.execute(query).fetchall()


def test_a_dose_is_kept_until_it_is_withdrawn_or_moved_to_someone_else(sepsi):
    sepsi.admit("a")
    doses = [
        resources.infusion(0.1, "ug/kg/min", START + at, START + at + 600, patient=patient)
        for at, patient in [(600, "p-a"), (1800, "p-a"), (600, "outpatient")]
    ]
    sepsi.store.put(*doses)
    sepsi.cycle(1)
    query = "SELECT encounter, kind, rate FROM analytics_events"
    assert rows(sepsi, query) == [("a", "infusion", 0.1)] * 2

    sepsi.store.put(
        doses[0] | {"status": "entered-in-error"},
        doses[1] | {"subject": {"reference": "Patient/outpatient"}},
    )
    sepsi.cycle(2)

    assert rows(sepsi, "SELECT count(*) FROM events") == [(0,)]


def test_a_transfer_is_kept_with_its_setting_and_only_a_new_setting_is_rescored(sepsi):
    wards = {"a": "Medical A", "b": "Medical B", "c": "Medical ICU"}
    sepsi.store.put(*(resources.location(*each) for each in wards.items()))

    def transfer(*hours):
        times = [START + hour * HOUR for hour in hours]
        sepsi.admit("s", locations=zip(wards, times, [*times[1:], None], strict=False))

    transfer(0)
    sepsi.chart("s", 0.5)
    sepsi.cycle(9.1)
    transfer(0, 4.5)
    assert sepsi.cycle(9.2).hours_scored == 0
    transfer(0, 4.5, 7.5)
    assert sepsi.cycle(9.3).hours_scored == 3  # those that end at 8, 9 and 10

    assert rows(sepsi, "SELECT ward, setting FROM analytics_moves ORDER BY started_at") == [
        ("Medical A", "unknown"),
        ("Medical B", "unknown"),
        ("Medical ICU", "intensive_care"),
    ]


def test_a_flag_from_an_observation_outlasts_a_reread_of_the_conditions(deploy):
    sepsi = deploy(reread_hours=0)
    sepsi.admit("a", born="1995-01-01")
    pregnant = resources.observation("82810-3", 0, None, START, patient="p-a", encounter="a")
    del pregnant["valueQuantity"]
    pregnant["valueCodeableConcept"] = resources.concept("http://snomed.info/sct", "77386006")
    sepsi.store.put(pregnant)

    for hour in (1, 100, 101):
        sepsi.cycle(hour)
        assert "pregnant" in [flag.name for flag in stay_of(sepsi).flags]

    sepsi.store.put(pregnant | {"status": "entered-in-error"})
    sepsi.cycle(102)
    assert stay_of(sepsi).flags == ()
