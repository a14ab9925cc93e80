import json
import time

import pytest

from sepsi.errors import ConfigurationError, FhirError
from sepsi.simulator.auth import StaticBearer
from sepsi.simulator.wire import Response, json_response
from sepsi.sources.fhir.http.bulk import export
from tests.sources.fhir.http.support import IDS, connect, hospital, scripted
from tests.support.processes import Process

ACCEPTED = Response(202, headers={"Content-Location": "/status"})
LINE = b'{"resourceType":"Patient","id":"p1"}\n'


def manifest(url="/file", type="Patient", **fields):
    return json_response({"output": [{"type": type, "url": url}], **fields})


@pytest.mark.parametrize(("profile", "group"), [("generic", None), ("oracle", "ward")])
def test_an_export_is_saved_and_its_job_deleted(profile, group, tmp_path):
    progress = []
    with hospital(profile, auth=StaticBearer("t")) as server, connect(server, token="t") as client:
        members = [{"entity": {"reference": "Patient/p1"}}]
        server.store.put({"resourceType": "Group", "id": "ward", "member": members})
        server.faults.add("truncated_json", after=4, times=1)
        paths = export(client, tmp_path, ["Patient", "Observation"], group, progress.append)
    ids = [[json.loads(line)["id"] for line in path.read_text().splitlines()] for path in paths]
    assert ids == [["p1"], IDS]
    assert set(tmp_path.iterdir()) == set(paths)
    assert server.exports.jobs == {}
    assert progress[-1] == "Downloaded 2 of 2 files"


@pytest.mark.parametrize("redirected", [False, True])
def test_a_file_store_elsewhere_never_gets_the_token(redirected, tmp_path):
    with scripted(Response(200, LINE)) as store:
        answers = [manifest(store.url, "../x", requiresAccessToken=False)]
        if redirected:
            answers = [manifest(type="../x"), Response(307, headers={"Location": store.url})]
        with scripted(ACCEPTED, *answers, ACCEPTED) as server, connect(server, token="t") as client:
            (path,) = export(client, tmp_path, ["Patient"])
    assert (path, path.read_bytes()) == (tmp_path / "Other.0001.ndjson", LINE)
    assert [request.headers["Authorization"] for request in store.requests] == [None]


def test_post_kick_off_and_a_capped_wait(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "sleep", (waits := []).append)
    busy = Response(202, headers={"Retry-After": "18000"})
    answers = Response(405), ACCEPTED, busy, manifest(), Response(200, LINE)
    with scripted(*answers) as server, connect(server) as client:
        export(client, tmp_path, ["Patient", "Encounter"])
    assert server.requests[1].resource()["parameter"][0]["valueString"] == "Patient,Encounter"
    assert waits == [60]


def test_a_failed_download_leaves_no_file(tmp_path):
    answers = ACCEPTED, manifest(), Response(200, LINE[:20])
    with scripted(*answers) as server, connect(server) as client, pytest.raises(FhirError):
        export(client, tmp_path, ["Patient"])
    assert list(tmp_path.iterdir()) == []
    assert server.requests[-1].method == "DELETE"


def test_reported_errors_fail_the_export_but_warnings_do_not(tmp_path):
    def run(severity):
        outcome = {"resourceType": "OperationOutcome", "issue": [{"severity": severity}]}
        listed = manifest(error=[{"type": "OperationOutcome", "url": "/errors"}])
        answers = ACCEPTED, listed, Response(200, LINE), json_response(outcome)
        with scripted(*answers) as server, connect(server) as client:
            return export(client, tmp_path / severity, ["Patient"])

    assert len(run("warning")) == 1
    with pytest.raises(FhirError, match="incomplete"):
        run("error")
    with pytest.raises(ConfigurationError, match="already holds"):
        run("warning")


def test_the_check_command_exports_and_then_reads(sepsi, tmp_path):
    sepsi.admit("a")
    sepsi.chart("a", 0.5)
    arguments = "check", tmp_path / "export", "--export", "default", "-o", tmp_path / "site.toml"
    with Process(*arguments, fhir_url=sepsi.server.url) as process:
        assert process.wait() == 0, process.output
        assert "heart_rate" in process.output
