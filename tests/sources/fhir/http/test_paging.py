import pytest

from sepsi.errors import FhirError
from sepsi.sources.fhir.http.paging import onto_origin
from sepsi.sources.fhir.http.profiles import PROFILES
from tests.sources.fhir.http.support import (
    IDS,
    bundle,
    connect,
    failure_of,
    found,
    hospital,
    observation,
    scripted,
)


def outcome(severity, code):
    issue = {"severity": severity, "details": {"coding": [{"code": code}]}}
    return {"resourceType": "OperationOutcome", "issue": [issue]}


@pytest.mark.parametrize("profile", PROFILES)
def test_every_kind_of_server_is_read_to_the_end(profile):
    with hospital(profile) as server, connect(server, profile=profile) as client:
        assert found(client) == IDS
        assert len(server.requests) >= 3


@pytest.mark.parametrize(
    "fault",
    [
        "link_internal_host",  # microsoft/fhir-server 1317
        "link_doubled_port",  # opensrp/fhircore 1714
        "link_relative",  # POLAR-fhiR/fhircrackr 110
        "link_bare_plus",  # LinuxForHealth/FHIR 3245
        "empty_page",  # microsoft/fhir-server 1439
        "outcome_entry",  # onc-healthit/inferno-program 229
    ],
)
def test_odd_pages_lose_nothing(fault):
    with hospital() as server, connect(server, token="secret") as client:
        struck = server.faults.add(fault)
        assert found(client) == IDS
        assert struck.hits
        assert server.stray_requests == []


def test_a_repeated_search_sees_a_new_resource():  # hapifhir/hapi-fhir 2277
    with hospital("hapi") as server, connect(server) as client:
        found(client)
        server.store.put(observation("z"))
        assert found(client) == [*IDS, "z"]


def test_repeated_records_do_not_end_the_search():  # hapifhir/hapi-fhir 616
    with hospital() as server, connect(server) as client:
        server.faults.add("repeated_records")
        assert set(found(client)) == set(IDS)


def test_an_expired_page_restarts_the_search():
    with hospital() as server, connect(server) as client:
        server.faults.add("expired_page", times=2)
        assert set(found(client)) == set(IDS)


@pytest.mark.parametrize(
    ("fault", "kind", "requests"),
    [
        ("expired_page", "expired", 6),
        ("link_too_long", "expired", 6),  # microsoft/fhir-server 2250
        ("link_loop", "loop", 2),
    ],
)
def test_a_search_that_cannot_finish_fails(fault, kind, requests):
    with hospital() as server, connect(server) as client:
        server.faults.add(fault)
        with pytest.raises(FhirError) as failure:
            found(client)
    assert (failure.value.kind, len(server.requests)) == (kind, requests)


def test_ever_new_links_are_bounded():
    pages = [bundle(next=f"Observation?page={number}") for number in range(9)]
    with scripted(*pages) as server, connect(server, limits={"pages": 4}) as client:
        with pytest.raises(FhirError, match="never end"):
            found(client)
        assert len(server.requests) == 4


@pytest.mark.parametrize("severity", ["warning", "fatal"])
def test_epic_paging_expiry_inside_a_page_restarts(severity):
    first = bundle(observation("a"), next="Observation?page=2")
    pages = first, bundle(outcome(severity, "4113")), first, bundle(observation("b"))
    with scripted(*pages) as server, connect(server) as client:
        assert found(client) == ["a", "a", "b"]


@pytest.mark.parametrize("severity", ["error", "fatal"])
def test_an_error_inside_a_page_fails_the_search(severity):
    page = bundle(observation("a"), outcome(severity, "1"))
    with scripted(page) as server, connect(server) as client:
        assert "incomplete" in str(failure_of(client))


def test_an_outcome_contained_in_a_result_is_not_about_the_search():
    page = bundle({**observation("a"), "contained": [outcome("error", "4113")]})
    with scripted(page) as server, connect(server) as client:
        assert found(client) == ["a"]


@pytest.mark.parametrize(
    ("link", "expected"),
    [
        ("http://inside:8080/api/r4/Observation?p=2", "/api/r4/Observation?p=2"),
        ("https://h.test:443:443/api/r4?_getpages=a", "/api/r4?_getpages=a"),
        ("http://inside/fhir?_getpages=a", "/api/r4?_getpages=a"),
        ("http://inside/fhir/Observation/__page/a", "/api/r4/Observation/__page/a"),
        ("https://h.test/pages/Observation/a", "/pages/Observation/a"),
        ("//user@other.test/api/r4/x", "/api/r4/x"),
        ("/api/r4/Observation?p=2", "/api/r4/Observation?p=2"),
        ("?p=2", "/api/r4?p=2"),
        ("@other.test/x", "/api/r4/@other.test/x"),
        ("x?d=T10:00:00+01:00&c=a+b%2F", "/api/r4/x?d=T10:00:00%2B01:00&c=a+b%2F"),
    ],
)
def test_links_land_on_the_configured_origin(link, expected):
    assert onto_origin(link, "https://h.test/api/r4", "Observation") == f"https://h.test{expected}"
