import dataclasses
import json
import ssl
import time
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import httpx
import msgspec
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from fhir.resources.R4B.bundle import Bundle
from fhir.resources.R4B.capabilitystatement import CapabilityStatement
from joserfc import jwt
from joserfc.jwk import ECKey, RSAKey

from sepsi.errors import ConfigurationError
from sepsi.simulator import resources
from sepsi.simulator.auth import ClientSecret, SmartBackend, StaticBearer
from sepsi.simulator.profiles import PROFILES
from sepsi.simulator.server import FhirServer

ALL = [f"o{n:02}" for n in range(30)]
PAGED = "Observation?_count=10"


def ids(response):
    entries = response.raise_for_status().json().get("entry", [])
    return [e["resource"]["id"] for e in entries if e["search"]["mode"] == "match"]


def next_link(response):
    return next((link["url"] for link in response.json().get("link", [])), None)


def walk(client, url):
    found = []
    while url:
        response = client.get(url)
        found += ids(response)
        url = next_link(response)
    return found


def wait(store, seconds):
    store.clock = dataclasses.replace(store.clock, origin=store.clock.origin + seconds)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("_id=o03,o04,absent", ["o03", "o04"]),
        ("_id=o03,o04&patient=a", ["o04"]),
        ("patient=Patient/a", ALL[::2]),
        ("patient=a,Patient/b&_sort=date", ALL),
        ("code=http://loinc.org|8867-4,x&category=vital-signs&status=final", ALL),
        ("code=http://other|8867-4", []),
        ("category=laboratory", []),
        ("status=amended", []),
        ("date=ge2024-06-01T12:28:00Z", ["o28", "o29"]),
        ("date=gt2024-06-01T14:28:00%2B02:00", ["o29"]),
        ("date=gt2024-06-01T12:00:00Z&date=le2024-06-01T12:02:00Z", ["o01", "o02"]),
        ("date=lt2024-06-01T12:01:00Z", ["o00"]),
        ("date=2024-06-01&_sort=-date", ALL[::-1]),
        ("date=gt2024-06", []),
        ("_lastUpdated=ge2024-06-01T12:00:00Z", ALL),
        ("_lastUpdated=gt2024-06-01T12:00:00Z", []),
        ("_lastUpdated=lt2024-06-01T12:00:00Z", []),
    ],
)
def test_search(serve, query, expected):
    assert walk(serve()[1], f"Observation?{query}") == expected


def test_an_open_period_matches_any_later_time(serve, store):
    store.put(resources.infusion(1, "ug/min", 0, patient="a", id="running"))
    store.put(resources.infusion(1, "ug/min", 0, 60, patient="a", id="over"))
    assert walk(serve()[1], "MedicationAdministration?effective-time=ge2024") == ["running"]


def test_update_and_delete(serve, store):
    _, client = serve()
    wait(store, 60)
    moved = store.get("Observation", "o00") | {"subject": {"reference": "Patient/c"}}
    response = client.put("Observation/o00", json=moved)
    assert response.headers["Date"] == "Sat, 01 Jun 2024 12:01:00 GMT"
    assert response.json()["meta"] == {"versionId": "2", "lastUpdated": "2024-06-01T12:01:00.000Z"}
    assert walk(client, "Observation?_lastUpdated=ge2024-06-01T12:01:00Z") == ["o00"]
    assert walk(client, "Observation?patient=a") == ALL[2::2]
    assert client.put("Observation/o01", json=moved).status_code == 400
    assert client.put("Observation/o01", content=b"{").status_code == 400
    store.delete("Observation", "o00")
    assert client.get("Observation/o00").status_code == 404
    assert walk(client, "Observation") == ALL[1:]


def test_a_backdated_write_sorts_by_its_stamp(serve, store):
    store.put(store.get("Observation", "o29"), backdate=120)
    _, client = serve()
    assert walk(client, "Observation")[0] == "o29"
    assert walk(client, "Observation?_lastUpdated=ge2024-06-01T11:59:00Z") == ALL[:29]


def test_pages_come_from_a_snapshot(serve, store):
    _, client = serve()
    link = next_link(client.get(PAGED))
    store.forget("a")
    assert walk(client, link) == ALL[10:]


