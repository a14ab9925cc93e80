"""RiskAssessments and Flags, as read from the API and as written to the hospital's server."""

import time
from contextlib import closing
from dataclasses import replace
from urllib.parse import parse_qs

import pytest
from fhir.resources.R4B import get_fhir_model_class

from sepsi.alerts.delivery import dispatcher, targets
from sepsi.runtime.clock import Clock
from sepsi.simulator import resources
from sepsi.simulator.auth import ClientSecret
from sepsi.simulator.store import ResourceStore
from sepsi.sources.fhir.outgoing import risk_assessment
from sepsi.sources.fhir.reading.references import reference_to
from sepsi.store.history.retention import Cutoffs, purge_stays
from tests.support.deployment import HOUR, SEPTIC, START, WELL, lead_model
from tests.support.medplum import medplum_server
from tests.support.ward import Dispatchers, act, fall_ill

WRITING = {"write_flags": True, "write_risks": True}


def valid(resource):
    """FHIR also forbids null and empty values, which the library lets through."""

    def full(value):
        inner = value.values() if isinstance(value, dict) else value
        nested = isinstance(value, dict | list)
        return value not in (None, "", [], {}) and (not nested or all(map(full, inner)))

    get_fhir_model_class(resource["resourceType"]).model_validate(resource)
    assert full(resource), resource
    return resource


def search(sepsi, kind, **parameters):
    bundle = valid(sepsi.get(f"/fhir/{kind}", **parameters))
    found = [e["resource"] for e in bundle.get("entry", []) if e["search"]["mode"] == "match"]
    assert (bundle["type"], bundle["total"]) == ("searchset", len(found))
    return found


def write_risks(sepsi):
    for writer in targets.risk_writers(sepsi.settings):
        with closing(writer):
            replace(writer, gap=0).run(sepsi.db)


def puts(sepsi, kind):
    return [r for r in sepsi.server.requests if (r.method, r.resource_type) == ("PUT", kind)]


def test_scores_are_read_as_a_risk_assessment(hospital):
    sepsi = hospital()
    fall_ill(sepsi, "s", "other", hour=1.5)
    sepsi.store.put(resources.encounter("icu", "p-s", START + HOUR, part_of="s"))
    sepsi.cycle()
    (risk,) = search(sepsi, "RiskAssessment", patient="p-s")
    lead = sepsi.history("s")[-1]["scores"][lead_model()]

    assert risk["prediction"][0]["probabilityDecimal"] == pytest.approx(100 * lead["value"])
    assert risk["prediction"][0]["qualitativeRisk"]["coding"][0]["code"] == "high"
    assert risk["method"]["coding"][0]["version"] == lead["version"]
    assert {"text": "qSOFA 2 (alerts at 2)"} in risk["note"]
    assert sum("%" in note["text"] for note in risk["note"]) == 1  # other models give no risk
    assert risk["occurrenceDateTime"] == "2027-01-01T01:30:00Z"
    assert (risk["subject"], risk["encounter"]) == (
        {"reference": "Patient/p-s"},
        {"reference": "Encounter/s"},
    )
    for parameters in ({"encounter": "Encounter/s"}, {"encounter": "icu"}, {"subject": "p-s"}):
        assert search(sepsi, "RiskAssessment", **parameters) == [risk]
    read = sepsi.api.get(f"/fhir/RiskAssessment/{risk['id']}")
    assert (read.json(), read.headers["content-type"]) == (risk, "application/fhir+json")
    assert search(sepsi, "RiskAssessment", patient="p-s", encounter="other") == []
    trail = sepsi.get("/v1/audit", patient="default/p-s")["items"]
    assert "read_fhir" in {entry["action"] for entry in trail}

    for path, status in [("Flag", 422), ("Flag/1", 404), (f"Flag/{risk['id']}", 404)]:
        assert sepsi.api.get(f"/fhir/{path}").status_code == status
    assert sepsi.client().get("/fhir/Flag?patient=p-s").status_code == 401


