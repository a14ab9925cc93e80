import numpy as np
import pytest

from sepsi.clinical.record.measurements import key_of
from sepsi.clinical.signals import SIGNALS
from sepsi.clinical.stays.stay import assign
from sepsi.monitor.feed.inbox import replay
from sepsi.monitor.record.roster import Roster
from sepsi.runtime.clock import Clock
from sepsi.simulator.feed import FeedStore
from sepsi.simulator.hospital import Hospital
from sepsi.store.database import one
from sepsi.store.record import messages
from sepsi.store.record.measurements import load_measurements
from sepsi.store.record.sources import load_sources
from tests.support import deployment
from tests.support.deployment import HOUR, START
from tests.support.feed import FeedDeployment
from tests.support.messages import SEPTIC, adt, message, obx, oru, pid, pv1, stamp, vitals

LACTATE = "2524-7"


@pytest.fixture
def feeding(new_database):
    running = []

    def start(address=None, **options):
        running.append(FeedDeployment(address or new_database(), **options))
        return running[-1]

    yield start
    for each in reversed(running):
        each.close()


def stored(sepsi, signal):
    """The values that belong to a stay."""
    stays = [each.stay for each in Roster.load(sepsi.db, sepsi.source, 0, None).live]
    since = {key_of(name): 0 for stay in stays for name in stay.patients}
    values = load_measurements(sepsi.db, sepsi.source, since)
    own = (assign(stays, values) >= 0) & (values.signal == SIGNALS[signal].id)
    return np.sort(values.value[own]).tolist()


def test_a_result_raises_its_alert_and_a_deletion_takes_it_back(feeding):
    sepsi = feeding()
    sepsi.send(adt("A01", 0), vitals(0.5), hour=1)
    assert (sepsi.stays(), sepsi.urgent()) == ([("V1", "active", "4W", "12-A")], [])

    sepsi.send(septic := vitals(1.5, SEPTIC, order="O1"), hour=1.6)
    assert sepsi.urgent() == ["raised"]

    sepsi.send(oru(1.5, order="O1", f25="X"), hour=1.7)
    sepsi.send(septic)
    assert sepsi.urgent() == ["raised", "retracted"]
    assert stored(sepsi, "heart_rate") == [72]


def test_messages_mean_the_same_one_at_a_time_and_on_another_replica(feeding):
    first = feeding()
    second = feeding(first.address, store=first.store)
    sent = [
        oru(1, obx(LACTATE, 4), visit="", order="O1"),  # before its admission
        adt("A01", 0),
        oru(1, obx(LACTATE, 3, status="P"), order="O1"),  # overtaken by the final result
        oru(2, obx(LACTATE, 9), order="O2"),
        adt("A02", 2, place="5E^1"),
        adt("A40", 3, "MRG|1001^^^GENERAL", patient="7"),
        oru(2, obx(LACTATE, 1, status="C"), order="O3", patient="7"),
        adt("A12", 3, patient="7"),
        adt("A03", 4, patient="7"),
    ]
    for number, each in enumerate(sent):
        (first, first, second)[number % 3].send(each, hour=4)

    assert first.stays() == [("V1", "discharged", "4W", "12-A")]
    assert stored(first, "lactate") == [1, 4]

    first.cycle(100)
    first.send(oru(2, obx(LACTATE, 2), patient="7"), adt("A08", 100, patient="7"))
    assert first.stays() == [("V1", "discharged", "4W", "12-A")]


def test_an_outpatient_who_is_admitted_is_stored_whole(feeding):
    sepsi = feeding()
    sepsi.send(adt("A04", 0, kind="O"), hour=1)
    sepsi.send(adt("A06", 1))

    assert Roster.load(sepsi.db, "hl7", 0, None).records.people["1001"].name == "Ada Rossi"


def test_a_quiet_feed_fails_while_hours_advance(feeding):
    sepsi = feeding()
    sepsi.send(adt("A01", 0), vitals(1), hour=1)
    sepsi.cycle()
    assert sepsi.api.get("/readyz").json()["feed"]["state"] == "ok"

    sepsi.cycle(3)

    [source] = sepsi.api.get("/readyz").json()["feed"]["sources"]
    assert (source["state"], "quiet" in source["problem"]) == ("down", True)
    assert len(sepsi.history("V1")) == 4


def test_a_fixed_site_file_takes_what_was_refused_or_unmapped(feeding, tmp_path):
    sepsi = feeding()
    local = oru(2, obx(LACTATE, 5)).replace("+0000", "")
    sepsi.send(adt("A01", 0), local, oru(1, obx("LAC^^LAB", 2, "mmol/L")), "hello", hour=3)
    sepsi.cycle()
    assert stored(sepsi, "lactate") == []
    assert 'sepsi_messages_kept{source="hl7",state="refused"} 2' in sepsi.api.get("/metrics").text

    (site := tmp_path / "site.toml").write_text('timezone = "UTC"\n[codes.LAB]\nLAC = "lactate"')
    fixed = feeding(sepsi.address, store=sepsi.store, site=str(site))
    fixed.cycle()
    fixed.cycles["hl7"].receive(fixed.db)
    assert stored(fixed, "lactate") == [2]
    assert replay(fixed.db, "hl7", fixed.feed) == (1, 1)
    fixed.cycle()
    assert stored(fixed, "lactate") == [2, 5]


