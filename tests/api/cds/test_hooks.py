import json
import time
import uuid

import pytest
from joserfc import jwt
from joserfc.jwk import ECKey, OctKey

from sepsi.alerts.workflow import run_timers
from sepsi.errors import ConfigurationError
from sepsi.settings import Settings
from sepsi.simulator import resources
from sepsi.simulator.server import FhirServer
from sepsi.simulator.store import ResourceStore
from sepsi.simulator.wire import Listener, json_response
from sepsi.site import Site
from sepsi.store.alerting import alerts
from tests.support.deployment import HOUR, START
from tests.support.ward import UNWELL, act, alert_of, fall_ill

SERVICE, PUBLIC = "/cds-services/sepsis-alert", "https://sepsi.example.org"
ISSUER = "https://ehr.example.org"
KEY = ECKey.generate_key("P-384", {"kid": "1"})
JWKS = {"keys": [KEY.as_dict(private=False)]}


def token(path=SERVICE, key=KEY, alg="ES384", header=None, **changes):
    now = int(time.time())
    claims = {"iss": ISSUER, "aud": PUBLIC + path, "iat": now, "exp": now + 300}
    claims = {k: v for k, v in (claims | {"jti": uuid.uuid4().hex} | changes).items() if v}
    header = {"alg": alg, "kid": "1", "typ": "JWT", **(header or {})}
    return {"Authorization": f"Bearer {jwt.encode(header, claims, key, algorithms=[alg])}"}


def view(client, patient, headers=None, **more):
    context = {"patientId": patient, "userId": "Practitioner/7"}
    call = {"hook": "patient-view", "hookInstance": str(uuid.uuid4()), "context": context, **more}
    return client.post(SERVICE, json=call, headers=headers)


def cards(sepsi, patient, **more):
    return view(sepsi.api, patient, **more).raise_for_status().json()["cards"]


def feed_back(client, card, choice, headers=None):
    """`choice` is the place of a suggestion, or an overrideReason."""
    entry = {"card": card["uuid"], "outcomeTimestamp": "2027-01-01T01:00:00Z"}
    if isinstance(choice, int):
        chosen = [{"id": card["suggestions"][choice]["uuid"]}]
        entry |= {"outcome": "accepted", "acceptedSuggestions": chosen}
    else:
        entry |= {"outcome": "overridden"} | ({"overrideReason": choice} if choice else {})
    return client.post(f"{SERVICE}/feedback", json={"feedback": [entry]}, headers=headers)


def ours(code):
    return {"reason": {"system": "urn:sepsi:override-reasons", "code": code}}


@pytest.fixture
def jwks_file(tmp_path):
    path = tmp_path / "jwks.json"
    path.write_text(json.dumps(JWKS), "utf-8-sig")
    return path


def test_a_card_gives_the_models_contributors_when_the_model_raised_it(hospital):
    sepsi = hospital()
    sepsi.admit("s")
    sepsi.chart("s", 0.5, pulse=104)
    sepsi.cycle(1)

    (card,) = cards(sepsi, "p-s")
    why = alerts.evidence_of(alert_of(sepsi, "s"))["score"]["contributors"][0]["text"]
    assert f"- {why}" in card["detail"]