def test_points_and_missing_data_are_never_given_as_a_probability(hospital):
    sepsi = hospital()
    sepsi.admit("unmeasured")
    fall_ill(sepsi, "child", born="2020-01-01")
    (child,) = search(sepsi, "RiskAssessment", encounter="child")
    (unmeasured,) = search(sepsi, "RiskAssessment", encounter="unmeasured")

    assert "probabilityDecimal" not in str(child)
    assert "prediction" not in unmeasured
    assert "no vital sign has been charted" in unmeasured["note"][0]["text"]
    sepsi.set_time(START + 20 * HOUR)
    warning = valid(sepsi.get("/fhir/Flag", encounter="unmeasured"))["entry"][0]["resource"]
    assert "The feed is down" in warning["issue"][0]["diagnostics"]


def test_a_patient_known_only_by_an_identifier_is_referred_to_by_it():
    assert reference_to("Patient", "urn:mrn|7") == {
        "type": "Patient",
        "identifier": {"system": "urn:mrn", "value": "7"},
    }


def test_a_flag_follows_its_alert_in_the_api_and_on_the_server(hospital):
    sepsi, names = hospital(fhir=WRITING), ["open", "confirmed", "dismissed", "left", "void"]
    dispatchers = Dispatchers(sepsi)
    fall_ill(sepsi, *names)
    dispatchers.run()
    assert [flag["status"] for flag in sepsi.store.all("Flag")] == ["active"] * 5
    write_risks(sepsi)
    act(sepsi, "confirmed", "confirm")
    act(sepsi, "dismissed", "dismiss", reason="Bleeding")
    sepsi.discharge("left", 1.5)
    sepsi.store.put(sepsi.store.get("Encounter", "void") | {"status": "entered-in-error"})
    sepsi.cycle(2)
    dispatchers.run()
    write_risks(sepsi)

    flags = [search(sepsi, "Flag", encounter=name)[0] for name in names]
    assert [(flag["status"], flag["period"].get("end")) for flag in flags] == [
        ("active", None),
        ("active", None),
        ("inactive", "2027-01-01T01:00:00Z"),
        ("inactive", "2027-01-01T02:00:00Z"),
        ("entered-in-error", "2027-01-01T02:00:00Z"),
    ]
    assert flags[1]["code"]["text"].startswith("Sepsis confirmed")
    assert search(sepsi, "Flag", encounter="left", status="active") == []
    assert len(sepsi.store.all("Flag")) == 5
    for flag in flags:
        written = sepsi.store.get("Flag", flag["id"])
        assert written == sepsi.get(f"/fhir/Flag/{flag['id']}") | {"meta": written["meta"]}
    risks = {r["encounter"]["reference"]: r["status"] for r in sepsi.store.all("RiskAssessment")}
    assert (risks["Encounter/left"], risks["Encounter/void"]) == ("final", "entered-in-error")

    purge_stays(sepsi.db, "default", Cutoffs(START + 99 * HOUR, START))
    assert sepsi.api.get(f"/fhir/Flag/{flags[3]['id']}").status_code == 404


@pytest.mark.parametrize(
    ("site", "fhir"),
    [
        ("", {}),
        ("[alerts]\nsilent = true", WRITING),
        ('[alerts]\nsilent_wards = ["ward a"]', WRITING),
    ],
)
def test_nothing_is_written_by_default_or_from_a_silent_ward(hospital, site, fhir):
    sepsi = hospital(site, fhir=fhir)
    fall_ill(sepsi, "s")
    Dispatchers(sepsi).run()
    write_risks(sepsi)
    assert {request.method for request in sepsi.server.requests} == {"GET"}


def test_a_model_on_trial_is_not_written():
    scores = {"next": {"value": 0.5, "version": "2", "shadow": True}, "sirs": {"value": 1}}
    hour, labels = {"lead": None, "status": "ok", "scores": scores}, {"next": "N", "sirs": "SIRS"}
    risk = valid(risk_assessment("r", "p", "s", "final", 0, hour, labels))
    assert (risk["note"], risk.get("prediction")) == ([{"text": "SIRS 1"}], None)


