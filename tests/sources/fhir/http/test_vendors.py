"""Sign-in and export against mocks that do what Google's, Microsoft's and Oracle's manuals say."""

import base64
import gzip
import hashlib
import json
import ssl
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from joserfc import jwt

from sepsi.errors import ConfigurationError, FhirError
from sepsi.simulator.wire import Listener, Refusal, Response, json_response
from sepsi.sources.fhir.http.bulk import export
from tests.sources.fhir.http.support import bundle, connect, found, scripted
from tests.sources.fhir.http.test_auth import KEYS, NOWHERE, SECRET, self_signed
from tests.sources.fhir.http.test_bulk import ACCEPTED, LINE, manifest

RSA = KEYS["RS384"]
PEM = RSA.as_pem(private=True).decode()
GRANT = json_response({"access_token": "t", "expires_in": 3599})
ORACLE_TYPES = {"Patient", "Encounter", "Observation", "Condition", "Location", "Procedure"}


@contextmanager
def serving(answer):
    server = Listener(answer)
    server.url = f"{server.origin}/fhir"
    try:
        yield server
    finally:
        server.stop()


def form_of(request):
    return dict(parse_qsl(request.body.decode()))


def bearers(server):
    return [request.headers["Authorization"] for request in server.requests]


def test_a_google_service_account(tmp_path):
    with scripted(GRANT) as tokens, scripted(bundle()) as server:
        account = {"type": "service_account", "client_email": "s@p.test", "private_key_id": "k"}
        account |= {"private_key": PEM, "token_uri": tokens.url}
        (file := tmp_path / "key.json").write_text(json.dumps(account, indent=2))
        with connect(server, profile="google", service_account_file=file) as client:
            found(client)
    form = form_of(*tokens.requests)
    token = jwt.decode(form.pop("assertion"), RSA, ["RS256"])
    assert form == {"grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer"}
    assert token.header == {"alg": "RS256", "typ": "JWT", "kid": "k"}
    assert 0 < token.claims.pop("exp") - token.claims.pop("iat") <= 3600
    scope = "https://www.googleapis.com/auth/cloud-platform"
    assert token.claims == {"iss": "s@p.test", "aud": tokens.url, "scope": scope}
    assert bearers(server) == ["Bearer t"]


