import gzip
import json
import logging
import socket
import threading
import time
import traceback

import pytest
from pydantic import ValidationError

from sepsi.api.auth.tokens import ask_issuer
from sepsi.simulator.wire import Response, json_response
from sepsi.sources.fhir.http.connection import Connection
from tests.sources.fhir.http.support import (
    IDS,
    NOW,
    bundle,
    connect,
    failure_of,
    found,
    hospital,
    observation,
    scripted,
)


@pytest.fixture
def waits(monkeypatch):
    asked = []
    monkeypatch.setattr(time, "sleep", asked.append)
    return asked


def test_a_search_sends_its_parameters_with_the_profiles():
    with scripted(bundle()) as server, connect(server, profile="medplum") as client:
        list(client.search("Observation", {"date": ["ge2020", "lt2021"], "code": "a|b&c=+,d"}))
    (request,) = server.requests
    assert request.params == [
        ("_count", "1000"),
        ("_sort", "_lastUpdated"),
        ("date", "ge2020"),
        ("date", "lt2021"),
        ("code", "a|b&c=+,d"),
    ]
    assert request.headers["Prefer"] == "handling=strict"


def test_put_read_capabilities_and_the_servers_clock():
    with hospital() as server, connect(server) as client:
        client.put(observation("x" * 90))
        assert json.loads(client.read("Observation", "x" * 90))["status"] == "final"
        assert client.read("Observation", "absent") is None
        assert client.capabilities()["fhirVersion"] == "4.0.1"
        assert client.server_time() == NOW  # clocks drift: LinuxForHealth/FHIR 3690


def test_an_id_cannot_leave_its_path():
    with scripted(Response(410)) as server, connect(server) as client:
        assert [client.read("Patient", id) for id in ("../a?b#c", "..", "")] == [None] * 3
    assert [request.target for request in server.requests] == ["/fhir/Patient/..%2Fa%3Fb%23c"]


@pytest.mark.parametrize(
    ("fault", "word"),
    [
        ("outage", "server"),
        ("dropped_connection", "network"),
        ("truncated_json", "malformed"),
        ("throttle", "throttled"),
    ],
)
def test_passing_faults_are_retried_and_counted(fault, word, waits):
    calls = []
    with hospital() as server, connect(server, lambda *call: calls.append(call[:2])) as client:
        server.faults.add(fault, after=1, times=2)
        assert found(client) == IDS
    assert calls == [("Observation", outcome) for outcome in ("ok", word, word, "ok", "ok")]


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "7"}, 7),
        ({"Retry-After": "18000"}, 60),
        ({"Retry-After": "Fri, 01 Jan 2021 00:00:09 GMT", "Date": "1 Jan 2021 00:00:00 GMT"}, 9),
        ({"x-ms-retry-after-ms": "250"}, 0.25),
        ({"RateLimit": '"requests";r=50;t=3, "fhirInteractions";r=0;t=12'}, 12),
        ({"Retry-After": "nan"}, 0),
    ],
)
def test_the_wait_that_a_server_asks_for_is_honoured_up_to_a_cap(headers, seconds, waits):
    with scripted(Response(429, headers=headers), bundle()) as server, connect(server) as client:
        found(client)
    assert waits == [pytest.approx(seconds, abs=0.002)]


def test_a_server_that_is_down_is_given_up_within_ten_seconds(waits):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = Connection(url=f"http://127.0.0.1:{closed.getsockname()[1]}")
        with connect(down, limits={"first_wait": 0.5}) as client:
            assert failure_of(client).kind == "connect"
    assert 5 < sum(waits) < 10


def test_an_unknown_host_points_at_dns(monkeypatch):
    def unknown(*_):
        raise socket.gaierror

    with scripted(bundle()) as server, connect(server) as client, monkeypatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", unknown)
        assert "DNS" in str(failure_of(client))


