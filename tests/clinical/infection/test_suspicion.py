import random

import pytest

from sepsi.clinical.infection.suspicion import suspected_periods, suspicions
from tests.support.care import at, care_of, culture, dose, order


@pytest.mark.parametrize(
    ("events", "in_retrospect", "at_the_time"),
    [
        # Seymour's windows
        ([culture(10), dose(82)], 10, [(82, 154)]),
        ([culture(10), dose(82.1)], None, []),
        ([dose(10), culture(34)], 10, [(34, 106)]),
        ([dose(10), culture(34.1)], None, []),
        ([culture(10), order(14, recorded=12)], 10, [(12, 84)]),
        ([culture(10)], None, []),
        ([dose(10), dose(20)], None, []),
        ([culture(10, "MRSA screen"), dose(11)], None, []),
        # A culture during an older course
        ([*map(dose, (0, 24, 48, 72)), culture(60)], 60, [(60, 132)]),
        # Prophylaxis
        ([culture(10), order(11, "Cefazolin"), dose(11, "Cefazolin")], None, []),
        ([culture(10), dose(11, "Cefazolin"), dose(11.2, "Cefazolin")], None, []),
        ([culture(10), dose(11, "Cefazolin"), dose(19, "Cefazolin")], 10, [(19, 91)]),
        ([culture(10), order(11, "Cefazolin", end=130)], 10, [(11, 83)]),
        ([culture(10), dose(11, "Vancomycin pre-op")], None, []),
        # Doses that were not given
        ([culture(10), dose(11, status="not_given")], None, []),
        ([culture(10), order(11), dose(12, status="not_given")], None, [(11, 12)]),
        (
            [culture(10), order(11), dose(12, status="not_given"), dose(20)],
            10,
            [(11, 12), (20, 83)],
        ),
    ],
)
def test_suspected_infection(events, in_retrospect, at_the_time):
    care = care_of(*events)
    assert next((each.time for each in suspicions(care)), None) == at(in_retrospect)
    assert suspected_periods(care) == [(at(since), at(until)) for since, until in at_the_time]


@pytest.mark.parametrize("seed", range(40))
def test_what_is_known_at_the_time_owes_nothing_to_later_events(seed):
    chance = random.Random(seed)

    def any_event():
        hour, drug = chance.uniform(0, 200), chance.choice(["Cefazolin", "Meropenem"])
        ordered = order(hour + chance.uniform(0, 9), drug, recorded=hour)
        withheld = dose(hour, drug, status="not_given")
        return chance.choice([culture(hour), dose(hour, drug), ordered, withheld])

    def holds(events, time):
        return any(since <= time < until for since, until in suspected_periods(care_of(*events)))

    events = [any_event() for _ in range(14)]
    for now in map(at, range(0, 280, 7)):
        known = [each for each in events if (each.recorded or each.time) <= now]
        assert holds(known, now) == holds(events, now)
