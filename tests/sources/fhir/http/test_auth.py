import ipaddress
import json
import ssl
import time
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from joserfc.jwk import ECKey, RSAKey

from sepsi.errors import ConfigurationError, FhirError
from sepsi.simulator.auth import ClientSecret, SmartBackend, StaticBearer
from sepsi.simulator.wire import Response, json_response
from sepsi.sources.fhir.http.assertions import public_jwks
from sepsi.sources.fhir.http.connection import Connection
from tests.sources.fhir.http.support import (
    IDS,
    bundle,
    connect,
    failure_of,
    found,
    hospital,
    scripted,
)

KEYS = {"RS384": RSAKey.generate_key(2048), "ES384": ECKey.generate_key("P-384")}
SECRET = {"client_id": "sepsi", "client_secret": "a:b+c/ü"}
NOWHERE = Connection(url="https://127.0.0.1/fhir")


def issuer(**options):
    return ClientSecret(*SECRET.values(), **options)


@pytest.mark.parametrize("algorithm", KEYS)
@pytest.mark.parametrize("form", ["pem", "one line", "jwk"])
def test_smart_backend_services(algorithm, form):
    pem = KEYS[algorithm].as_pem(private=True).decode()
    jwk = json.dumps(KEYS[algorithm].as_dict(private=True))
    key = {"pem": pem, "one line": pem.replace("\n", "\\n"), "jwk": jwk}[form]
    settings = {"client_id": "sepsi", "private_key": key}
    jwks = public_jwks([NOWHERE, *[Connection(url=NOWHERE.url, **settings)] * 2])
    (public,) = jwks["keys"]
    assert (public["alg"], public["kid"]) == (algorithm, KEYS[algorithm].thumbprint())
    assert not {"d", "p", "q"} & set(public)
    auth = SmartBackend("sepsi", jwks, token_requests=2)
    with hospital(auth=auth) as server, connect(server, **settings) as client:
        assert found(client) == IDS
    assert auth.issued == 2


@pytest.mark.parametrize(
    "key",
    [
        "hunter2",
        '{"keys": []}',
        KEYS["RS384"].as_pem(private=False).decode(),
        KEYS["ES384"].as_pem(private=True, password="hunter2").decode(),
        ECKey.generate_key("P-256").as_pem(private=True).decode(),
    ],
    ids=["text", "key set", "public", "encrypted", "other curve"],
)
def test_an_unusable_key_stops_the_start(key):
    with pytest.raises(ConfigurationError, match="RSA or P-384"):
        connect(NOWHERE, client_id="sepsi", private_key=key)


def test_threads_share_one_token():
    with hospital(auth=issuer()) as server, connect(server, **SECRET) as client:
        assert client.map(lambda _: found(client), range(8)) == [IDS] * 8
    assert server.auth.issued == 1


def test_a_token_is_renewed_between_pages_before_it_expires(monkeypatch):
    with hospital(auth=issuer()) as server, connect(server, **SECRET) as client:
        pages = client.search("Observation", {"_count": "10"})
        next(pages)
        monkeypatch.setattr(time, "monotonic", lambda real=time.monotonic: real() + 280)
        assert len(list(pages)) == 2
    assert server.auth.issued == 2
    assert {request.status for request in server.requests} == {200}


def test_a_refused_token_is_renewed_only_once():
    with hospital(auth=issuer(token_requests=0)) as server, connect(server, **SECRET) as client:
        assert failure_of(client).status == 401
    assert server.auth.issued == 2


def test_a_wrong_secret_says_what_to_check():
    wrong = SECRET | {"client_secret": "wrong"}
    with hospital(auth=issuer()) as server, connect(server, **wrong) as client:
        assert "Check token_url, client_id, the secret" in str(failure_of(client))


@pytest.mark.parametrize(
    ("settings", "scope"),
    [
        ({"census": "Group/a"}, "system/Group.read"),
        ({"profile": "azure"}, "{url}/.default"),
        ({"scopes": "a,b"}, "b"),
    ],
)
def test_scopes_and_a_token_endpoint_that_stumbles(settings, scope):
    grant = json_response({"access_token": "t", "expires_in": "3599"})
    with (
        scripted(Response(503), grant) as tokens,
        scripted(bundle()) as server,
        connect(server, token_url=tokens.url, **SECRET, **settings) as client,
    ):
        found(client)
    scopes = parse_qs(tokens.requests[-1].body.decode())["scope"][0].split()
    assert scopes.count(scope.format(url=server.url)) == 1
    assert server.requests[0].headers["Authorization"] == "Bearer t"


def test_a_token_file_can_be_rotated(tmp_path):
    (file := tmp_path / "token").write_text("old\n")
    with hospital(auth=StaticBearer("old")) as server, connect(server, token_file=file) as client:
        assert found(client) == IDS
        server.auth.token = "new"
        file.write_text("Bearer new\r\n", encoding="utf-8-sig")
        assert found(client) == IDS


def self_signed(folder, name):
    """A certificate for 127.0.0.1 that is its own authority, and its key."""
    key = ECKey.generate_key("P-256")
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    now, day = datetime.now(UTC), timedelta(days=1)
    address = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key, 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([address]), critical=False)
        .sign(key.private_key, hashes.SHA256())
    )
    paths = folder / f"{name}.crt", folder / f"{name}.key"
    paths[0].write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
    paths[1].write_bytes(key.as_pem(private=True))
    return paths


def test_mutual_tls_with_a_private_authority(tmp_path):
    ca_file, server_key = self_signed(tmp_path, "server")
    cert, key = self_signed(tmp_path, "client")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=cert)
    context.load_cert_chain(ca_file, server_key)
    context.verify_mode = ssl.CERT_REQUIRED
    identity = {"client_cert": cert, "client_key": key}
    with hospital(ssl=context) as server:
        with connect(server, ca_file=ca_file, **identity) as client:
            assert found(client) == IDS
        for settings, advice in ((identity, "ca_file"), ({"ca_file": ca_file}, "client_cert")):
            with connect(server, **settings) as client, pytest.raises(FhirError, match=advice):
                found(client)
        with pytest.raises(ConfigurationError, match="ca_file"):
            connect(server, ca_file=key)
        with pytest.raises(ConfigurationError, match="client_key"):
            connect(server, client_cert=cert, client_key=server_key)