@pytest.fixture
def certificate(tmp_path):
    name, now = x509.Name.from_rfc4514_string("CN=sepsi"), datetime.now(UTC)
    builder = x509.CertificateBuilder(name, name, RSA.public_key, 1, now, now + timedelta(days=1))
    pem = builder.sign(RSA.private_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    (path := tmp_path / "entra.crt").write_bytes(pem)
    return path


@pytest.mark.parametrize(("algorithm", "one_file"), [(None, False), ("rs256", True)])
def test_an_entra_certificate(certificate, algorithm, one_file):
    settings = {"private_key": PEM, "certificate_file": certificate}
    if one_file:
        settings = {"private_key": certificate.read_text() + PEM}
    settings |= {"profile": "azure", "client_id": "app", "algorithm": algorithm}
    with (
        scripted(GRANT) as tokens,
        scripted(bundle()) as server,
        connect(server, token_url=tokens.url, **settings) as client,
    ):
        found(client)
    form = form_of(*tokens.requests)
    assert (form["client_id"], form["scope"]) == ("app", f"{server.url}/.default")
    token = jwt.decode(form["client_assertion"], RSA, ["RS256" if algorithm else "PS256"])
    der = ssl.PEM_cert_to_DER_cert(certificate.read_text())
    for name, digest in (("x5t", hashlib.sha1), ("x5t#S256", hashlib.sha256)):
        assert base64.urlsafe_b64decode(token.header[name] + "=") == digest(der).digest()
    assert [token.claims[name] for name in ("iss", "sub", "aud")] == ["app", "app", tokens.url]
    assert token.claims["nbf"] <= time.time() < token.claims["exp"] <= token.claims["nbf"] + 600


def test_credentials_that_do_not_fit_stop_the_start(tmp_path):
    key = {"client_id": "app", "private_key": PEM}
    insecure = {"client_email": "s", "private_key": PEM, "token_uri": "http://127.0.0.1/token"}
    for settings, message in (
        (key | {"certificate_file": self_signed(tmp_path, "other")[0]}, "certificate of"),
        (key | {"algorithm": "ES384"}, "algorithm"),
        ({"service_account": PEM}, "JSON key"),
        ({"service_account": json.dumps(insecure)}, "https"),
    ):
        with pytest.raises(ConfigurationError, match=message):
            connect(NOWHERE, **settings)


@pytest.mark.parametrize("complaint", ["Invalid _type", "{first} is unsupported", "Use {offered}"])
def test_oracle_exports_the_types_that_it_has(complaint, tmp_path):
    exported, told = [], []

    def oracle(request):
        if request.path == "/fhir/Group/ward/$export":
            types = dict(request.params)["_type"].split(",")
            if unknown := sorted(set(types) - ORACLE_TYPES):
                text = complaint.format(first=unknown[0], offered=", ".join(ORACLE_TYPES))
                return Refusal(400, "invalid", text).response
            exported.extend(types)
            return ACCEPTED
        return manifest() if request.path == "/status" else Response(200, LINE)

    types = ["Patient", "Observation", "Location", "MedicationAdministration", "Specimen"]
    with (
        serving(oracle) as server,
        connect(server, profile="oracle", census="Group/ward") as client,
    ):
        assert len(export(client, tmp_path, types, on_progress=told.append)) == 1
    assert exported == ["Patient", "Observation", "Location"]
    assert "does not export MedicationAdministration, Specimen" in told[0]


def test_azure_storage_gets_a_token_of_its_own(tmp_path):
    def entra(request):
        return json_response({"access_token": form_of(request)["scope"]})

    def storage(request):
        sent.append(request.headers["Authorization"])
        admitted = sent[-1] == "Bearer https://storage.azure.com/.default"
        recent = request.headers.get("x-ms-version", "") >= "2017-11-09"
        return Response(200, LINE) if admitted and recent else Response(409)

    sent = []
    with (
        serving(entra) as tokens,
        serving(storage) as store,
        scripted(ACCEPTED, manifest(store.url, requiresAccessToken=False), ACCEPTED) as server,
        connect(server, profile="azure", token_url=tokens.url, **SECRET) as client,
    ):
        assert export(client, tmp_path, ["Patient"])[0].read_bytes() == LINE
    assert sent == [None, "Bearer https://storage.azure.com/.default"]


@pytest.mark.parametrize(("asks", "sent"), [(True, "Bearer t"), (None, None)])
def test_another_host_gets_the_token_if_the_manifest_asks_and_cannot_pass_it_on(
    asks, sent, tmp_path
):
    with (
        scripted(Response(200, gzip.compress(LINE))) as last,
        scripted(Response(307, headers={"Location": last.url})) as store,
        scripted(ACCEPTED, manifest(store.url, requiresAccessToken=asks), ACCEPTED) as server,
        connect(server, token="t") as client,
    ):
        assert export(client, tmp_path, ["Patient"])[0].read_bytes() == LINE
    assert (bearers(store), bearers(last)) == ([sent], [None])


def test_files_that_are_refused_stay_on_the_server(tmp_path):
    with (
        scripted(Response(403)) as store,
        scripted(ACCEPTED, manifest(store.url, requiresAccessToken=False)) as server,
        connect(server, token="t") as client,
        pytest.raises(FhirError, match="copy the files"),
    ):
        export(client, tmp_path, ["Patient"])
    assert bearers(store) == [None]
    assert "DELETE" not in [request.method for request in server.requests]


def test_the_servers_internal_name_leads_home_and_bad_text_is_kept(tmp_path):
    line = rb'{"resourceType":"Patient","id":"p1","name":[{"text":"\ud83d"}]}'
    with scripted(Response(502)) as internal:
        accepted = Response(202, headers={"Content-Location": f"{internal.url}/status"})
        answers = accepted, manifest(internal.url, requiresAccessToken=True), Response(200, line)
        with scripted(*answers) as server, connect(server) as client:
            assert export(client, tmp_path, ["Patient"])[0].read_bytes() == line
    assert internal.requests == []
