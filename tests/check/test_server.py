import json
import time

import pytest

from sepsi.check.searches import MOST_PAGES
from sepsi.runtime.clock import Clock
from sepsi.simulator import paging, resources
from sepsi.simulator.auth import ClientSecret, StaticBearer
from sepsi.simulator.profiles import Profile
from sepsi.simulator.server import FhirServer
from sepsi.simulator.store import ResourceStore
from sepsi.sources.fhir.http.profiles import PROFILES
from tests.support.deployment import HOUR
from tests.support.medplum import medplum_server

VITALS = [
    ("8867-4", 83, "/min"),
    ("9279-1", 14, "/min"),
    ("59408-5", 98, "%"),
    ("8310-5", 37, "Cel"),
]


def hospital(patients=4, ahead=0):
    now = time.time() + ahead
    store = ResourceStore(Clock(now, speed=0))
    names = [f"marker-{number}" for number in range(patients)]
    store.put(resources.group("ward", names), resources.encounter("old", names[0], 0, HOUR))
    for name in names:
        where = {"patient": name, "encounter": f"stay-{name}"}
        store.put(
            resources.patient(name, name="Ann Marker"),
            resources.encounter(f"stay-{name}", name, now - 9 * HOUR),
            resources.condition("I10", now - 99 * HOUR, patient=name),
            resources.infusion(0.1, "ug/kg/min", now - 2 * HOUR, now - HOUR, **where),
        )
        for at in (now - HOUR, now - 2 * HOUR):
            store.put(resources.blood_pressure(120, 80, at, **where))
            store.put(*(resources.observation(*vital, at, **where) for vital in VITALS))
    return store


@pytest.fixture
def server():
    with FhirServer(hospital()) as running:
        yield running


@pytest.fixture
def bend(monkeypatch):
    """Makes the server change each search before it runs it, without saying so."""

    def install(change):
        parse = paging.parse
        monkeypatch.setattr(
            paging, "parse", lambda kind, params, *a, **k: parse(kind, change(params), *a, **k)
        )

    return install


@pytest.mark.parametrize("profile", PROFILES)
def test_each_kind_of_server_passes_under_its_own_profile(check, profile, tmp_path):
    census = "Group/ward" if PROFILES[profile].per_patient else "search"
    with FhirServer(hospital(), profile) as server:
        result = check("--url", server.url, profile=profile, census=census)

    assert (result.code, result.failures) == (0, []), result.text
    assert "Observation paging: Works" in result.text
    assert ["heart_rate", "100%", "8", "/min"] in result.rows
    assert "marker" not in result.text.lower()
    assert {request.method for request in server.requests} == {"GET"}
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("dropped", "about", "fix"),
    [
        ("_lastUpdated", "Observation by _lastUpdated", "SEPSI_FHIR_LAST_UPDATED"),
        ("patient", "Observation by patient", "patient filter is ignored"),
        ("date", "Observation by time", "date is ignored"),
        ("effective-time", "MedicationAdministration by time", "effective-time is ignored"),
        ("status", "census", "SEPSI_FHIR_CENSUS"),
    ],
)
def test_a_filter_that_is_silently_ignored_fails(check, server, bend, dropped, about, fix):
    bend(lambda params: [pair for pair in params if pair[0] != dropped])

    result = check(url=server.url)

    assert result.code == 1
    assert any(line.startswith(about) and fix in line for line in result.failures), result.text
    assert "marker" not in result.text.lower()


def test_the_named_fix_for_last_updated_works(check):
    with FhirServer(hospital(), Profile(unsupported=("_lastUpdated",))) as server:
        assert "SEPSI_FHIR_LAST_UPDATED" in check(url=server.url).failures[0]
        assert check(url=server.url, last_updated="false").code == 0


def test_a_server_that_reads_only_the_first_of_several_patients_fails(check, server, bend):
    bend(lambda params: [(k, v.split(",")[0] if k == "patient" else v) for k, v in params])

    assert "SEPSI_FHIR_PER_PATIENT" in check(url=server.url).failures[0]
    assert check(url=server.url, per_patient="true", census="Group/ward").code == 0


