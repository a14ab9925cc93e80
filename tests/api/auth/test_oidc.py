"""Bearer tokens and sign-in, against a mock identity provider."""

import json
import time
from base64 import urlsafe_b64encode

import httpx
import pytest
from joserfc import jwk

from sepsi.api.auth import code_flow, oidc, tokens
from sepsi.errors import ConfigurationError
from sepsi.settings import load_settings
from tests.support.identity import AUDIENCE, CLIENT, MockProvider, new_key

PUBLIC_URL = "https://sepsi.example"


@pytest.fixture
def provider():
    with MockProvider() as running:
        yield running


@pytest.fixture
def start(deploy, provider):
    return lambda address=None, **changes: deploy(
        address=address, oidc=provider.settings(**changes), public_url=PUBLIC_URL
    )


def status(client, token, path="/v1/scores"):
    return client.get(path, headers={"Authorization": f"Bearer {token}"}).status_code


def way_back(client, next="/"):
    """Starts a sign-in, and returns the path to which the provider sends the browser."""
    away = client.get("/sign-in/oidc", params={"next": next}).headers["location"]
    back = httpx.get(away, trust_env=False).headers["location"]
    assert back.startswith(f"{PUBLIC_URL}/sign-in/callback?")
    return back.removeprefix(PUBLIC_URL)


def test_only_the_issuers_valid_tokens_for_us_are_accepted(start, provider):
    client, now = start().client(), int(time.time())
    kid = provider.keys[0].kid
    unsigned = urlsafe_b64encode(json.dumps({"alg": "none", "kid": kid}).encode()).rstrip(b"=")
    shared_secret = jwk.OctKey.generate_key(256, {"kid": kid})
    refused = {
        "expired": provider.token(exp=now - 120),
        "no expiry": provider.token(exp=None),
        "not yet valid": provider.token(nbf=now + 120),
        "an ID token": provider.token(aud=CLIENT),
        "a longer audience": provider.token(aud=f"{AUDIENCE}-2"),
        "no audience": provider.token(aud=None),
        "another issuer": provider.token(iss="https://other.example"),
        "no subject": provider.token(sub=None),
        "another key": provider.token(jwk.ECKey.generate_key("P-256", {"kid": kid})),
        "symmetric": provider.token(shared_secret, "HS256"),
        "unsigned": f"{unsigned.decode()}.{provider.token().split('.')[1]}.",
        "no JWT": "a.b.c",
        "a JSON list": "W10.W10.AA",
    }

    assert status(client, provider.token()) == 200
    assert status(client, provider.token(aud=["other", AUDIENCE])) == 200
    assert {why: status(client, each) for why, each in refused.items()} == dict.fromkeys(
        refused, 401
    )
    assert provider.requests == ["/.well-known/openid-configuration", "/keys"]


def test_roles_come_from_the_configured_claim(start, provider):
    sepsi = start(roles_claim="realm_access.roles", reader_roles="Ward staff, students")
    client = sepsi.client()

    def access(*roles):
        token = provider.token(realm_access={"roles": list(roles)})
        return [status(client, token, path) for path in ("/v1/scores", "/v1/reviews", "/v1/audit")]

    assert access() == access("admin", "sepsi-reader") == [403, 403, 403]
    assert access("Ward staff") == [200, 403, 403]
    assert access("students", "sepsi-clinician") == [200, 200, 403]
    assert access("sepsi-admin") == [200, 200, 200]
    assert sepsi.get("/v1/audit")["items"][0]["actor"] == "oidc:nurse"


def test_keys_rotate_and_outlast_a_short_outage(start, provider, monkeypatch):
    client, old = start().client(), provider.token()
    assert status(client, old) == 200
    provider.keys = [jwk.RSAKey.generate_key(2048, auto_kid=True)]
    new = provider.token(alg="RS256")

    monkeypatch.setattr(tokens, "REFETCH_PAUSE", 3600)
    assert [status(client, provider.token(new_key())) for _ in range(3)] == [401] * 3
    assert provider.requests.count("/keys") == 1

    monkeypatch.setattr(tokens, "REFETCH_PAUSE", 0)
    assert (status(client, new), status(client, old)) == (200, 401)

    provider.down = True
    monkeypatch.setattr(tokens, "KEYS_FRESH", 0)
    assert status(client, new) == 200
    monkeypatch.setattr(tokens, "KEYS_USABLE", 0)
    assert status(client, new) == 503