@pytest.mark.parametrize("name", PROFILES)
def test_every_profile_pages_valid_bundles(serve, name):
    server, client = serve(name)
    url, found = "Observation?patient=a&category=vital-signs&_count=6", []
    while url:
        response = client.get(url)
        Bundle.model_validate(response.json())
        found += ids(response)
        url = (link := next_link(response)) and server.url + link.partition("/fhir")[2]
    assert sorted(found) == ALL[::2]
    CapabilityStatement.model_validate(client.get("metadata").json())


@pytest.mark.parametrize(
    ("profile", "url", "status"),
    [
        ("generic", "Observation?colour=red", 400),
        ("generic", "Observation?date=yesterday", 400),
        ("generic", "Observation?_count=-1", 400),
        ("generic", "Spaceship", 404),
        ("azure", "Observation?colour=red", 200),
        ("azure", "Observation?_sort=date,_id", 400),
        ("epic", "Encounter?status=in-progress", 400),
        ("epic", "Observation?patient=a", 400),
        ("epic", "Observation?patient=a,b&code=x", 400),
        ("oracle", "Observation?patient=a&date=ge2024", 200),
        ("oracle", "Observation?patient=a&date=ge2024&_lastUpdated=ge2024", 400),
        ("oracle", "MedicationAdministration?patient=a&_lastUpdated=ge2024", 400),
        ("oracle", "MedicationAdministration?patient=a&effective-time=ge2024-01-01", 400),
        ("oracle", "$export", 404),
    ],
)
def test_what_a_profile_accepts(serve, profile, url, status):
    assert serve(profile)[1].get(url).status_code == status


def test_epic_ignores_last_updated_and_warns(serve):
    _, client = serve("epic")
    url = "Observation?patient=a&code=8867-4&_lastUpdated=gt2030"
    response = client.get(url)
    assert ids(response) == ALL[::2][::-1]
    assert "4119" in json.dumps(response.json()["entry"][-1]["resource"]["issue"])
    assert client.get(url, headers={"Prefer": "handling=strict"}).status_code == 400


def test_hapi_caches_searches_and_expires_pages(serve, store):
    _, client = serve("hapi")
    link = next_link(client.get(PAGED))
    assert "/fhir?_getpages=" in link
    client.get("Patient")
    store.delete("Patient", "a")
    assert ids(client.get("Patient")) == ["a", "b"]
    assert ids(client.get("Patient", headers={"Cache-Control": "no-cache"})) == ["b"]
    store.delete("Patient", "b")
    wait(store, 3601)
    assert ids(client.get("Patient")) == []
    assert client.get(link).status_code == 410


def test_medplum_limits_offsets_without_a_cursor(serve):
    _, client = serve(msgspec.structs.replace(PROFILES["medplum"], offset_limit=10))
    assert client.get(next_link(client.get("Observation?_count=20"))).status_code == 400
    assert walk(client, "Observation?_count=20&_sort=_lastUpdated") == ALL


def test_unknown_names_are_refused(store):
    with pytest.raises(ConfigurationError, match="hapi"):
        FhirServer(store, "happy")
    with pytest.raises(ConfigurationError, match="outage"):
        FhirServer(store).faults.add("outrage")


def test_a_fault_is_limited_by_type_and_count(serve):
    server, client = serve()
    server.faults.add("outage", resource_type="Patient", after=1, times=2)
    for url in ("Patient", "Observation", "Patient", "Patient/a", "Patient"):
        client.get(url)
    assert [request.status for request in server.requests] == [200, 200, 503, 503, 200]


@pytest.mark.parametrize(
    ("profile", "header", "value"),
    [
        ("generic", "Retry-After", "2"),
        ("azure", "x-ms-retry-after-ms", "2000"),
        ("medplum", "RateLimit", '"fhirInteractions";r=0;t=2'),
    ],
)
def test_throttling(serve, profile, header, value):
    server, client = serve(profile)
    server.faults.add("throttle", seconds=2)
    response = client.get("Patient")
    assert (response.status_code, response.headers[header]) == (429, value)


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ("dropped_connection", httpx.RemoteProtocolError, None),
        ("slow", httpx.ReadTimeout, None),
        ("truncated_json", json.JSONDecodeError, None),
        ("expired_page", httpx.HTTPStatusError, "410"),
        ("link_too_long", httpx.HTTPStatusError, "404"),
        ("link_bare_plus", httpx.HTTPStatusError, "400"),
        ("link_internal_host", httpx.HTTPStatusError, "502"),
        ("link_doubled_port", httpx.InvalidURL, None),
    ],
)
def test_faults_that_break_a_naive_client(serve, fault, error, message):
    server, client = serve()
    server.faults.add(fault, seconds=30)
    client.timeout = 0.05 if fault == "slow" else 10
    with pytest.raises(error, match=message):
        walk(client, PAGED)
    assert len(server.stray_requests) == (fault == "link_internal_host")
    server.faults.clear()
    client.timeout = 10
    assert walk(client, PAGED) == ALL


