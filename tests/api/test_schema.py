"""The OpenAPI document is true, and its page works without a way out of the hospital."""

import shutil
from contextlib import closing

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from jsonschema_rs import Draft202012Validator
from playwright.sync_api import sync_playwright
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from tests.support.deployment import SEPTIC, Deployment

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


@pytest.fixture(scope="module")
def ward(new_database):
    with closing(Deployment(new_database(), fhir={"census": "pushed"})) as sepsi:
        sepsi.admit("1", patient="1")
        sepsi.admit("bare")
        sepsi.admit("child", born="2022-01-01")
        sepsi.chart("1", 0.5, SEPTIC)
        sepsi.chart("child", 0.5, SEPTIC)
        sepsi.api.put(
            "/v1/census", json={"members": [f"Encounter/{n}" for n in ("1", "bare", "child")]}
        )
        sepsi.cycle(1)
        yield sepsi


@pytest.fixture(scope="module")
def document(ward):
    return ward.get("/openapi.json")


def faults(document, schema, value):
    """Also counts as a fault any field that a named schema does not declare."""
    closed = {
        name: {"additionalProperties": False} | each if "properties" in each else each
        for name, each in document["components"]["schemas"].items()
    }
    validator = Draft202012Validator(schema | {"components": {"schemas": closed}})
    return [error.message for error in validator.iter_errors(value)]


def test_every_example_fits_its_schema(document):
    media = [
        each
        for methods in document["paths"].values()
        for operation in methods.values()
        for part in (operation.get("requestBody", {}), *operation["responses"].values())
        for each in part.get("content", {}).values()
        if "example" in each
    ]
    assert len(media) > 20
    assert [f for each in media for f in faults(document, each["schema"], each["example"])] == []


def test_real_answers_fit_their_schemas(ward, document):
    checked = 0
    for path, methods in document["paths"].items():
        if not path.startswith(("/v1/", "/healthz", "/readyz")) or "get" not in methods:
            continue
        taken = [each["name"] for each in methods["get"].get("parameters", [])]
        query = {"inputs": True} if "inputs" in taken else {}
        answer = ward.api.get(path.replace("{id}", "1"), params=query)
        if answer.is_success and answer.headers["content-type"] == "application/json":
            schema = methods["get"]["responses"]["200"]["content"]["application/json"]["schema"]
            assert faults(document, schema, answer.json()) == [], path
            checked += 1
    assert checked >= 11

    post = document["paths"]["/v1/score"]["post"]
    example = post["requestBody"]["content"]["application/json"]["example"]
    answer = ward.api.post("/v1/score?inputs=true&explain=true", json=example).json()
    schema = post["responses"]["200"]["content"]["application/json"]["schema"]
    assert faults(document, schema, answer) == []


@pytest.mark.parametrize("mode", GenerationMode)
def test_schemathesis_finds_no_fault(ward, document, mode):
    schema = schemathesis.openapi.from_dict(document).include(path_regex="^/v1/")
    key = {"Authorization": ward.api.headers["authorization"]}

    @settings(max_examples=6, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    def tried(case):
        case.call_and_validate(base_url=ward.url, headers=key, checks=CHECKS)

    operations = [result.ok() for result in schema.get_all_operations()]
    takes_input = [o for o in operations if o.query or o.path_parameters or o.body]
    assert len(takes_input) >= 10
    for operation in takes_input:
        given(operation.as_strategy(generation_mode=mode))(tried)()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_docs_page_loads_nothing_from_outside(ward):
    quiet = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--no-first-run",
    ]
    outside = []

    def only_ours(route):
        if route.request.url.startswith(ward.url + "/"):
            return route.continue_()
        outside.append(route.request.url)
        return route.abort()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page = browser.new_page()
        page.route("**/*", only_ours)
        page.goto(f"{ward.url}/docs")
        page.locator("#operations-Scores-latest_scores .opblock-summary-control").click()
        page.get_by_role("button", name="Try it out").wait_for()
        text = page.inner_text("body")
        browser.close()

    assert "min_risk" in text
    assert outside == []
