"""The example answers under /docs are what the service gives.

After changing an answer, record them again: SEPSI_TEST_RECORD=1 pytest tests/api/test_examples.py
"""

import json
import os
import re
import uuid
from collections import Counter

import msgspec
import pytest
from threadpoolctl import threadpool_limits

from sepsi.api.examples import ANY_OPERATION, RECORDED
from sepsi.simulator import resources
from sepsi.simulator.server import FhirServer
from sepsi.site import Site
from sepsi.store.models import install, promote
from sepsi.training.cohorts.columns import ColumnMap
from sepsi.training.cohorts.dataset import silently
from sepsi.triage.training import fitting
from sepsi.triage.training.dataset import load_visits
from tests.support import care
from tests.support.deployment import HOUR, SEPTIC, START
from tests.support.processes import wait_until
from tests.triage.emergencies import visit_table

HOOK = "/cds-services/sepsis-alert"
ONSET = {"sepsis": True, "onset": "2027-01-01T00:30:00Z"}
CENSUS = {"members": ["Encounter/stay-17"]}


class Recorder:
    """Keeps the first answer that each operation gives with each status."""

    def __init__(self, document):
        self.answers, self._stand_ins = {}, {}
        self.operations = {
            (method.upper(), path): operation
            for path, methods in document["paths"].items()
            for method, operation in methods.items()
        }

    def client(self, sepsi, role=None, name=None):
        client = sepsi.client(role, name)
        client.event_hooks = {"response": [self._keep]}
        return client

    def request_example(self, method, path):
        """What "Try it out" sends."""
        content = self.operations[method, path]["requestBody"]["content"]
        return content["application/json"]["example"]

    def _keep(self, response):
        request = response.request
        name = next(
            operation["operationId"]
            for (method, path), operation in self.operations.items()
            if method == request.method
            and re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", path), request.url.path)
        )
        if (name, response.status_code) not in self.answers and response.read():
            is_json = "json" in response.headers["content-type"]
            text = self._steady(response.text)
            self.answers[name, response.status_code] = json.loads(text) if is_json else text

    def _steady(self, text):
        """Ids follow the real clock or are random, so each has a stand-in of the same form."""

        def stand_in(found):
            number = self._stand_ins.setdefault(found[0], len(self._stand_ins))
            if found[0].isdecimal():
                return str((START + HOUR) * 1000 + number)
            return str(uuid.uuid5(uuid.NAMESPACE_OID, str(number)))

        return re.sub(r"(?<![.\d])\d{13}\b|\b\w{8}(-\w{4}){3}-\w{12}\b", stand_in, text)