def test_a_card_is_given_only_for_an_open_high_alert(hospital):
    sepsi = hospital('timezone = "Europe/Paris"\n[alerts]\nsilent_wards = ["Ward B"]')
    (service,) = sepsi.client().get("/cds-services").json()["services"]
    assert (service["hook"], f"/cds-services/{service['id']}") == ("patient-view", SERVICE)
    fall_ill(sepsi, "s", "seen")
    fall_ill(sepsi, "silenced", ward="b")
    act(sepsi, "seen", "acknowledge")
    for patient in ("p-seen", "p-silenced", "stranger"):
        assert cards(sepsi, patient) == []

    (card,) = cards(sepsi, "p-s")
    assert card["summary"].startswith("Possible sepsis with shock: BP 82/44")
    assert len(card["summary"]) < 140
    assert "Triggers: Hypotension with poor perfusion or infection; " in card["detail"]
    reasons, bundle = card["detail"].split("Surviving Sepsis hour-1 bundle:")
    assert "\n- " not in reasons
    assert "- Antibiotics: **due in 1 h**" in bundle
    assert "01 Jan at 02:00 CET" in card["detail"]
    assert (card["indicator"], card["source"]) == ("warning", {"label": "Sepsi"})
    assert all(reason["display"] for reason in card["overrideReasons"])
    assert sepsi.get("/v1/audit", patient="default/p-s")["items"][-1]["action"] == "cds_card"

    browser, key = sepsi.client(), sepsi.api.headers["Authorization"].split()[1]
    browser.post("/sign-in", data={"key": key}, headers={"Origin": sepsi.url})
    page = browser.get(card["links"][0]["url"], follow_redirects=True)
    assert (page.status_code, page.url.path.split("/")[1]) == (200, "chart")

    run_timers(sepsi.db, Site(), START + 2 * HOUR)
    assert cards(sepsi, "Patient/p-s")[0]["indicator"] == "critical"


def test_a_merged_patient_has_the_card_under_either_id(hospital):
    sepsi = hospital()
    fall_ill(sepsi, "s")
    link = {"link": [{"type": "replaced-by", "other": {"reference": "Patient/survivor"}}]}
    sepsi.store.put(
        resources.patient("survivor", birth_date="1960-01-01"),
        sepsi.store.get("Patient", "p-s") | link,
    )
    sepsi.cycle()
    assert [len(cards(sepsi, patient)) for patient in ("p-s", "survivor")] == [1, 1]


def test_the_same_id_at_another_hospital_is_another_patient(hospital, jwks_file):
    with FhirServer(ResourceStore(Settings().clock)) as north:
        client = {"issuer": ISSUER, "jwks_file": jwks_file, "source": "north"}
        sepsi = hospital(f'[sources.north]\nurl = "{north.url}"', cds=client, public_url=PUBLIC)
        fall_ill(sepsi, "s")
        assert len(cards(sepsi, "p-s", fhirServer=sepsi.server.url + "/")) == 1
        (notice,) = cards(sepsi, "p-s", fhirServer=north.url)
        assert notice["summary"].endswith("its data feed is starting")
        assert view(sepsi.api, "p-s").status_code == 412
        assert view(sepsi.api, "p-s", token(), fhirServer=sepsi.server.url).json() == {
            "cards": [notice]
        }
        sepsi.api.params = {"source": "default"}
        assert view(sepsi.api, "p-s", token()).status_code == 403


@pytest.mark.parametrize(("review", "indicators"), [(False, []), (True, ["info"])])
def test_an_ehr_sees_review_only_if_set_to(deploy, rules, jwks_file, review, indicators):
    client = {"issuer": ISSUER, "jwks_file": jwks_file, "review": review}
    sepsi = deploy(site=rules(), cds=client, public_url=PUBLIC)
    sepsi.admit("s")
    sepsi.chart("s", 0.5, UNWELL)
    sepsi.cycle(1)
    found = view(sepsi.client(), "p-s", token()).json()["cards"]
    assert [card["indicator"] for card in found] == indicators


def test_feedback_answers_the_alert_once(hospital):
    cases = [
        (0, "acknowledged", None),
        (1, "confirmed", None),
        (ours("already-treated"), "confirmed", "Sepsis is already being treated"),
        (ours("comfort-care") | {"userComment": "a\n\x00b"}, "dismissed", "Comfort care only: a b"),
        (ours("reassess"), "snoozed", "Will reassess in an hour"),
        ({"reason": {"system": "urn:ehr", "code": "9", "display": "Defer"}}, "snoozed", "Defer"),
        ({"userComment": "x" * 600}, "dismissed", "x" * 500),
        (ours("not-my-patient"), "open", None),
        (None, "open", None),
    ]
    sepsi = hospital()
    fall_ill(sepsi, *(f"s{number}" for number in range(len(cases))))
    for number, (choice, state, reason) in enumerate(cases):
        (card,) = cards(sepsi, f"p-s{number}")
        assert [feed_back(sepsi.api, card, choice).status_code for _ in range(2)] == [200, 200]
        alert = alert_of(sepsi, f"s{number}")
        assert (alert["state"], (alert["answer"] or {}).get("reason")) == (state, reason)
    assert alert_of(sepsi, "s0")["answer"]["by"] == "key:tests Practitioner/7"
    assert len(sepsi.get("/v1/alerts", priority="high")["items"]) == len(cases) + 7
    assert feed_back(sepsi.client("reader"), card, 0).status_code == 403
    assert feed_back(sepsi.client("clinician"), card, 0).status_code == 404