@pytest.mark.parametrize(
    ("response", "kind", "advice"),
    [
        (Response(400, b"Doe"), "rejected", "profile"),
        (Response(401, b"Doe"), "unauthorized", "token"),
        (Response(403, b"Doe"), "forbidden", "scopes"),
        (Response(404, b"Doe"), "not_found", "url"),
        (Response(500, b"Doe", {"Content-Location": "Doe"}), "server", "log"),
        (Response(200, b"<html>Doe"), "malformed", "proxy"),
        (Response(200, b'{"a":' + b"[" * 50_000), "malformed", "proxy"),
        (json_response({"resourceType": "Doe"}), "malformed", "Bundle"),
        (Response(302, headers={"Location": "/Doe"}), "redirect", "final address"),
        (Response(200, gzip.compress(b" " * 200_000), {"Content-Encoding": "gzip"}),
         "too_large", "size limit"),
        (None, "network", "prox"),
    ],
)  # fmt: skip
def test_failures_give_advice_and_no_patient_data(response, kind, advice, caplog):
    caplog.set_level(logging.DEBUG)
    with scripted(response) as server, connect(server, limits={"response_bytes": 10**5}) as client:
        error = failure_of(client)
    assert error.kind == kind
    assert advice in str(error)
    assert error.__context__ is None
    told = "".join(traceback.format_exception_only(error)) + caplog.text
    assert "Doe" not in told
    assert "patient=" not in told


def test_redirects_are_followed_only_on_the_same_origin():
    with scripted(bundle()) as other:
        near, far = (Response(307, headers={"Location": to}) for to in ("/moved", other.url))
        answers = near, bundle(observation("a")), far
        with scripted(*answers) as server, connect(server, token="secret") as client:
            assert found(client) == ["a"]
            assert failure_of(client).kind == "redirect"
    assert other.requests == []


@pytest.mark.parametrize("fault", ["slow", "throttle"])
def test_the_deadline_cuts_a_wait_short(fault):
    with hospital() as server, connect(server) as client:
        server.faults.add(fault, seconds=30)
        assert failure_of(client, deadline=time.monotonic() + 0.1).kind == "deadline"


def test_chunks_honour_the_profile_and_the_length_of_a_url():
    server = Connection(url="http://127.0.0.1/fhir")
    long_ids = [f"{number:0100}" for number in range(40)]
    with connect(server) as client, connect(server, profile="epic") as epic:
        assert epic.chunks("ab") == [["a"], ["b"]]
        assert [len(chunk) for chunk in client.chunks(map(str, range(120)))] == [50, 50, 20]
        chunks = client.chunks(long_ids)
    assert [id for chunk in chunks for id in chunk] == long_ids
    assert all(len(",".join(chunk)) <= 1500 for chunk in chunks)


def test_map_runs_in_parallel_keeps_order_and_raises():
    together, threads = threading.Barrier(3, timeout=5), set()

    def double(number):
        threads.add(threading.get_ident())
        together.wait()
        return 2 * number

    with connect(Connection(url="http://127.0.0.1/fhir"), concurrency=3) as client:
        assert client.map(double, range(6)) == [0, 2, 4, 6, 8, 10]
        assert len(threads) == 3
        with pytest.raises(ZeroDivisionError):
            client.map(lambda number: 1 / number, range(-2, 500))


def test_a_connection_is_read_as_people_type_it():
    connection = Connection(
        url=" https://h.test/r4/ ", profile="Epic", census="group/Ab", token="", last_updated=True
    )
    assert (connection.url, connection.census) == ("https://h.test/r4", "Group/Ab")
    assert connection.auth_method is None
    assert connection.behaviour.per_patient
    assert "Observation" in connection.behaviour.last_updated


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"url": "h.test/fhir"}, "an address such as"),
        ({"url": "https://me:hunter2@h.test"}, "user name or password"),
        ({"profile": "cerner"}, "one of generic"),
        ({"census": "ward"}, "Group/ID"),
        ({"token": "hunter2", "token_file": __file__}, "not both"),
        ({"token": "hunter2", "client_secret": "hunter2"}, "only one of"),
        ({"client_secret": "hunter2"}, "needs client_id"),
        ({"client_id": "a"}, "needs client_secret or private_key"),
        ({"client_key": __file__}, "needs client_cert"),
        ({"tokn": "hunter2"}, "tokn"),
    ],
)
def test_a_wrong_connection_names_the_cause_and_no_secret(settings, message):
    with pytest.raises(ValidationError, match=message) as failure:
        Connection(**{"url": "https://h.test", **settings})
    assert "hunter2" not in str(failure.value)


def test_what_is_meant_for_this_machine_passes_no_proxy(monkeypatch):
    with scripted(Response(502)) as proxy, scripted(bundle(observation("o"))) as server:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.origin)
        with connect(server) as client:
            assert found(client) == ["o"]
        assert ask_issuer("GET", server.url)["resourceType"] == "Bundle"
    assert proxy.requests == []