def fall_ill(sepsi, admin):
    sepsi.store.put(resources.location("medical-2", "Medical 2"))
    sepsi.admit("stay-17", patient="patient-9", locations=[("medical-2", START, None)])
    sepsi.chart("stay-17", 0.5, SEPTIC, systolic=98, diastolic=62)
    sepsi.observe("stay-17", 0.5, "2524-7", 2.8, "mmol/L")
    sepsi.store.put(*care.infected("patient-9", START + HOUR // 4, "stay-17"))
    admin.put("/v1/census", json=CENSUS).raise_for_status()
    sepsi.cycle(1)


def read_and_answer(sepsi, record):
    ehr, nurse, doctor = (record.client(sepsi, "clinician", n) for n in ("ehr", "nurse", "doctor"))
    (event,) = ehr.get("/v1/alerts?priority=high&limit=1").json()["items"]
    alert, seen = f"/v1/alerts/{event['alert']['id']}", {"version": event["alert"]["version"]}
    for path in (alert, "/v1/scores?limit=1", "/v1/models", "/v1/alerts?cursor=" + "9" * 18):
        ehr.get(path)
    for path in ("/healthz", "/readyz", "/.well-known/jwks.json", "/cds-services"):
        ehr.get(path)
    for path in ("encounters/stay-17/scores?limit=1", "patients/patient-9/scores?limit=1"):
        ehr.get(f"/v1/{path}")
    ehr.get("/v1/encounters/stay-17/explanation")
    for kind in ("RiskAssessment", "Flag"):
        (entry,) = ehr.get(f"/fhir/{kind}?patient=patient-9").json()["entry"]
        ehr.get(f"/fhir/{kind}/{entry['resource']['id']}")
    ehr.post(HOOK, json={"hook": "patient-view", "context": {"patientId": "patient-9"}})
    ehr.post(f"{HOOK}/feedback", json={"feedback": [{"card": "0" * 32, "outcome": "accepted"}]})
    ehr.post("/v1/score", json=record.request_example("POST", "/v1/score"))

    sepsi.set_time(START + HOUR + 240)
    answers = {
        "acknowledge": {"reason": "Seen at the bedside"},
        "snooze": {"minutes": 120},
        "dismiss": {"reason": "Bleeding, not infection"},
        "confirm": {},
    }
    for action, body in answers.items():
        doctor.post(f"{alert}/{action}", json=body)
        nurse.post(f"{alert}/{action}", json=body | seen | {"reason": "On the ward round"})
    bundle, item = (
        ehr.get(f"{alert}/care-bundle").json(),
        f"{alert}/care-bundle/fluids/not-indicated",
    )
    ehr.get("/v1/care-bundles?limit=1")
    seen = next(
        {"version": each["version"]} for each in bundle["items"] if each["name"] == "fluids"
    )
    doctor.put(item, json={"reason": "Pulmonary oedema"})
    nurse.put(item, json=seen | {"reason": "On dialysis"})
    nurse.delete(item, params=seen)
    doctor.delete(item)
    return nurse, doctor


def review(sepsi, admin, reviewers):
    sepsi.discharge("stay-17", 2)
    sepsi.cycle(3)
    admin.post("/v1/reviews", json={"with_alerts": 20, "without_alerts": 20})
    for reviewer in reviewers:
        reviewer.get("/v1/reviews")
        reviewer.get("/v1/reviews/1")
        reviewer.post("/v1/reviews/1/label", json=ONSET)
    admin.get("/v1/reviews/1")
    admin.post("/v1/reviews/1/label", json=ONSET)
    admin.get("/v1/reviews/agreement")
    admin.get("/v1/reviews/labels.csv")


def triage(sepsi, record, admin, folder):
    visit_table(1500).to_csv(table := folder / "visits.csv", index=False)
    with threadpool_limits(1):
        model = fitting.train(load_visits([table], Site(), None, ColumnMap(), silently), 1)
    body, card = record.request_example("POST", "/v1/triage"), model.card
    admin.post("/v1/triage", json=body)
    install(sepsi.db, card.name, card.version, msgspec.json.encode(card).decode(), model.weights)
    promote(sepsi.db, card.name, card.version)
    wait_until(lambda: admin.post("/v1/triage", json=body).is_success)


def make_mistakes(sepsi, record, admin):
    """Each operation is asked in each of the wrong ways for which it declares an answer."""
    stranger, notifier = record.client(sepsi), record.client(sepsi, "notifier")
    bodies = {
        "snooze": {"minutes": 120},
        "label_review": ONSET,
        "sample_reviews": {"with_alerts": 1, "without_alerts": 1},
    }
    bodies["patient_view"] = {"hook": "patient-view", "context": {"patientId": "patient-9"}}
    bodies["card_feedback"] = {"feedback": []}
    for (method, template), operation in record.operations.items():
        path = re.sub(r"\{\w+\}", "404", template.replace("{item}", "fluids"))
        body = bodies.get(operation["operationId"], {"reason": "Seen at the bedside"})
        if "census" in path:
            body = CENSUS if method == "PUT" else {"add": []}
        as_json = {"headers": {"Content-Type": "application/json"}}
        unknown = {"params": {"source": "north"}} if "census" in path else {}
        mistakes = {
            "400": (admin, {"content": b'"\xff"', **as_json}),
            "401": (stranger, {"json": body}),
            "403": (notifier, {"json": body}),
            "404": (admin, {"json": body, **unknown}),
            "413": (admin, {"content": b"[" * 1000 + b"]" * 1000, **as_json}),
            "422": (
                admin,
                {"json": body, "params": {"wrad": "Medical 2"}}
                if path.startswith(("/v1/", "/fhir/"))
                else {"json": {}},
            ),
        }
        if "notifications" in path:
            path = path.replace("404", "north")
        for status in sorted(mistakes.keys() & operation["responses"].keys()):
            client, sent = mistakes[status]
            client.request(method, path, **sent)
    admin.get("/v1/audit?patient=nobody")
    admin.post("/v1/notifications/default?patient=%00")


def add_second_source(sepsi, deploy, record, folder):
    """With the same ids, so that a request which names no source is ambiguous."""
    with FhirServer(sepsi.store) as north:
        site = folder / "site.toml"
        site.write_text(f'[sources.north]\nurl = "{north.url}"\ncensus = "pushed"')
        both = deploy(
            site=str(site), store=sepsi.store, address=sepsi.address, fhir={"census": "pushed"}
        )
        admin = record.client(both, "admin", "second")
        both.admit("stay-18", patient="patient-10")
        for source, service in (("default", sepsi), ("north", both)):
            admin.put(f"/v1/census?source={source}", json={"members": ["Encounter/stay-18"]})
            service.cycle(source=source)
        for path in ("encounters/stay-18/scores", "encounters/stay-18/explanation", "census"):
            admin.get(f"/v1/{path}")
        admin.get("/v1/patients/patient-10/scores")
        admin.put("/v1/census", json=CENSUS)
        admin.patch("/v1/census", json={"add": []})
        for kind in ("RiskAssessment", "Flag"):
            admin.get(f"/fhir/{kind}?patient=patient-10")
        admin.post(HOOK, json={"hook": "patient-view", "context": {"patientId": "patient-10"}})


def lose_database(sepsi, admin):
    sepsi.db.execute(
        """SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
           WHERE datname = current_database() AND pid != pg_backend_pid()"""
    )
    admin.get("/v1/reviews")


def as_shown(answers):
    """Model cards are left out for their length, and an audit entry is dated by the real clock."""
    models = answers["models", 200]
    models["items"] = [each for each in models["items"] if not each["card"]][:2]
    for entry in answers["audit_trail", 200]["items"]:
        entry["at"] = re.sub(r"^.{19}(\.\d+)?", "2027-01-01T00:00:00.250000", entry["at"])
    answers[ANY_OPERATION, 503] = answers["review_queue", 503]
    for status in (400, 401, 413):
        bodies = Counter(json.dumps(body) for (_, s), body in answers.items() if s == status)
        answers[ANY_OPERATION, status] = json.loads(bodies.most_common(1)[0][0])
    return answers


def shape(value):
    """Of the answer of a model that the test fits, whose numbers differ between machines."""
    if isinstance(value, dict):
        return {name: shape(each) for name, each in value.items()}
    return list(map(shape, value[:1])) if isinstance(value, list) else type(value)


def test_every_example_is_what_the_service_answers(deploy, tmp_path):
    sepsi = deploy(fhir={"census": "pushed"}, public_url="https://sepsi.hospital.example")
    record = Recorder(sepsi.get("/openapi.json"))
    admin = record.client(sepsi, "admin")
    fall_ill(sepsi, admin)
    reviewers = read_and_answer(sepsi, record)
    admin.get("/v1/census")
    admin.get("/v1/audit?limit=1")
    review(sepsi, admin, reviewers)
    triage(sepsi, record, admin, tmp_path)
    make_mistakes(sepsi, record, admin)
    add_second_source(sepsi, deploy, record, tmp_path)
    lose_database(sepsi, admin)
    answers = as_shown(record.answers)
    if os.environ.get("SEPSI_TEST_RECORD"):
        lines = (
            json.dumps([name, status, body], ensure_ascii=False) + "\n"
            for (name, status), body in sorted(answers.items())
            if name == ANY_OPERATION or body != answers.get((ANY_OPERATION, status))
        )
        RECORDED.write_text("".join(lines))
        pytest.skip("recorded")

    shown = {
        (operation["operationId"], int(status)): media.get("example")
        for operation in record.operations.values()
        for status, answer in operation["responses"].items()
        for media in answer.get("content", {}).values()
    }
    assert {name for (name, status), body in shown.items() if status == 200 and not body} == {
        "metrics"
    }
    assert shape(shown.pop(("triage", 200))) == shape(answers["triage", 200])
    for (name, status), body in shown.items():
        real = answers.get((name, status), answers.get((ANY_OPERATION, status)))
        close = json.loads(
            json.dumps(real), parse_float=lambda text: pytest.approx(float(text), abs=2e-4)
        )
        assert body == close, (name, status)
