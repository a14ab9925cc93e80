"""Follows docs/tutorial.md block by block, with the simulator as the hospital.

An `sh` block is run, a `toml` block is written to the site file, and a `text` block is what the
commands before it must print. There, any number stands for another, and `...` for anything.
"""

import base64
import json
import os
import re
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import httpx
import msgspec
import pytest

from sepsi.runtime.clock import Clock
from sepsi.simulator import resources
from sepsi.simulator.elements import DAY, HOUR
from sepsi.simulator.hospital import Hospital
from sepsi.simulator.server import FhirServer
from sepsi.simulator.store import ResourceStore
from tests.support.processes import Process, free_port, wait_until
from tests.support.receiver import Receiver, is_signed

PAGE = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text()


class Terminal(Process):
    program = ("bash", "-e", "-c")


def missing(expected, output):
    def pattern(line):
        words = r"\s+".join(map(re.escape, line.split())).replace(r"\.\.\.", ".*")
        return r"^\s*" + re.sub(r"\d+((,|\\\.)\d+)*", r"[\\d,.]+", words) + r"\s*$"

    return [line for line in expected.splitlines() if not re.search(pattern(line), output, re.M)]


class Reader:
    """Someone who does as the page says, with their own addresses in place of its examples."""

    def __init__(self, addresses, stack):
        self._addresses, self._stack = addresses, stack
        self._blocks = re.findall(r"```(\w+)\n(.*?)```", PAGE, re.DOTALL)
        self._running = None

    @property
    def has_finished(self):
        return not self._blocks

    def edits_site_file(self):
        """From the block's first line on, if the file has that line."""
        kind, text = self._blocks.pop(0)
        assert kind == "toml"
        site = Path("site.toml")
        before = site.read_text().partition(text.splitlines()[0])[0] if site.exists() else ""
        site.write_text(before + text)

    def runs(self, last_command):
        """Returns what it printed. `demo` and `serve` go on until `presses_ctrl_c`."""
        kind, script = self._blocks.pop(0)
        assert (kind, last_command in script) == ("sh", True), script
        expected = self._blocks.pop(0)[1] if self._blocks[0][0] == "text" else ""
        for example, own in self._addresses.items():
            script = script.replace(example, own)
        terminal = self._stack.enter_context(Terminal(script))
        if last_command in ("sepsi demo", "sepsi serve"):
            self._running = terminal
            wait_until(
                lambda: terminal.popen.poll() is not None or not missing(expected, terminal.output),
                message=lambda: terminal.output,
            )
        else:
            assert terminal.wait() == 0, terminal.output
        assert not missing(expected, terminal.output), terminal.output
        return terminal.output

    def presses_ctrl_c(self):
        os.killpg(self._running.popen.pid, signal.SIGINT)
        self._running.wait()
        assert "Traceback" not in self._running.output


@pytest.fixture
def folder(monkeypatch):
    """That of pytest has too long a path for PostgreSQL's socket."""
    with tempfile.TemporaryDirectory() as path, monkeypatch.context() as patch:
        Path(path).chmod(0o755)
        patch.chdir(path)
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        patch.setenv("no_proxy", "*")
        yield


def days_pass(hospital, store):
    """In place of the month. It ends with a patient in shock on each of two wards."""
    now = time.time() + 6 * DAY
    store.clock = Clock.starting_at(now, 1)
    hospital.advance(now)
    for ward in ("surgical-a", "medical-a"):
        about = {"patient": ward, "encounter": ward}
        store.put(
            resources.patient(ward),
            resources.encounter(ward, ward, now - HOUR, locations=[(ward, now - HOUR, None)]),
            resources.blood_pressure(74, 40, now - 60, **about),
            resources.observation("8310-5", 39, "Cel", now - 60, **about),
        )
    return store.clock


def test_the_tutorial_works_as_written(folder, monkeypatch):
    store = ResourceStore(Clock())
    hospital = Hospital(store, beds=8)
    hospital.advance(time.time())
    port = free_port()
    monkeypatch.setenv("SEPSI_PORT", str(port))
    board = f"http://127.0.0.1:{port}"

    with FhirServer(store) as server, Receiver() as pager, ExitStack() as stack:
        addresses = {
            "https://fhir.hospital.example/r4": server.url,
            "https://pager.hospital.example/sepsi": pager.url,
            "http://127.0.0.1:8000": board,
        }
        reader = Reader(addresses, stack)
        browser = stack.enter_context(httpx.Client(follow_redirects=True, trust_env=False))

        link = re.search(r"As a nurse +(\S+)", reader.runs("sepsi demo"))[1]
        assert "Demo 0001" in browser.get(link).text
        reader.presses_ctrl_c()

        reader.runs("cat > sepsi.env")
        assert "NOT USED" not in reader.runs("sepsi check")
        reader.edits_site_file()
        assert " 8 active stays" in reader.runs("sepsi cycle")

        monkeypatch.setenv("SEPSI_CLOCK", msgspec.json.encode(days_pass(hospital, store)).decode())
        key = re.search(r"sepsi_\S+", reader.runs("sepsi serve"))[0]
        api = {"Authorization": f"Bearer {key}"}
        feed = browser.get(f"{board}/v1/alerts", headers=api).json()["items"]
        assert {each["alert"]["priority"] for each in feed} == {"info"}
        assert "Silent mode" in browser.post(f"{board}/sign-in", data={"key": key}).text
        reader.runs("sepsi report")
        assert json.loads(Path("report.json").read_text())["cases"]
        parts = re.findall(r"^\| \*\*(.*?)\*\*", PAGE, re.MULTILINE)
        assert parts
        assert [each for each in parts if each not in Path("report.html").read_text()] == []

        reader.edits_site_file()
        reader.presses_ctrl_c()
        reader.runs("sepsi serve")
        wait_until(lambda: pager.taken)
        wait_until(lambda: re.search(r'"sent".* [1-9]', browser.get(f"{board}/metrics").text))
        reader.runs("curl")
        reader.presses_ctrl_c()

    secret = re.search(r"SECRET=(\S+)", Path("sepsi.env").read_text())[1]
    assert all(is_signed(request, base64.b64decode(secret)) for request in pager.requests)
    assert {each["data"]["alert"]["ward"] for each in pager.taken} == {"Surgical A"}
    assert reader.has_finished
