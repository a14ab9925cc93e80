"""Every kind of server, census and credential leads to the scores of the file command."""

import ssl

import pytest
from joserfc.jwk import ECKey, RSAKey

from sepsi.simulator import resources
from sepsi.simulator.auth import ClientSecret, SmartBackend, StaticBearer
from sepsi.simulator.hospital import Hospital
from sepsi.sources.fhir.http.assertions import public_jwks
from sepsi.sources.fhir.http.connection import Connection
from tests.sources.fhir.http.test_auth import self_signed
from tests.support.checks import GROUP, active, assert_equals_file, feed
from tests.support.deployment import HOUR, START

FLOWSHEET = "http://open.epic.com/FHIR/StructureDefinition/observation-flowsheet-id"


def credentials(kind, folder):
    """Options for the deployment, and for its connection. Tokens die after a few pages."""
    match kind:
        case "bearer":
            return {"auth": StaticBearer("t")}, {"token": "t"}
        case "secret":
            auth = ClientSecret("sepsi", "s", token_requests=6)
            return {"auth": auth}, {"client_id": "sepsi", "client_secret": "s"}
        case "RS384" | "ES384":
            key = RSAKey.generate_key(2048) if kind == "RS384" else ECKey.generate_key("P-384")
            fhir = {"client_id": "sepsi", "private_key": key.as_pem(private=True).decode()}
            keys = public_jwks([Connection(url="http://127.0.0.1/fhir", **fhir)])
            return {"auth": SmartBackend("sepsi", keys, token_requests=6)}, fhir
        case "mutual TLS":
            authority, server_key = self_signed(folder, "server")
            cert, key = self_signed(folder, "client")
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=cert)
            context.load_cert_chain(authority, server_key)
            context.verify_mode = ssl.CERT_REQUIRED
            return {"ssl": context}, {"ca_file": authority, "client_cert": cert, "client_key": key}
    return {}, {}


@pytest.mark.parametrize(
    ("profile", "fhir", "auth"),
    [
        ("generic", {"last_updated": False}, "bearer"),
        ("generic", {"per_patient": True, "census": "pushed"}, None),
        ("hapi", {}, "mutual TLS"),
        ("azure", {"census": "List/inpatients"}, "secret"),
        ("google", {"census": "pushed"}, "bearer"),
        ("blaze", GROUP, None),
        ("medplum", {}, "secret"),
        ("firely", {}, "RS384"),
        ("epic", {"census": "List/inpatients"}, "ES384"),
        ("oracle", GROUP, "secret"),
    ],
)
def test_the_simulated_hospital(deploy, tmp_path, profile, fhir, auth):
    options, secrets = credentials(auth, tmp_path)
    if "client_id" in secrets:  # or other threads might use up a token before its owner does
        secrets["concurrency"] = 1
    sepsi = deploy(profile=profile, fhir=fhir | secrets, **options)
    hospital, admitted = Hospital(sepsi.store, beds=9, history_hours=20), set()
    for hour in (0, 1, 2, 20, 40, 41):
        sepsi.set_time(START + hour * HOUR + 60)
        hospital.advance(sepsi.clock.now())
        admitted |= hospital.stays.keys()
        if fhir.get("census") == "pushed":
            members = [
                f"Patient/{stay.patient}" if number % 2 else f"Encounter/{stay.encounter}"
                for number, stay in enumerate(hospital.stays.values())
            ]
            sepsi.api.put("/v1/census", json={"members": members}).raise_for_status()
        sepsi.cycle()
        assert active(sepsi) == sorted(hospital.stays)

    assert len(admitted) > len(hospital.stays)
    assert_equals_file(sepsi, tmp_path, admitted)
    assert (feed(sepsi)["state"], feed(sepsi)["sources"][0]["unavailable"]) == ("ok", [])
    assert not sepsi.server.stray_requests
    assert getattr(options.get("auth"), "issued", 9) > 3


@pytest.fixture
def epic(deploy, tmp_path):
    """A patient with flowsheet rows that are not vital signs."""
    (site := tmp_path / "site.toml").write_text(f'[codes."{FLOWSHEET}"]\n"tU.r-1" = "urine_output"')
    sepsi = deploy(profile="epic", fhir=GROUP, site=str(site))
    sepsi.admit("a")
    sepsi.store.put(resources.group("inpatients", ["p-a"]))
    sepsi.chart("a", 0.5)
    sepsi.observe("a", 0.5, "9269-2", 9, "{score}", category="survey")
    sepsi.observe("a", 0.5, "3150-0", 60, "%", category="flowsheet")
    sepsi.observe("a", 0.5, "tU.r-1", 35, "mL", category="flowsheet", system=FLOWSHEET)
    return sepsi


def flowsheet_rows(sepsi):
    inputs = sepsi.history("a")[1]["inputs"]
    return [inputs[name]["value"] for name in ("gcs", "fio2", "urine_output") if name in inputs]


def test_epic_flowsheet_rows_are_found_by_category_or_code(epic):
    epic.cycle(1)

    assert flowsheet_rows(epic) == [9, 0.6, 35]


def test_a_search_that_epic_refuses_costs_only_its_own_rows_until_it_is_granted(epic):
    epic.server.faults.add("outage", status=400, matching="loinc.org")
    epic.cycle(1)
    assert flowsheet_rows(epic) == [9, 35]
    assert feed(epic)["sources"][0]["unavailable"] == ["Observation (http://loinc.org codes, 1)"]

    epic.cycle(40)
    epic.server.faults.clear()
    epic.cycle(41)

    assert flowsheet_rows(epic) == [9, 0.6, 35]
    assert feed(epic)["sources"][0]["unavailable"] == []
