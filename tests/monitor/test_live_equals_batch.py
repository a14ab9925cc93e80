"""However data arrive, the service ends with the scores that `sepsi score` gives for them."""

from contextlib import closing
from datetime import datetime

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from sepsi.simulator import resources
from sepsi.simulator.hospital import Hospital
from sepsi.simulator.recordings import recorded_resources
from sepsi.simulator.replay import Replay
from tests.support.deployment import HOUR, START, Deployment
from tests.support.parity import assert_same_hours, file_scores, server_file_scores

LAST_HOUR = 260  # long enough for the window to roll several times
RANGES = {
    ("8867-4", "/min"): (35, 160),
    ("9279-1", "/min"): (7, 40),
    ("8480-6", "mm[Hg]"): (65, 210),
    ("8462-4", "mm[Hg]"): (30, 100),
    ("8310-5", "Cel"): (34, 41),
    ("2160-0", "umol/L"): (50, 500),
    ("777-3", "10*9/L"): (10, 300),
    ("2703-7", "mm[Hg]"): (45, 200),
    ("3150-0", "%"): (21, 100),
    ("20077-4", "cm[H2O]"): (5, 10),
    ("9187-6", "mL"): (0, 200),
    ("9267-6", "{score}"): (1, 4),
    ("9270-0", "{score}"): (1, 5),
    ("9268-4", "{score}"): (1, 6),
    ("29463-7", "kg"): (50, 100),
}


def history_of_a_patient(random):
    """(arrival hour, resource) pairs: two stays, with late results, amendments and withdrawals."""
    gap = random.choice([30, 150])
    stays = [("first", 0.4, gap), ("second", gap + 3.5, LAST_HOUR)]
    arrivals = [(0, resources.patient("p"))]
    for name, start, end in stays:
        opened = (name, "p", START + start * HOUR)
        arrivals += [(start, resources.encounter(*opened))]
        arrivals += [
            (end + random.choice([0, 5]), resources.encounter(*opened, START + end * HOUR))
        ]
    moments = [random.randrange(LAST_HOUR * 4) / 4 for _ in range(60)]
    for number in range(400):
        hour = random.choice(moments) + random.choice([0, 0, 0.1, 1])
        stay = random.choice([None, "first" if hour <= gap else "second"])
        where = {"patient": "p", "encounter": stay, "id": f"r{number}"}
        arrival = hour + random.choice([0] * 12 + [0.5, 3, 30, 120])
        if number % 40 == 0:
            dose = (random.choice([4, 30]), "ug/min", START + hour * HOUR)
            lasts = random.choice([0.5, 3, 110])
            arrivals.append((arrival, resources.infusion(*dose, **where)))
            arrivals.append(
                (arrival + lasts, resources.infusion(*dose, dose[2] + lasts * HOUR, **where))
            )
            continue
        (code, unit), limits = random.choice(list(RANGES.items()))
        for status in ["final", *random.choice([[]] * 12 + [["amended"], ["entered-in-error"]])]:
            value, time = random.randint(*limits), START + hour * HOUR
            arrivals.append(
                (arrival, resources.observation(code, value, unit, time, status=status, **where))
            )
            arrival, hour = arrival + random.choice([1, 20, 130]), hour - random.choice([0, 0, 30])
    return sorted((pair for pair in arrivals if pair[0] <= LAST_HOUR + 6), key=lambda pair: pair[0])


@settings(max_examples=6, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
@given(random=st.randoms(use_true_random=True))
def test_for_any_order_of_arrival(new_database, tmp_path, random):
    arrivals = history_of_a_patient(random)
    first_discharge = next(
        hour for hour, r in arrivals if r["id"] == "first" and "end" in r["period"]
    )
    # A closed stay is watched for a day, so what concerns it must arrive by then.
    cycles = sorted({1, *random.sample(range(LAST_HOUR), 24), LAST_HOUR + 6})
    with closing(Deployment(new_database())) as sepsi:
        for hour in cycles:
            sepsi.set_time(START + hour * HOUR)
            while arrivals and arrivals[0][0] <= hour:
                sepsi.store.put(arrivals.pop(0)[1])
            sepsi.cycle()
            if hour - 24 < first_discharge or hour == cycles[-1]:
                name = "second" if hour == cycles[-1] else "first"
                assert_same_hours(
                    sepsi.history(name), server_file_scores(sepsi.store, tmp_path)[name]
                )


def test_for_the_simulated_hospital(sepsi, tmp_path):
    hospital = Hospital(sepsi.store, beds=20)
    for hour in range(0, 150, 5):
        sepsi.set_time(START + hour * HOUR + 60)
        hospital.advance(sepsi.clock.now())
        sepsi.cycle()

    written = server_file_scores(sepsi.store, tmp_path)
    active = [stay["encounter"] for stay in sepsi.get("/v1/scores")["items"]]

    assert len(active) >= 15
    for name in active:
        assert_same_hours(sepsi.history(name), written[name])


def test_for_real_stays(deploy, test_data, tmp_path):
    """MIMIC's stays lie decades apart, so the clock jumps to wherever something is happening."""
    folder = test_data / "mimic-demo-fhir"
    written = file_scores([folder], tmp_path, "--site", "mimic")
    sepsi = deploy(site="mimic", retention_days=36500, reread_hours=72)
    replay = Replay(sepsi.store, recorded_resources([folder]))
    moments = {replay.start - HOUR, replay.end + HOUR}
    for rows in list(written.values())[::6]:
        moments.update(datetime.fromisoformat(row["time"]).timestamp() for row in rows[5::90])
    for moment in sorted(moments):
        sepsi.set_time(moment)
        replay.advance(moment)
        sepsi.cycle()

    assert len(written) == 275 + 50  # admissions and emergency-only visits, by the data's README
    for name, rows in written.items():
        assert_same_hours(sepsi.history(name), rows)