def test_a_provider_that_cannot_be_trusted_leaves_keys_working(start, provider, monkeypatch):
    monkeypatch.setattr(code_flow, "REFETCH_PAUSE", 0)
    sepsi = start()
    client = sepsi.client()
    for provider.metadata in ({"issuer": "https://other.example"}, {"jwks_uri": "ftp://127.0.0.1"}):
        assert status(client, provider.token()) == 503
        assert client.get("/sign-in/oidc").status_code == 503
    assert sepsi.api.get("/v1/scores").status_code == 200
    provider.metadata = {}
    assert status(client, provider.token()) == 200


@pytest.mark.parametrize("method", ["client_secret_basic", "client_secret_post", "none"])
def test_a_sign_in_begun_on_one_replica_ends_on_another(start, provider, method):
    provider.metadata = {"token_endpoint_auth_methods_supported": [method]}
    provider.secret = None if method == "none" else provider.secret
    first = start(audience=None)
    client = first.client()
    back = way_back(client, "/?ward=A&group=ranked")

    arrival = client.get(start(first.address).url + back)

    assert arrival.headers["location"] == "/?ward=A&group=ranked"
    assert "<bdi>nurse</bdi> <span>clinician" in client.get("/").text
    assert client.get(back).status_code == 401
    assert status(client, provider.token()) == 401


def test_a_sign_in_is_bound_to_its_browser_and_needs_a_role(start, provider):
    sepsi = start()
    client, other, person = sepsi.client(), sepsi.client(), provider.person
    theirs, ours = httpx.URL(way_back(other)), httpx.URL(way_back(client))

    assert client.get(theirs).status_code == 401
    assert sepsi.client().get(theirs).status_code == 401
    assert client.get(ours.copy_set_param("code", theirs.params["code"])).status_code == 503
    assert client.get(ours.copy_remove_param("code")).status_code == 401
    for change, expected in ({"nonce": "x"}, 401), ({"azp": "x"}, 401), ({"roles": []}, 403):
        provider.person = person | change
        assert client.get(way_back(client)).status_code == expected
    assert client.get("/").status_code == 303


def test_a_failed_sign_in_keeps_the_link(start, provider, monkeypatch):
    monkeypatch.setattr(code_flow, "REFETCH_PAUSE", 0)
    client, again = start().client(), 'href="/sign-in?next=%2Fstays%2Fs"'
    provider.down = True
    assert again in client.get("/sign-in/oidc?next=/stays/s").text
    provider.down = False

    back = httpx.URL(way_back(client, "/stays/s"))
    provider.person["roles"] = []

    for each in (back.copy_remove_param("code"), back.copy_set_param("code", "x"), back):
        assert again in client.get(each).text


def test_abandoned_sign_ins_do_not_fill_the_header(start):
    client = start().client()
    backs = [way_back(client, f"/stays/{'s' * 300}{number}") for number in range(8)]

    assert len(client.get("/sign-in").request.headers["cookie"]) < 2100
    assert client.get(backs[-2]).headers["location"].endswith("s6")


@pytest.mark.parametrize("path", ["", "/v2.0"])
def test_entras_v1_tokens_count_for_the_configured_tenant_only(start, provider, monkeypatch, path):
    ours, theirs = (f"{digit * 8}-0000-0000-0000-000000000000" for digit in "ab")
    monkeypatch.setitem(oidc.ENTRA_V1, provider.issuer, "https://sts.windows.net")
    issuer, v1 = f"{provider.issuer}/{ours}{path}", f"https://sts.windows.net/{ours}/"
    provider.metadata = {"issuer": issuer if path else v1}
    provider.person |= {"preferred_username": None, "upn": "n@hospital.example", "ver": "1.0"}
    sepsi = start(issuer=issuer)

    assert status(sepsi.client(), provider.token(iss=v1)) == 200
    assert status(sepsi.client(), provider.token(iss=v1.replace(ours, theirs))) == 401
    assert status(sepsi.client(), provider.token(new_key(), iss=v1)) == 401
    assert sepsi.get("/v1/audit")["items"][0]["actor"] == "oidc:n@hospital.example"


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        (
            {"ISSUER": "http://login.example", "AUDIENCE": "a"},
            "SEPSI_OIDC_ISSUER: must be an https",
        ),
        ({"AUDIENCE": "a"}, "SEPSI_OIDC_ISSUER: Field required"),
        ({"ISSUER": "https://login.example"}, "set SEPSI_OIDC_CLIENT_ID"),
        ({"ISSUER": "https://login.example", "CLIENT_ID": "12"}, "set SEPSI_PUBLIC_URL"),
    ],
)
def test_incomplete_settings_name_what_is_wrong(monkeypatch, environment, message):
    for name, value in environment.items():
        monkeypatch.setenv(f"SEPSI_OIDC_{name}", value)
    with pytest.raises(ConfigurationError, match=message):
        load_settings()
