"""Orders, cultures and doses from a live server, and the clock that they fill in."""

import re

import pytest

from sepsi.clinical.record.facts import Event, Term
from sepsi.monitor.polling.treatment import WaitingForCare
from sepsi.simulator import care_resources as care
from sepsi.simulator.auth import ClientSecret
from sepsi.store.alerting.bundles import bundle_history
from sepsi.store.record.events import load_events, save_events
from tests.support.deployment import HOUR, SEPTIC, START

ABOUT = {"patient": "p-a", "encounter": "a"}
TYPES = ("ServiceRequest", "MedicationRequest", "DiagnosticReport", "Specimen", "Procedure")
BY_PATIENT = {"fhir": {"census": "Group/ward"}}


def at(hour):
    return START + hour * HOUR


def septic(deploy, others=0, vitals=SEPTIC, **settings):
    """The alert is raised at hour 2."""
    service = deploy(**settings)
    names = ["a", *(f"well-{number}" for number in range(others))]
    for name in names:
        service.admit(name)
        service.chart(name, 1.9, **{"vitals": vitals} if name == "a" else {})
    members = [{"entity": {"reference": f"Patient/p-{name}"}} for name in names]
    service.store.put({"resourceType": "Group", "id": "ward", "member": members})
    service.cycle(2)
    (raised,) = service.get("/v1/alerts", priority="high", limit=1)["items"] or [None]
    service.path = f"/v1/alerts/{raised['alert']['id'] if raised else 0}"
    return service


def post(service, hour, action, **body):
    service.set_time(at(hour))
    service.api.post(f"{service.path}/{action}", json=body).raise_for_status()


def chart(service, hour, *resources):
    service.set_time(at(hour))
    service.store.put(*resources)


def bundle(service):
    return service.get(f"{service.path}/care-bundle")


def states(service):
    return {item["name"]: item["state"] for item in bundle(service)["items"]}


def escalations(service):
    return [each for each in service.events() if each["change"] == "escalated"]


def cards(service):
    call = {"hook": "patient-view", "context": {"patientId": "p-a"}}
    return service.api.post("/cds-services/sepsis-alert", json=call).json()["cards"]


@pytest.mark.parametrize("profile", ["generic", "epic", "oracle"])
def test_items_follow_the_record_and_its_corrections(deploy, profile):
    service = septic(deploy, profile=profile, **BY_PATIENT)
    assert bundle(service)["started_at"] == "2027-01-01T02:00:00Z"
    sample, dose = (
        care.report("Blood culture", at(2.1), **ABOUT),
        care.dose("Meropenem", 1000, at(2.4), **ABOUT),
    )
    chart(service, 2.2, sample, care.medication_order("Meropenem", at(2.2), **ABOUT))
    service.cycle(2.25)
    antibiotics = bundle(service)["items"][2]
    assert states(service)["cultures"] == "done"
    assert (antibiotics["state"], antibiotics["minutes_left"]) == ("due", 45)
    assert antibiotics["ordered"] == "2027-01-01T02:12:00Z"

    chart(service, 2.4, dose, sample | {"status": "entered-in-error"})
    service.cycle(2.5)
    assert (states(service)["cultures"], states(service)["antibiotics"]) == ("due", "done")
    service.store.delete("MedicationAdministration", dose["id"])
    service.cycle(2.75)
    assert states(service)["antibiotics"] == "due"


def test_a_confirmed_patients_late_antibiotic_escalates_once_as_it_falls_due(deploy):
    service = septic(deploy)
    post(service, 2.1, "confirm")
    waiting = WaitingForCare("default", service.clock)
    service.cycle(2.98, full=False)
    assert cards(service)[0]["summary"] == "Sepsis confirmed: antibiotics due in 2 min, and 3 more"
    assert WaitingForCare("default", service.clock).due(service.db) == set()
    service.set_time(at(3) + 1)
    service.cycles["default"].run_for(service.db, waiting.due(service.db))
    (event,) = escalations(service)
    service.cycle(4)
    assert escalations(service) == [event]
    assert event["detail"] == {"reason": "antibiotics_overdue", "due": "2027-01-01T03:00:00Z"}
    assert (event["alert"]["state"], event["alert"]["escalated"]) == ("confirmed", True)
    assert cards(service)[0]["indicator"] == "critical"


@pytest.mark.parametrize(
    ("why", "state"),
    [
        ("unconfirmed", "overdue"),
        ("silent", "overdue"),
        ("marked", "not_indicated"),
        ("dismissed", "not_needed"),
        ("comfort_care", "not_needed"),
        ("doses fail", "unknown"),
    ],
)
def test_what_does_not_escalate(deploy, tmp_path, why, state):
    (site := tmp_path / "site.toml").write_text(f"alerts.silent = {str(why == 'silent').lower()}")
    service = septic(deploy, site=str(site))
    service.path = f"/v1/alerts/{bundle_history(service.db, START, at(9))[0].alert}"
    post(service, 2.1, "acknowledge" if why == "unconfirmed" else "confirm")
    if why == "marked":
        item = f"{service.path}/care-bundle/antibiotics/not-indicated"
        assert service.api.put(item, json={"reason": " "}).status_code == 422
        assert service.client("reader").put(item, json={"reason": "No"}).status_code == 403
        service.api.put(item, json={"reason": "Given by the ambulance"}).raise_for_status()
        assert "not_indicated" in {each["action"] for each in service.get("/v1/audit")["items"]}
    elif why == "dismissed":
        post(service, 2.2, "dismiss", reason="Pancreatitis")
    elif why == "comfort_care":
        chart(service, 2.2, care.order("Comfort measures only", at(2.2), **ABOUT))
    elif why == "doses fail":
        service.server.faults.add("outage", resource_type="MedicationAdministration", status=403)
    service.cycle(3.5, expect=None)
    assert (states(service)["antibiotics"], escalations(service)) == (state, [])
    assert bundle(service)["ending"] == (why if state == "not_needed" else None)
    assert len(service.get("/v1/care-bundles")["items"]) == (
        why != "silent" and state != "not_needed"
    )


