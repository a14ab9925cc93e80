import itertools
import json
import threading
from contextlib import contextmanager

import pytest

from sepsi.monitor.polling.pull_queue import PullQueue
from sepsi.monitor.schedule import Puller
from sepsi.sources.fhir.pull.notifications import measured_patients
from sepsi.store.database import connect, one
from sepsi.store.record import sources
from tests.support.deployment import HOUR, SEPTIC, START
from tests.support.processes import wait_until

ENDPOINT = "/v1/notifications/default"


def about(patient, kind="Observation"):
    return {"resourceType": kind, "subject": {"reference": f"Patient/{patient}"}}


def bundle(*resources):
    return {"resourceType": "Bundle", "entry": [{"resource": each} for each in resources]}


def cycles(sepsi):
    return one(sepsi.db, "SELECT sum(value) FROM metrics WHERE name = 'sepsi_cycles_total'") or 0


@contextmanager
def leading(sepsi):
    """The scheduler's own loop, once its first cycle is over."""
    stop, before = threading.Event(), cycles(sepsi)
    puller = Puller(sepsi.cycles["default"], sepsi.address, stop)
    thread = threading.Thread(target=puller.run)
    thread.start()
    try:
        wait_until(lambda: cycles(sepsi) > before)
        notifier = sepsi.client("notifier")
        notifier.puller = puller
        yield notifier
    finally:
        stop.set()
        thread.join()


@pytest.mark.parametrize(
    ("body", "patients"),
    [
        (about("a"), {"a"}),
        (about("a/_history/2", "MedicationAdministration"), {"a"}),
        (bundle({"resourceType": "SubscriptionStatus"}, about("a"), about("b")), {"a", "b"}),
        (bundle(about("a"), None), set()),
        (bundle(about("a"), about("b", "Encounter")), set()),
        (about("a\x00"), set()),
        ({"resourceType": "Observation", "subject": 7}, set()),
        ([], set()),
    ],
)
def test_whom_a_notification_is_about(body, patients):
    assert measured_patients(json.dumps(body).encode()) == patients


def test_each_way_of_notifying_is_taken_and_the_key_can_do_nothing_else(sepsi):
    notifier = sepsi.client("notifier")
    with connect(sepsi.address) as leader:
        sources.try_to_lead(leader, "default")
        for method, path, body, asked in [
            ("POST", "", None, ""),
            ("POST", "?patient=Patient/a", None, "a"),
            ("POST", "", json.dumps(about("b")), "b"),
            ("PUT", "/Observation/1", json.dumps(about("c")), "c"),
            ("POST", "/Observation", "<Observation/>", ""),
            ("DELETE", "/Observation/1", None, ""),
        ]:
            assert notifier.request(method, ENDPOINT + path, content=body).status_code == 200
            assert sources.pulls_requested(leader, "default", 30) == {asked}
        assert sepsi.client().post(ENDPOINT).status_code == 401
        assert notifier.post("/v1/notifications/elsewhere").status_code == 404
        assert sources.pulls_requested(leader, "default", 0.05) == set()
    for path in ("/v1/scores", "/v1/alerts", "/fhir/Flag?patient=a"):
        assert notifier.get(path).status_code == 403


def test_a_burst_of_notifications_brings_the_alert_in_few_pulls(sepsi):
    sepsi.admit("s")
    sepsi.chart("s", 0.5)
    sepsi.set_time(START + 1.5 * HOUR)
    with leading(sepsi) as notifier:
        with sources.only_cycle(sepsi.db, "default"):  # a pull is under way throughout the burst
            for observation in sepsi.chart("s", 1.4, SEPTIC) * 4:
                notifier.put(f"{ENDPOINT}/Observation/{observation['id']}", json=observation)
        wait_until(lambda: sepsi.changes("qsofa") == [("s", "raised")])
    assert cycles(sepsi) <= 3


def test_on_a_per_patient_server_only_the_notified_patient_is_pulled(deploy):
    sepsi = deploy(profile="epic", fhir={"census": "pushed"})
    for name in "stu":
        sepsi.admit(name)
        sepsi.chart(name, 0.5)
    sources.change_census(sepsi.db, "default", [f"Patient/p-{name}" for name in "stu"], None)
    sepsi.set_time(START + 1.2 * HOUR)
    with leading(sepsi) as notifier:
        sepsi.server.requests.clear()
        sepsi.set_time(START + 1.5 * HOUR)
        sepsi.chart("t", 1.4, SEPTIC)
        notifier.post(ENDPOINT)
        notifier.post(ENDPOINT, json=about("outpatient"))
        notifier.post(ENDPOINT, json=sepsi.chart("s", 1.4, SEPTIC)[0])
        wait_until(lambda: sepsi.changes("qsofa"))

    assert (sepsi.changes("qsofa"), cycles(sepsi)) == ([("s", "raised")], 1)
    assert {dict(each.params).get("patient") for each in sepsi.server.requests} == {None, "p-s"}
    assert sources.load_sources(sepsi.db)["default"].succeeded_at == START + 1.2 * HOUR
    sepsi.cycle()
    assert sepsi.changes("qsofa") == [("s", "raised"), ("t", "raised")]