def test_scores_are_written_only_when_changed_and_an_outage_is_not_replayed(hospital, monkeypatch):
    monkeypatch.setattr(dispatcher, "_PAUSE_AFTER_FAILURE", 0.001)
    sepsi = hospital(fhir=WRITING)
    dispatchers = Dispatchers(sepsi)
    fall_ill(sepsi, "s", "t", hour=1.5)
    write_risks(sepsi)
    sepsi.chart("s", 1.51, WELL)
    sepsi.cycle(1.52)
    write_risks(sepsi)
    assert len(puts(sepsi, "RiskAssessment")) == 2  # too soon for s
    sepsi.cycle(1.7)
    write_risks(sepsi)
    assert len(puts(sepsi, "RiskAssessment")) == 3  # and t has not changed

    for kind in ("Flag", "RiskAssessment"):
        sepsi.server.faults.add("outage", resource_type=kind)
    act(sepsi, "s", "dismiss", reason="Pain")
    for hour in (3, 4, 5):
        sepsi.cycle(hour)
        write_risks(sepsi)
        dispatchers.run()
    assert (len(puts(sepsi, "RiskAssessment")), len(puts(sepsi, "Flag"))) == (6, 3)
    sepsi.server.faults.clear()
    sepsi.cycle(6)
    write_risks(sepsi)
    dispatchers.run()

    assert len(puts(sepsi, "RiskAssessment")) == 8
    times = [valid(risk)["occurrenceDateTime"] for risk in sepsi.store.all("RiskAssessment")]
    assert times == ["2027-01-01T06:00:00Z"] * 2
    about_s = [put.resource() for put in puts(sepsi, "Flag") if b"Encounter/s" in put.body]
    assert {flag["status"] for flag in about_s} == {"inactive"}


def test_write_scopes_are_asked_for_apart_from_those_of_the_pull(hospital):
    credentials = {"client_id": "sepsi", "client_secret": "word", "write_flags": True}
    sepsi = hospital(auth=ClientSecret("sepsi", "word"), fhir=credentials)
    fall_ill(sepsi, "s")
    Dispatchers(sepsi).run()
    grants = [each for each in sepsi.server.requests if each.path == "/auth/token"]
    reading, writing = (parse_qs(each.body.decode())["scope"][0] for each in grants)
    assert "write" not in reading
    assert writing == "system/Flag.write"
    assert len(sepsi.store.all("Flag")) == 1


def test_medplum_takes_both_and_a_repeat_makes_no_copy(hospital):
    hour = (time.time() - START) // HOUR
    with medplum_server() as medplum:
        sepsi = hospital(
            store=ResourceStore(Clock()), fhir={"url": medplum.url, "profile": "medplum", **WRITING}
        )
        sepsi.admit("s", hour - 2)
        sepsi.chart("s", hour - 1, SEPTIC)
        medplum.put(*(each for kind in sepsi.store.types() for each in sepsi.store.all(kind)))
        sepsi.cycle()
        dispatchers = Dispatchers(sepsi)
        dispatchers.run()
        write_risks(sepsi)
        assert [flag["status"] for flag in medplum.all("Flag")] == ["active"]
        act(sepsi, "s", "dismiss", reason="Bleeding")
        sepsi.db.execute("DELETE FROM written_risks")  # as if it had died before noting the write
        dispatchers.run()
        write_risks(sepsi)

        for kind in ("Flag", "RiskAssessment"):
            (written,), (ours,) = medplum.all(kind), search(sepsi, kind, patient="p-s")
            assert written == ours | {"meta": written["meta"]}
            found = medplum.http.get(f"{kind}?patient=Patient/p-s").json()["entry"]
            assert [entry["resource"]["id"] for entry in found] == [ours["id"]]
        assert medplum.all("Flag")[0]["status"] == "inactive"