def test_shock_starts_no_clock_until_a_sign_of_infection_or_a_confirmation(deploy):
    service = septic(deploy, vitals=SEPTIC | {"celsius": 37})
    assert service.api.get(f"{service.path}/care-bundle").status_code == 404
    assert "no sign of infection" in cards(service)[0]["detail"]
    post(service, 2.5, "confirm")
    assert (bundle(service)["cause"], bundle(service)["started_at"][11:16]) == (
        "confirmation",
        "02:30",
    )
    post(service, 2.6, "dismiss", reason="By mistake")
    post(service, 2.7, "confirm")
    assert (bundle(service)["running"], bundle(service)["started_at"][11:16]) == (True, "02:30")


def test_a_confirmed_patient_stays_on_the_board_when_the_triggers_clear(deploy):
    service = septic(deploy, vitals=SEPTIC | {"celsius": 37})
    post(service, 2.1, "confirm")
    for hour in (3.5, 4.5, 8, 12):
        service.chart("a", hour)
    service.cycle(14)
    browser, key = service.client(), service.api.headers["Authorization"].split()[1]
    browser.post("/sign-in", data={"key": key}, headers={"Origin": service.url})
    page = browser.get("/", params={"group": "confirmed"}).text
    assert (service.get(service.path)["state"], bundle(service)["running"]) == ("resolved", True)
    assert "Triggers cleared" in page
    assert re.search("10 h 54 min overdue:</b> [^<]*antibiotics", page)
    assert "Care bundle" in browser.get("/stays/a", follow_redirects=True).text


def test_an_event_from_a_feed_is_not_looked_for_on_the_server(deploy):
    service = septic(deploy)
    save_events(
        service.db, "default", [Event("feed/1", "p-a", "dose", Term(words=("Meropenem",)), at(2))]
    )
    service.cycle(3)
    assert states(service)["antibiotics"] == "done"


@pytest.mark.parametrize("status", [401, 403])
def test_a_refused_type_costs_only_its_items_and_is_read_once_it_is_granted(deploy, status):
    service = deploy()
    for kind in TYPES:
        service.server.faults.add("outage", resource_type=kind, status=status)
    service.store.put(care.report("Blood culture", at(1), **ABOUT))
    septic(lambda: service)
    service.cycle(4)
    assert (states(service)["cultures"], states(service)["antibiotics"]) == ("unknown", "overdue")
    assert service.get("/v1/alerts")["feed"]["sources"][0]["unavailable"] == sorted(TYPES)
    service.server.faults.clear()
    service.cycle(5)
    assert states(service)["cultures"] == "done"


def test_a_hospital_whose_server_never_shows_a_dose_has_no_overdue_antibiotic(deploy):
    service = septic(deploy, others=19)
    post(service, 2.1, "confirm")
    service.cycle(4)
    assert (states(service)["antibiotics"], escalations(service)) == ("unknown", [])
    chart(service, 4, care.dose("Paracetamol", 1000, at(4), patient="p-well-0", encounter="well-0"))
    service.cycle(4.1)
    assert (states(service)["antibiotics"], len(escalations(service))) == ("overdue", 1)


def test_a_client_that_lacks_some_scopes_still_gets_a_token(deploy):
    granted = "Patient Encounter Observation Condition Location MedicationAdministration Medication"
    scopes = [f"system/{kind}.read" for kind in (*granted.split(), "Specimen", "ServiceRequest")]
    auth = ClientSecret("sepsi", "secret", scopes=scopes)
    service = septic(deploy, auth=auth, fhir={"client_id": "sepsi", "client_secret": "secret"})
    assert states(service)["antibiotics"] == "due"
    assert auth.issued == 2  # without the further scopes, and then with the one that is granted


def test_one_patient_at_a_time_only_those_with_an_alert_are_asked_for(deploy):
    def asked(service, hour):
        service.server.requests.clear()
        service.cycle(hour)
        return sum(
            any(f"/{kind}" in str(each) for kind in TYPES) for each in service.server.requests
        )

    service = septic(deploy, others=5, profile="epic", **BY_PATIENT)
    assert asked(service, 2.001) == len(TYPES)


def test_stays_that_are_open_at_an_upgrade_are_read_from_their_start(deploy):
    service = deploy()
    service.admit("a", -24 * 20)
    service.chart("a", 0)
    old = care.medication_order("Meropenem", at(-24 * 19), **ABOUT)
    service.store.put(old, care.dose("Meropenem", 1000, at(-24 * 19), **ABOUT))
    service.cycle(1)
    service.db.execute(
        "DELETE FROM events; UPDATE sources SET site_digest = NULL, treatment_json = '{}'"
    )
    service.cycle(2)
    assert {e.kind for e in load_events(service.db, "default", ["p-a"])} == {
        "medication_order",
        "dose",
    }