def per_patient_ward(deploy, names):
    sepsi = deploy(profile="epic", fhir={"census": "pushed"})
    for name in names:
        sepsi.admit(name)
        sepsi.chart(name, 0.5)
    sources.change_census(sepsi.db, "default", [f"Patient/p-{name}" for name in names], None)
    sepsi.cycle(1.2)
    return sepsi


def test_a_notified_patient_is_alerted_in_a_pause_wherever_the_cycle_is(deploy, monkeypatch):
    """Each pause is an hour later than the cycle's start, and has another patient to pull."""
    monkeypatch.setattr("sepsi.monitor.polling.pull.PATIENTS_PER_PAUSE", 2)
    sepsi, notified = per_patient_ward(deploy, "abcdefg"), []
    sepsi.chart("a", 1.4, SEPTIC)  # read in the first step, and never notified

    def pause(pull_for):
        if name := next((each for each in "gbcf" if each not in notified), None):
            sepsi.set_time(START + 2.5 * HOUR)
            sepsi.chart(name, 2.4, SEPTIC)
            assert pull_for({f"p-{name}", "stranger"}) == {f"p-{name}"}
            notified.append(name)
            assert sepsi.changes("qsofa") == [(each, "raised") for each in notified]

    sepsi.set_time(START + 1.5 * HOUR)
    assert sepsi.cycles["default"].run(sepsi.db, pause=pause).outcome == "ok"
    assert sepsi.changes("qsofa") == [(each, "raised") for each in "gbcfa"]
    assert {each["time"] for each in sepsi.get("/v1/scores")["items"]} == {"2027-01-01T03:00:00Z"}


def test_a_notification_during_a_cycle_is_served_before_its_end(deploy):
    sepsi = per_patient_ward(deploy, "st")
    with leading(sepsi) as notifier:
        sepsi.set_time(START + 1.5 * HOUR)
        sepsi.server.requests.clear()
        notifier.post(ENDPOINT, json=about("p-t"))
        wait_until(lambda: sepsi.server.requests)
        slow = sepsi.server.faults.add("slow", resource_type="Encounter", seconds=1)
        notifier.puller.due.set()
        wait_until(lambda: slow.hits)
        sepsi.chart("s", 1.4, SEPTIC)
        notifier.post(ENDPOINT, json=sepsi.chart("t", 1.4, SEPTIC)[0])
        wait_until(lambda: len(sepsi.changes("qsofa")) == 2)
    # The cycle itself would have come to `s` first.
    assert sepsi.changes("qsofa") == [("t", "raised"), ("s", "raised")]


def test_a_request_that_comes_during_a_pull_of_everyone_outlasts_it():
    requests = PullQueue(by_patient=True)
    requests.add({""})
    requests.pulling_everyone()
    assert not requests.everyone_due(0)
    requests.add({"", "a"})
    requests.pulled_everyone(0, 1)
    assert (requests.patients_due(2), requests.everyone_due(301)) == ({"a"}, True)


@pytest.mark.parametrize(
    ("by_patient", "pull_took", "rest"), [(False, 100, 0.5), (True, 10, 300), (True, 100, 400)]
)
def test_a_request_for_everyone_waits_its_turn_and_is_not_forgotten(by_patient, pull_took, rest):
    requests = PullQueue(by_patient)
    requests.pulled_everyone(-pull_took, 0)
    assert not requests.everyone_due(1e6)
    requests.add({"stranger"})
    requests.pulled_patients(set(), 0)
    assert [requests.everyone_due(rest + lag) for lag in (-0.1, 0)] == [False, True]


def test_a_burst_for_one_patient_waits_half_a_second_and_another_patient_does_not():
    requests = PullQueue(by_patient=True)
    requests.add({"a"})
    requests.pulled_patients({"a"}, 10)
    requests.add({"a"})
    assert [requests.patients_due(now) for now in (10.4, 10.5)] == [set(), {"a"}]
    requests.add({"b"})
    assert requests.patients_due(10) == {"a", "b"}


def test_a_late_antibiotic_escalates_although_notifications_never_stop(deploy, monkeypatch):
    sepsi = per_patient_ward(deploy, "ab")
    sepsi.chart("a", 1.3, SEPTIC)
    sepsi.cycle(1.4)
    (raised,) = sepsi.get("/v1/alerts", priority="high")["items"]
    path = f"/v1/alerts/{raised['alert']['id']}"
    sepsi.api.post(f"{path}/confirm").raise_for_status()
    others = ({"p-b", f"p-{number}"} for number in itertools.count())
    monkeypatch.setattr(sources, "pulls_requested", lambda *_: next(others))

    with leading(sepsi):
        sepsi.set_time(START + 2.5 * HOUR)
        wait_until(lambda: sepsi.get(path)["escalated"])
