"""Every id, name and value here is a marker, which no log, metric or error text may hold."""

import json
import logging
import re
import subprocess
import sys

import pytest

from sepsi.runtime.logs import configure_logs
from sepsi.simulator import resources
from tests.support.deployment import SEPTIC, START

MARKERS = re.compile(r"zqx|1934-05-06|137\.731|7777\.13", re.IGNORECASE)


@pytest.fixture
def own_log(monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    yield
    logging.getLogger("sepsi").setLevel("WARNING")


def test_no_patient_data_leaves_by_logs_metrics_or_errors(sepsi, own_log, capfd, monkeypatch):
    configure_logs("debug")
    texts = []

    def cycle(hour, expect):
        texts.append(repr(sepsi.cycle(hour, expect=expect)))
        texts.extend(sepsi.api.get(path).text for path in ("/metrics", "/readyz"))

    def refused(method, path, **request):
        response = sepsi.api.request(method, path, **request)
        assert response.is_error
        texts.append(response.text + str(response.headers))
        return response.status_code

    def crash(*arguments, **keywords):
        raise ValueError("Ann Zqx has a pulse of 137.731")

    sepsi.store.put(resources.location("zqx-ward", "Zqx ward"))
    sepsi.admit("zqx-stay", locations=[("zqx-ward", START, None)])
    sepsi.store.put(resources.patient("p-zqx-stay", birth_date="1934-05-06", name="Ann Zqx"))
    sepsi.chart("zqx-stay", 0.5, SEPTIC, pulse=137.731)
    odd = sepsi.observe("zqx-stay", 0.6, "8867-4", 7777.13, "/min", id="zqx-implausible")
    sepsi.observe("zqx-stay", 0.7, "8867-4", 137.731, "zqx-unit")
    sepsi.observe("zqx-stay", 0.8, "zqx-code", 137.731, "/min")
    sepsi.store.put(odd | {"id": "zqx-broken", "valueQuantity": "Zqx"})
    cycle(1, "ok")
    assert MARKERS.search(str(sepsi.history("zqx-stay")))

    faults = ["outage", "truncated_json", "dropped_connection", "throttle"]
    for number, fault in enumerate(faults):
        sepsi.admit(f"zqx-{fault}".replace("_", "-"), 1)
        sepsi.server.faults.add(fault, resource_type="Observation", seconds=0)
        cycle(2 + number / 10, None)
        sepsi.server.faults.clear()

    refused("GET", "/v1/patients/zqx/scores")
    refused("GET", "/v1/zqx?zqx=zqx")
    refused("GET", "/v1/patients/zqx%00/scores?limit=zqx&since=zqx&cursor=zqx&inputs=zqx")
    refused("GET", "/v1/scores?status=zqx&min_risk=137.731")
    refused("GET", "/v1/scores", headers={"Authorization": "Bearer zqx"})
    refused("PUT", "/v1/census", json={"members": ["Ann Zqx"], "zqx": 1})
    refused("POST", "/v1/score", content=b'{"resourceType": "Patient", "name": Zqx}')
    refused("POST", "/v1/score", json=odd)

    sepsi.chart("zqx-stay", 2.9)
    with monkeypatch.context() as patch:
        for place in (
            "sepsi.risk.scorer.Scorer.score",
            "sepsi.sources.fhir.reading.reader.Reader.add_json",
        ):
            patch.setattr(place, crash)
            cycle(3, None)
        assert refused("POST", "/v1/score", json=odd) == 500

    # PostgreSQL quotes the row that broke a constraint.
    sepsi.db.execute("ALTER TABLE audit ADD CHECK (false) NOT VALID")
    assert refused("GET", "/v1/encounters/zqx-stay/scores") == 500
    texts.append(sepsi.api.get("/metrics").text)

    log = "".join(capfd.readouterr())
    events = [json.loads(line) for line in log.splitlines()]
    assert {"cycle", "cycle_crashed", "request_crashed"} <= {event["event"] for event in events}
    assert {"ValueError", "CheckViolation"} <= {event.get("error") for event in events}
    assert [text for text in (*log.splitlines(), *texts) if MARKERS.search(text)] == []


def test_an_exception_that_nothing_catches_is_logged_without_its_message():
    program = """
import asyncio, threading
from sepsi.runtime.logs import configure_logs
configure_logs("debug")
def crash():
    raise KeyError("zq" + "x")
async def forgotten():
    crash()
async def main():
    asyncio.create_task(forgotten())
    await asyncio.sleep(0)
asyncio.run(main())
thread = threading.Thread(target=crash)
thread.start()
thread.join()
crash()
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)

    assert result.returncode == 1
    assert [json.loads(line)["error"] for line in result.stderr.splitlines()] == ["KeyError"] * 3
    assert not MARKERS.search(result.stderr)