def test_a_message_that_fails_to_apply_holds_up_no_other(feeding):
    sepsi = feeding()
    sepsi.db.execute("ALTER TABLE stays ADD CHECK (id != 'V2')")
    sepsi.send(*(adt("A01", 0, patient=n, visit=f"V{n}") for n in "123"), hour=1)

    assert [stay[0] for stay in sepsi.stays()] == ["V1", "V3"]
    assert len(messages.refused(sepsi.db)) == 1


def test_messages_follow_retention_but_for_what_describes_a_long_stay(feeding):
    sepsi = feeding(retention_days=2)
    sepsi.send(adt("A01", 0), vitals(1), "hello", adt("A04", 0, patient="2", kind="O", visit="V2"))
    sepsi.send(vitals(40), hour=40)
    sepsi.cycle(50)

    assert one(sepsi.db, "SELECT count(*) FROM messages") == 2
    sepsi.send(adt("A02", 50, place="5E"))
    assert len(sepsi.history("V1")) == 51


@pytest.mark.parametrize("first", ["feed", "fhir"])
def test_a_feed_and_fhir_double_nothing(feeding, first):
    sepsi = feeding(with_fhir=True, reread_hours=0)
    who = {"patient": "MRN-p-e1"}
    sepsi.set_time(START + 1.6 * HOUR)

    def by_feed():
        sepsi.send(adt("A01", 0, **who), vitals(1.5, SEPTIC, **who))
        sepsi.send(oru(1, obx("9187-6", 40), **who), oru(1.2, obx(LACTATE, 3), **who))

    def by_fhir():
        sepsi.admit("e1")
        sepsi.chart("e1", 1.5, deployment.SEPTIC)
        sepsi.observe("e1", 1, "9187-6", 40, "mL")
        sepsi.cycle()

    for step in (by_feed, by_fhir) if first == "feed" else (by_fhir, by_feed):
        step()
        assert sepsi.urgent().count("raised") == 1
    sepsi.cycle(1.9)  # reads the server's record again

    assert [stay[:2] for stay in sepsi.stays()] == [("e1", "active")]
    assert set(sepsi.urgent()) <= {"raised", "updated"}
    assert sepsi.urgent().count("raised") == 1
    assert [stored(sepsi, name) for name in ("urine_output", "heart_rate", "lactate")] == [
        [40],
        [134],
        [3],
    ]


def test_the_same_number_with_another_birth_date_is_not_linked(feeding):
    sepsi = feeding(with_fhir=True)
    sepsi.admit("e1", born="1990-05-05")
    sepsi.send(adt("A01", 0, patient="MRN-p-e1"), hour=1)
    sepsi.cycle(3)

    assert [stay[0] for stay in sepsi.stays()] == ["e1", "feed:V1"]
    assert len(sepsi.history("feed:V1")) == 4


def test_messages_are_applied_during_a_pull_and_the_server_hears_nothing_of_them(feeding):
    sepsi = feeding(with_fhir=True, reread_hours=0)
    sepsi.admit("e1")
    sepsi.cycle(1)
    source = sepsi.cycles["default"].source
    begin = source.open

    def open_and_send(offered):
        sepsi.send(adt("A01", 0), vitals(1.5, SEPTIC), hour=1.6, read=False)
        return begin(offered)

    source.open = open_and_send
    sepsi.cycle()
    assert sepsi.urgent() == ["raised"]

    sepsi.cycle(2)
    asked = str(sepsi.server.requests)
    assert ("p-e1" in asked, "feed" in asked) == (True, False)


def test_a_feeds_doses_count_where_the_server_shows_none(feeding):
    sepsi = feeding(with_fhir=True)
    for number in range(20):  # enough to tell that the server has none
        sepsi.admit(f"e{number}")
    sepsi.cycle(1)
    assert load_sources(sepsi.db)["default"].treatment.known == set()

    dose = f"RXA|||{stamp(1)}||^Ceftriaxone|2|g"
    sepsi.send(adt("A01", 0), message("RAS^O17", 1, pid(), pv1(), "ORC|RE|M1", dose))
    sepsi.cycle(full=False)

    assert load_sources(sepsi.db)["default"].treatment.known == {"doses"}


def test_the_simulated_hospital_gives_the_same_by_feed_by_fhir_and_by_both(feeding, deploy):
    store = FeedStore(Clock(START, speed=0))
    hospital = Hospital(store, beds=10)
    by_fhir, by_feed = deploy(store=store), feeding(store=store)
    by_both = feeding(store=store, with_fhir=True)
    for hour in (0, 4, 9):
        by_fhir.set_time(START + hour * HOUR)
        hospital.advance(store.clock.now())
        sent = [store.outbox.popleft() for _ in range(len(store.outbox))]
        by_feed.send(*sent)
        by_feed.cycle()
        by_fhir.cycle()
        by_both.cycle()
        by_both.send(*sent)

    def told(sepsi):
        scores = {
            stay[0]: [
                {n: s["value"] for n, s in h["scores"].items()} for h in sepsi.history(stay[0])
            ]
            for stay in FeedDeployment.stays(sepsi)
        }
        query = """SELECT stays.id, score, priority, severity, triggers, alerts.closed_at
                   FROM alerts JOIN stays ON stay = pk ORDER BY 1, 2, alerts.id"""
        return FeedDeployment.stays(sepsi), scores, sepsi.db.execute(query).fetchall()

    expected = told(by_fhir)
    assert any(alert[2] == "high" for alert in expected[2])
    assert told(by_feed) == expected
    assert told(by_both) == expected