@pytest.mark.parametrize(
    ("fault", "expected", "requests"),
    [
        ("empty_page", ALL, 4),
        ("outcome_entry", ALL, 3),
        ("link_relative", ALL, 3),
        ("repeated_records", ALL[:10] + ALL[8:], 3),
        ("lost_records", ALL[:10] + ALL[12:], 3),
        ("link_loop", ALL[:20] + ALL[10:], 4),
        ("index_lag", ALL[1:], 3),
        ("late_commit", [], 1),
    ],
)
def test_faults_that_change_the_pages(serve, fault, expected, requests):
    server, client = serve()
    added = server.faults.add(fault, times=1, ids=["o00"])
    assert walk(client, PAGED) == expected
    assert (added.hits, len(server.requests)) == (1, requests)
    assert client.get("Observation/o00").status_code == 200


@pytest.mark.parametrize(("url", "expected"), [("$export", ALL), ("Group/ward/$export", ALL[::2])])
def test_bulk_export(serve, url, expected):
    _, client = serve()
    assert client.get(url).status_code == 400
    started = client.get(f"{url}?_type=Observation", headers={"Prefer": "respond-async"})
    status_url = started.headers["Content-Location"]
    assert client.get(status_url).status_code == 202
    [output] = client.get(status_url).json()["output"]
    lines = client.get(output["url"]).text.splitlines()
    assert [json.loads(line)["id"] for line in lines] == expected
    assert client.delete(status_url).status_code == 202
    assert client.get(output["url"]).status_code == 404


def status_with(client, token):
    return client.get("Patient", headers={"Authorization": f"Bearer {token}"}).status_code


def test_static_bearer(serve):
    _, client = serve(auth=StaticBearer("right"))
    assert [status_with(client, token) for token in ("right", "wrong")] == [200, 401]
    assert client.get("Patient").status_code == 401


@pytest.mark.parametrize(
    ("life", "statuses"), [({"token_requests": 1}, [200, 401]), ({"token_seconds": 0}, [401, 401])]
)
def test_client_secret(serve, life, statuses):
    server, client = serve(auth=ClientSecret("me", "secret", **life))
    form = {"grant_type": "client_credentials"}
    assert client.post(server.token_url, data=form, auth=("me", "wrong")).status_code == 401
    token = client.post(server.token_url, data=form, auth=("me", "secret")).json()["access_token"]
    assert [status_with(client, token) for _ in statuses] == statuses


@pytest.mark.parametrize(
    ("alg", "kind", "size"), [("RS384", RSAKey, 2048), ("ES384", ECKey, "P-384")]
)
def test_smart_backend_services(serve, alg, kind, size):
    key, stranger = (kind.generate_key(size, {"kid": "k"}) for _ in range(2))
    _, client = serve(auth=SmartBackend("me", {"keys": [key.as_dict(private=False)]}))
    url = client.get(".well-known/smart-configuration").json()["token_endpoint"]

    def ask(key=key, **changes):
        claims = {"iss": "me", "sub": "me", "aud": url, "exp": int(time.time()) + 60, "jti": "1"}
        form = {
            "grant_type": "client_credentials",
            "scope": "system/Patient.read",
            "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
            "client_assertion": jwt.encode({"alg": alg, "kid": "k"}, claims | changes, key, [alg]),
        }
        return client.post(url, data=form)

    for wrong in ({"key": stranger}, {"aud": "x"}, {"iss": "x"}, {"exp": 1}, {"exp": 2**33}):
        assert ask(**wrong).status_code == 401
    assert status_with(client, ask().json()["access_token"]) == 200
    assert ask().status_code == 401  # the jti is used up


def test_tls(store, tmp_path):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.now(UTC), timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(address, critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, encoding = tmp_path / "server.pem", serialization.Encoding.PEM
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    pem.write_bytes(certificate.public_bytes(encoding) + key.private_bytes(encoding, *plain))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    with FhirServer(store, ssl=context) as server:
        trust = ssl.create_default_context(cafile=pem)
        response = httpx.get(f"{server.url}/metadata", verify=trust, trust_env=False)
    assert (response.url.scheme, response.status_code) == ("https", 200)
