"""SMART App Launch from a mock EHR."""

import re

import httpx
import pytest
from playwright.sync_api import expect

from sepsi.api.auth.smart import launchers
from sepsi.errors import ConfigurationError
from sepsi.settings import Settings
from sepsi.store.access.keys import create_key
from sepsi.store.access.people import tie
from tests.support.deployment import SEPTIC
from tests.support.identity import CLIENT, SECRET, MockProvider
from tests.support.visitors import signed_in

PUBLIC_URL = "https://sepsi.example"


@pytest.fixture
def ehr():
    with MockProvider() as running:
        running.person = {"sub": "d1", "name": "Dr A", "fhirUser": "Practitioner/1", "nonce": None}
        running.context = {"patient": "p-sick"}
        running.launch = {"iss": f"{running.issuer}/fhir", "launch": "xyz"}
        yield running


@pytest.fixture
def start(hospital, ehr):
    def started(**changes):
        known = {"fhir_url": ehr.launch["iss"], "client_id": CLIENT, "client_secret": SECRET}
        sepsi = hospital(launch=known | {"source": "default"} | changes, public_url=PUBLIC_URL)
        sepsi.admit("other", 1)
        sepsi.chart("other", 1.5, SEPTIC)
        sepsi.cycle(2)
        return sepsi

    return started


def launch(client, ehr):
    away = client.get("/sign-in/launch", params=ehr.launch).headers["location"]
    back = httpx.get(away, trust_env=False).headers["location"]
    return client.get(back.removeprefix(PUBLIC_URL))


def answer(client, alert):
    token = re.search(r'name="csrf" value="(\w+)"', client.get("/chart/1").text)[1]
    return client.post(f"/chart/1/alerts/{alert}/confirm", data={"csrf": token})


def test_a_launch_opens_its_patient_and_nothing_else(start, ehr):
    sepsi = start(role="Clinician")
    client, thief = sepsi.client(), sepsi.client()
    theirs = next(e["alert"]["id"] for e in sepsi.events() if e["alert"]["encounter"] == "other")
    ehr.context["encounter"] = "other"

    assert launch(client, ehr).headers["location"] == "/chart/1"

    token = client.cookies["sepsi-stay-1"]
    thief.cookies.update({"sepsi": token, "sepsi-stay-2": token})
    for each in (client, thief):
        for path in ("/", "/chart/2", "/stays/other", "/reviews", "/report", "/audit"):
            assert each.get(path).headers["location"].startswith("/sign-in"), path
    assert answer(client, theirs).headers["location"].startswith("/sign-in")
    assert answer(client, sepsi.alert).headers["location"] == "/chart/1"
    assert sepsi.get(f"/v1/alerts/{theirs}")["state"] == "open"
    trail = sepsi.get("/v1/audit", actor="ehr:default/d1")["items"]
    assert [trail[0]["action"], trail[-1]["action"]] == ["launch", "confirm"]
    assert {(e["actor"], *e["patients"]) for e in trail} == {("ehr:Dr A", "default/p-sick")}

    client.post("/sign-out")
    thief.cookies.update({"sepsi-stay-1": token})
    assert thief.get("/chart/1").status_code == 303


def test_only_staff_of_a_configured_ehr_get_in_and_only_to_read(start, ehr):
    sepsi = start()
    client, person = sepsi.client(), ehr.person
    unknown = ehr.launch | {"iss": f"{ehr.issuer}/other"}
    assert client.get("/sign-in/launch", params=unknown).status_code == 403
    assert ehr.requests == []
    assert client.get("/sign-in/launch/default?state=a&code=b").status_code == 401
    for change, status in (
        ({"fhirUser": "Patient/p-sick"}, 403),
        ({"fhirUser": "https://ehr.example/Practitioner/RelatedPerson/1"}, 403),
        ({"fhirUser": None}, 403),
        ({"nonce": "another"}, 401),
        ({"aud": "another"}, 401),
    ):
        ehr.person = person | change
        assert launch(client, ehr).status_code == status, change
    ehr.person, ehr.context = person, {}
    assert launch(client, ehr).status_code == 403
    ehr.context = {"patient": "outpatient"}
    assert "not being screened" in launch(client, ehr).text
    assert sepsi.db.execute("SELECT count(*) FROM sessions").fetchone() == (0,)

    ehr.context = {"patient": "p-sick"}
    launch(client, ehr)
    assert answer(client, sepsi.alert).status_code == 403


def test_at_a_shared_workstation_the_last_to_arrive_is_the_user(start, ehr):
    sepsi = start()
    client = signed_in(sepsi, name="nurse")

    def users():
        pages = (client.get(path).text for path in ("/", "/chart/1", "/chart/2"))
        return [re.search(r'class="who"><bdi>(.*?)<', page)[1] for page in pages]

    launch(client, ehr)
    assert users() == ["nurse", "Dr A", "nurse"]
    ehr.person, ehr.context = ehr.person | {"sub": "d2", "name": "Dr B"}, {"patient": "p-other"}
    launch(client, ehr)
    assert users() == ["nurse", "nurse", "Dr B"]
    client.post("/sign-in", data={"key": create_key(sepsi.db, "b", "clinician")})
    assert users() == ["b"] * 3
    tie(sepsi.db, "b", ["ehr:default/d2"])
    launch(client, ehr)
    assert users() == ["b"] * 3


def test_a_launch_in_a_frame_moves_to_a_window(page, start, ehr):
    sepsi = start()
    url = sepsi.url.replace("127.0.0.1", "localhost")  # another site than the EHR's
    sepsi.app.state.service.launchers["default"]._redirect_url = f"{url}/sign-in/launch/default"
    page.goto(f"{ehr.issuer}/keys")
    page.set_content(f'<iframe src="{httpx.URL(f"{url}/sign-in/launch", params=ehr.launch)}">')

    with page.context.expect_page() as opened:
        page.frame_locator("iframe").get_by_text("Open this patient").click()

    expect(opened.value.get_by_text("MRN-p-sick")).to_be_visible()


@pytest.mark.parametrize(
    ("public_url", "message"), [(None, "SEPSI_PUBLIC_URL"), (PUBLIC_URL, "Set the source")]
)
def test_incomplete_settings_stop_the_start(public_url, message):
    ehr = {"fhir_url": "https://ehr.example/fhir", "client_id": "sepsi"}
    with pytest.raises(ConfigurationError, match=message):
        launchers(Settings(launch=ehr, public_url=public_url), {})
