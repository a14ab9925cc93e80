"""`sepsi serve` and `sepsi cycle`, and their settings."""

import json
import logging
import os
import socket
import sys
import time

import pytest

from sepsi.alerts.workflow import answer
from sepsi.cli.main import main
from sepsi.runtime.clock import Clock
from sepsi.simulator import resources
from sepsi.simulator.auth import StaticBearer
from sepsi.simulator.server import FhirServer
from sepsi.simulator.store import ResourceStore
from sepsi.store.alerting import alerts, outbox
from sepsi.store.database import connect
from tests.support.deployment import lead_model
from tests.support.processes import serving, wait_until
from tests.support.receiver import Receiver


@pytest.fixture
def server():
    now = time.time()
    store = ResourceStore(Clock())
    store.put(
        resources.patient("zqx"),
        resources.encounter("zqx-stay", "zqx", now - 7200),
        resources.observation("8867-4", 80, "/min", now - 600, patient="zqx"),
    )
    with FhirServer(store, auth=StaticBearer("s3cret")) as running:
        yield running


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Runs a command in this process; gives its exit code and output."""
    monkeypatch.setattr(logging.root, "handlers", [])

    def run(*arguments, **settings):
        given = {
            f"SEPSI_{k.upper()}": str(v) for k, v in ({"data_dir": tmp_path} | settings).items()
        }
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as stopped:
            patch.setattr(os, "environ", {**os.environ, **given})
            patch.setattr(sys, "argv", ["sepsi", *arguments])
            main()
        return stopped.value.code, "".join(capsys.readouterr())

    return run


def test_serve_with_secrets_from_files(server, new_database, tmp_path):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfs3cret\r\n")
    (tmp_path / "database").write_text(new_database() + "\n")
    files = {"fhir_token_file": tmp_path / "token", "database_url_file": tmp_path / "database"}

    with serving(fhir_url=server.url, auth="None", log_level="DEBUG", **files) as service:
        wait_until(lambda: service.api.get("/readyz").json()["feed"]["state"] == "ok")
        hours = service.api.get("/v1/patients/zqx/scores").json()["items"]
        code, log = service.stop(), service.output

    assert (code, hours[0]["inputs"]["heart_rate"]["value"]) == (0, 80)
    assert "listening" in [json.loads(line)["event"] for line in log.splitlines()]
    assert "s3cret" not in log
    assert "zqx" not in log


def test_a_cycle_exits_with_0_only_when_complete(command, server, new_database):
    settings = {"fhir_url": server.url, "database_url": new_database()}

    code, output = command("cycle", fhir_token="wrong", **settings)
    assert (code, "not authenticated" in output) == (1, True)

    code, output = command("cycle", fhir_token="s3cret", **settings)
    assert (code, "1 active stay, 1 new value," in output) == (0, True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fhir_url": ""}, "Set SEPSI_FHIR_URL"),
        ({"fhir_url": "fhir.example.org"}, "SEPSI_FHIR_URL: must be an address"),
        ({"fhir_url": "https://me:s3cret@fhir.example.org"}, "must not hold a user name"),
        ({"fhir_profile": "cerner"}, "SEPSI_FHIR_PROFILE: must be one of"),
        ({"fhir_profile": "epic"}, "needs a census"),
        ({"fhir_client_secret": "s3cret"}, "needs client_id"),
        ({"fhir_tokn": "s3cret"}, "SEPSI_FHIR_TOKN"),
        ({"fhir_token_file": "absent"}, "SEPSI_FHIR_TOKEN_FILE"),
        ({"fhir_client_id": "us", "fhir_private_key": "s3cret"}, "as PEM or JWK"),
        (
            {"fhir_url": "https://127.0.0.1", "fhir_token_url": "http://127.0.0.1/token"}
            | {"fhir_client_id": "us", "fhir_client_secret": "s3cret"},
            "token_url must be https",
        ),
        ({"interval_minutes": "1h"}, "SEPSI_INTERVAL_MINUTES"),
        ({"auth": "off"}, "SEPSI_AUTH"),
        ({"site": "absent.toml"}, "no site file"),
        ({"database_url": "mysql://me:s3cret@db"}, "SEPSI_DATABASE_URL must look like"),
        ({"database_url": "s3cret", "database_url_file": __file__}, "not both"),
        ({"database_url": "postgresql://me:s3cret@/db?host=/absent"}, "Cannot reach PostgreSQL"),
    ],
)
def test_a_bad_setting_is_named_and_no_secret_is(command, server, settings, message):
    code, output = command("serve", "--port", "0", **{"fhir_url": server.url} | settings)
    assert (code, message in output, "s3cret" in output) == (1, True, False), output


def test_a_port_in_use_is_named(command, server):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        code, output = command("serve", fhir_url=server.url, port=taken.getsockname()[1])
    assert (code, "already in use" in output) == (1, True)


def test_an_empty_secret_file_is_named(command, server, tmp_path):
    (empty := tmp_path / "empty").write_text("\n")
    code, output = command("cycle", fhir_url=server.url, database_url_file=empty)
    assert (code, output) == (1, f"Error: {empty} is empty.\n")


def test_a_cycle_keeps_its_alerts_for_the_webhook_and_ends_snoozes(
    command, server, new_database, tmp_path
):
    (site := tmp_path / "site.toml").write_text(f"[thresholds]\n{lead_model()} = 1e-6")
    address = new_database()
    with Receiver() as receiver, connect(address) as db:
        settings = {"fhir_url": server.url, "fhir_token": "s3cret", "database_url": address}
        settings |= {f"webhook_{name}": value for name, value in receiver.settings.items()}
        assert command("cycle", site=site, **settings)[0] == 0
        assert outbox.backlog(db, ["webhook/default"])[0][1] == 1

        id = alerts.read_feed(db, 0, ["high"], 1)[0][0]["alert"]["id"]
        answer(db, id, "snooze", "nurse", time.time() - 120, minutes=1)
        assert command("cycle", site=site, **settings)[0] == 0
        assert alerts.find_alert(db, id)["state"] == "open"