def test_the_wrong_profile_names_a_better_one(check):
    with FhirServer(hospital(), "epic") as server:
        (failure,) = check(url=server.url).failures
    assert failure.startswith("census:")
    assert "epic or oracle" in failure


@pytest.mark.parametrize("fault", ["lost_records", "link_loop", "expired_page"])
def test_broken_paging_fails(check, server, fault):
    server.faults.add(fault, resource_type="Observation")
    (failure,) = check(url=server.url).failures
    assert failure.startswith("Observation paging")


def test_a_type_that_is_not_offered_warns_unless_it_is_needed(check, server):
    server.faults.add("outage", resource_type="MedicationAdministration", status=403)
    result = check(url=server.url)
    assert (result.code, "Scores will go without this type" in result.text) == (0, True)

    server.faults.add("outage", resource_type="Observation", status=403)
    assert "scopes" in check(url=server.url).failures[0]


def test_credentials(check):
    with FhirServer(hospital(), auth=StaticBearer("right")) as server:
        assert check(url=server.url, token="s3cret").failures[0].startswith("authentication")
        assert "Admitted with a fixed token" in check(url=server.url, token="right").text
    with FhirServer(hospital(), auth=ClientSecret(client_id="us", secret="right")) as server:
        result = check(url=server.url, client_id="us", client_secret="s3cret")
    assert result.failures[0].startswith("authentication")
    assert "s3cret" not in result.text


def test_a_wrong_address_or_census(check, server):
    failure = check(url=server.url + "/r4").failures[0]
    assert failure.startswith("connection") and "base address" in failure
    assert "no such Group" in check(url=server.url, census="Group/absent").failures[0]
    assert "--patient" in check(url=server.url, census="pushed").failures[0]
    assert check("--patient", "Patient/marker-1", url=server.url, census="pushed").code == 0
    assert check("--patient", "absent", url=server.url, census="pushed").code == 1


def test_a_skewed_clock_fails(check):
    with FhirServer(hospital(ahead=HOUR)) as server:
        (failure,) = check(url=server.url).failures
    assert "60 min ahead" in failure


def test_the_sample_is_bounded(check):
    with FhirServer(hospital(60), Profile(page_cap=2)) as server:
        result = check("--sample", 3, url=server.url)

    asked = {dict(request.params).get("patient") for request in server.requests}
    assert len({name for names in asked - {None} for name in names.split(",")}) == 3
    assert len(server.requests) < 8 * MOST_PAGES
    assert result.code == 0, result.text


def test_every_source_is_checked_even_after_one_fails(check, server, tmp_path):
    site = tmp_path / "site.toml"
    site.write_text(f'[sources.north]\nurl = "{server.url}"\n')

    result = check("--site", site, url=server.url + "/wrong")

    assert (result.code, len(result.failures)) == (1, 1)
    assert "heart_rate" in result.text.partition("Source north")[2]


def test_credentials_are_not_sent_to_another_host(check, server):
    with FhirServer(hospital()) as other:
        result = check("--url", other.url, url=server.url, token="s3cret")
    assert (result.code, other.requests) == (1, [])
    assert "--url names another" in result.text


def test_against_medplum(check):
    store = hospital()
    with medplum_server() as medplum:
        for kind in (
            "Patient",
            "Encounter",
            "Condition",
            "Observation",
            "MedicationAdministration",
        ):
            medplum.put(*(json.loads(record.json) for record in store.select(kind)))
        result = check(url=medplum.url, profile="medplum")

    assert result.code == 0, result.text
    assert ["heart_rate", "100%", "8", "/min"] in result.rows
    assert "Observation by _lastUpdated: Works" in result.text


def test_sampling_is_not_blamed_on_the_server(check, server):
    assert "NOT USED" not in check("--sample", 2, url=server.url).text

    server.store.put(resources.patient("marker-0", birth_date=None))
    assert ["unknown_age", "1"] in check("--sample", 2, url=server.url).rows
