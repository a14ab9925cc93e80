import hashlib
import re
from contextlib import closing

import pytest

from sepsi.store.access.keys import create_key, revoke_key
from sepsi.store.database import one
from tests.support.deployment import SEPTIC, Deployment, all_pages


@pytest.fixture(scope="module")
def ward(new_database):
    with closing(Deployment(new_database())) as sepsi:
        sepsi.admit("a")
        sepsi.admit("b")
        sepsi.chart("a", 0.5, SEPTIC)
        sepsi.cycle(1)
        yield sepsi


def operations(sepsi):
    """Every /v1 route that the service says it has, by method and path, with a body for it."""
    document = sepsi.get("/openapi.json")

    def body(operation):
        content = operation.get("requestBody", {}).get("content", {})
        name = content.get("application/json", {}).get("schema", {}).get("$ref", "")
        schema = document["components"]["schemas"].get(name.rpartition("/")[2], {})
        fields = {key: schema["properties"][key] for key in schema.get("required", ())}
        return {key: field.get("examples", [False])[0] for key, field in fields.items()}

    return {
        (method, re.sub(r"\{\w+\}", "1", path.replace("{item}", "lactate"))): body(operation)
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
        if path.startswith("/v1/")
    }


@pytest.mark.parametrize("kind", ["missing", "wrong", "revoked", "hash", "basic"])
def test_every_route_refuses_a_bad_key(ward, kind):
    key = create_key(ward.db, kind, "admin")
    if kind == "revoked":
        assert ward.client().get("/v1/scores", headers={"X-API-Key": key}).status_code == 200
        revoke_key(ward.db, kind)
    header = {
        "wrong": f"Bearer {key[:-1]}",
        "revoked": f"Bearer {key}",
        "hash": f"Bearer {hashlib.sha256(key.encode()).hexdigest()}",
        "basic": f"Basic {key}",
    }.get(kind)
    client, routes = ward.client(), operations(ward)
    client.headers.update({"Authorization": header} if header else {})

    answers = {route: client.request(*route, json=body) for route, body in routes.items()}

    assert len(routes) >= 12
    assert {route for route in routes if answers[route].status_code != 401} == set()
    assert {answer.headers["www-authenticate"] for answer in answers.values()} == {"Bearer"}


def test_a_reader_changes_nothing_and_only_an_admin_administers(ward):
    reader, clinician = ward.client("reader"), ward.client("clinician")
    for (method, path), body in operations(ward).items():
        if path.startswith(("/v1/census", "/v1/audit")):
            assert clinician.request(method, path, json=body).status_code == 403
        if method != "get" and not path.startswith(
            ("/v1/score", "/v1/triage", "/v1/notifications")
        ):
            assert reader.request(method, path, json=body).status_code == 403, path
    for path in (
        "scores",
        "alerts",
        f"alerts/{ward.events()[0]['alert']['id']}",
        "models",
        "patients/p-a/scores",
    ):
        assert reader.get(f"/v1/{path}").status_code == 200


def test_only_a_hash_of_a_key_is_stored(ward):
    key = create_key(ward.db, "stored", "reader")
    row = one(ward.db, "SELECT api_keys::text FROM api_keys WHERE name = 'stored'")
    assert hashlib.sha256(key.encode()).hexdigest() in row
    assert key.removeprefix("sepsi_") not in row


def test_reads_of_patient_data_are_audited(ward):
    client = ward.client("reader", "ehr")
    alert = ward.events()[0]["alert"]["id"]
    tag = client.get("/v1/scores").headers["etag"]
    for path in ("encounters/b/scores", "patients/p-a/scores", "encounters/a/explanation"):
        client.get(f"/v1/{path}")
    for path in ("alerts", f"alerts/{alert}", "models", "encounters/absent/scores", "audit"):
        client.get(f"/v1/{path}")
    assert client.get("/v1/scores", headers={"If-None-Match": tag}).status_code == 304

    entries = all_pages(ward.api, "/v1/audit", actor="key:ehr", limit=2)

    a, b = "default/p-a", "default/p-b"
    assert [(entry["action"], entry["patients"]) for entry in entries] == [
        ("list_scores", [a, b]),
        ("read_scores", [b]),
        ("read_scores", [a]),
        ("read_explanation", [a]),
        ("read_alerts", [a]),
        ("read_alert", [a]),
    ]
    assert ward.get("/v1/audit", actor="key:ehr", patient=b)["items"] == entries[:2]


@pytest.mark.parametrize("limit", [1, 200])
def test_paging_through_the_audit_trail_ends_although_reading_it_is_audited(ward, limit):
    client, cursor = ward.client("admin", f"auditor-{limit}"), ""
    client.get("/v1/audit")
    for _ in range(5):
        query = {"actor": f"key:auditor-{limit}", "limit": limit, "cursor": cursor}
        if not (cursor := client.get("/v1/audit", params=query).json()["next"]):
            break
    assert cursor is None


def test_answers_are_not_cached_or_sniffed(ward):
    headers = ward.api.get("/v1/scores").headers
    assert (headers["cache-control"], headers["x-content-type-options"]) == ("no-store", "nosniff")