def test_an_old_card_neither_undoes_a_decision_nor_silences_a_worsening(hospital):
    sepsi, names = hospital(), ["confirmed", "worse", "left"]
    fall_ill(sepsi, *names)
    shown = [cards(sepsi, f"p-{name}")[0] for name in names]
    act(sepsi, "confirmed", "confirm")
    worsening = alerts.Event(alert_of(sepsi, "worse")["id"], "worsened", "open", {})
    alerts.announce(sepsi.db, [worsening], sepsi.clock.now())
    sepsi.discharge("left", 1)
    sepsi.cycle()
    for card in shown:
        assert feed_back(sepsi.api, card, ours("other-cause")).status_code == 200
    assert [alert_of(sepsi, name)["state"] for name in names] == ["confirmed", "open", "resolved"]
    assert feed_back(sepsi.api, shown[1], 1).status_code == 200  # to confirm
    assert alert_of(sepsi, "worse")["state"] == "open"


def test_only_a_fresh_token_from_a_listed_issuer_is_taken(hospital):
    asked = []
    keys = Listener(lambda request: asked.append(request.path) or json_response(JWKS))
    try:
        client = {"issuer": ISSUER, "jwks_url": f"{keys.origin}/keys"}
        sepsi = hospital(cds=client, public_url=PUBLIC)
        fall_ill(sepsi, "s")
        ehr, good = sepsi.client(), token()
        (card,) = view(ehr, "p-s", good).json()["cards"]
        assert card["links"][0]["url"].startswith(PUBLIC)
        refused = {
            "none": None,
            "replayed": good,
            "another issuer": token(iss="https://other.example.org"),
            "another audience": token("/cds-services/other"),
            "expired": token(exp=time.time() - 120),
            "no expiry": token(exp=None),
            "everlasting": token(exp=time.time() + 1e7),
            "no jti": token(jti=None),
            "another key": token(
                key=ECKey.generate_key("P-384"), header={"jku": f"{keys.origin}/own"}
            ),
            "symmetric": token(key=OctKey.generate_key(256), alg="HS256"),
            "garbled": {"Authorization": "Bearer a.b.c"},
        }
        statuses = {name: view(ehr, "p-s", each).status_code for name, each in refused.items()}
        assert statuses == dict.fromkeys(refused, 401)
        assert set(asked) == {"/keys"}
        assert ehr.get("/v1/scores", headers=token()).status_code == 401
        assert feed_back(ehr, card, 0, token(f"{SERVICE}/feedback")).status_code == 200
        assert alert_of(sepsi, "s")["answer"]["by"] == "cds:default Practitioner/7"
    finally:
        keys.stop()


def test_by_default_no_token_and_no_other_origin_is_let_in(sepsi, deploy, jwks_file):
    def preflight(sepsi, path, origin=ISSUER):
        asking = {"Access-Control-Request-Method": "POST", "Origin": origin}
        asking["Access-Control-Request-Headers"] = "authorization, content-type"
        return sepsi.api.options(path, headers=asking).headers.get("access-control-allow-origin")

    assert view(sepsi.client(), "p-s", token()).status_code == 401
    assert preflight(sepsi, SERVICE) is None
    shared = deploy(cors_origins=f"{ISSUER}/, http://localhost:3000")
    assert preflight(shared, SERVICE) == ISSUER
    assert preflight(shared, SERVICE, "https://other.example.org") is None
    assert preflight(shared, "/v1/scores") is None
    with pytest.raises(ConfigurationError, match="SEPSI_PUBLIC_URL"):
        Settings(cds={"issuer": ISSUER, "jwks_file": jwks_file}).cds_clients()
