"""The real `sepsi demo` process, from start to stop."""

import os
import re
import shlex
import signal
import tempfile
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import pytest

from tests.support.processes import Process, wait_until
from tests.support.receiver import SECRET, Receiver
from tests.support.visitors import submit


@pytest.fixture
def scratch(monkeypatch):
    """The demo's TMPDIR. That of pytest has too long a path for PostgreSQL's socket."""
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("TMPDIR", folder)
        yield Path(folder)


@pytest.fixture
def demo(scratch):
    # The settings of a real deployment must be ignored.
    with Process("demo", "--port", 0, "--beds", 10, database_url_file=scratch / "absent") as demo:
        yield demo
        demo.stop()


def running_in(scratch):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            inside = Path(process.cwd()).is_relative_to(scratch)  # PostgreSQL hides its environment
            if inside or process.environ().get("TMPDIR") == str(scratch):
                found.append(process)
    return found


def assert_ends_cleanly(demo, scratch):
    assert demo.wait(60) == 0, demo.output
    assert "Traceback" not in demo.output
    assert "database_unreachable" not in demo.output
    assert not list(scratch.glob("sepsi*"))
    wait_until(lambda: not running_in(scratch), 10, lambda: running_in(scratch))


def review_as_two_users(demo):
    wait_until(lambda: "Ctrl+C" in demo.output)
    for user in ("As a nurse", "As a doctor", "Ward board"):
        link = httpx.URL(re.search(rf"{user} +(\S+)", demo.output)[1])
        site = f"http://{link.netloc.decode()}"
        with httpx.Client(
            base_url=site, follow_redirects=True, timeout=30, trust_env=False
        ) as board:
            board.get(link).raise_for_status()
            if user == "Ward board":
                assert re.search(r"\nstay-\d+,0,", board.get("/reviews/labels.csv").text)
                continue
            wait_until(lambda board=board: "/reviews/3" in board.get("/reviews").text)
            assert any("doses, to" in board.get(f"/reviews/{id}").text for id in (1, 2, 3))
            assert "is saved" in submit(board, "/reviews/1", sepsis="false").text


def test_what_is_printed_works_and_ctrl_c_leaves_nothing(demo, scratch):
    printed = re.compile(r'curl .*\n|"level": "error"|Traceback')
    line = wait_until(lambda: printed.search(demo.output), message=lambda: demo.output)
    assert line[0].startswith("curl"), demo.output
    _, _, header, url = shlex.split(line[0])
    with httpx.Client(headers=[tuple(header.split(": "))], timeout=30, trust_env=False) as api:
        assert api.get(url).json()["items"][0]["change"] == "raised"
        stays = api.get(httpx.URL(url).join("/v1/scores")).json()["items"]
    assert any(stay["scores"]["qsofa"]["value"] for stay in stays)
    assert url.startswith("http://127.0.0.1:")
    assert httpx.get(url, trust_env=False).status_code == 401
    review_as_two_users(demo)
    assert "postgres" in {process.name() for process in running_in(scratch)}

    os.killpg(demo.popen.pid, signal.SIGINT)
    assert_ends_cleanly(demo, scratch)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP])
def test_a_stop_while_the_database_starts_leaves_nothing(demo, scratch, stop):
    wait_until(lambda: list(scratch.glob("*/postgres/postmaster.pid")), message=lambda: demo.output)
    demo.popen.send_signal(stop)
    assert_ends_cleanly(demo, scratch)


def test_simulated_alerts_cannot_reach_a_real_webhook(scratch):
    with Receiver() as receiver:
        site = scratch / "site.toml"
        site.write_text(f'[webhooks.pager]\nurl = "{receiver.url}"\nsecret = "{SECRET}"')
        with Process("demo", "--port", 0, "--beds", 10, site=site) as demo:
            assert (demo.wait(30), "unset SEPSI_SITE" in demo.output) == (1, True)


def test_the_demo_runs_on_a_feed(scratch):
    with Process("demo", "--feed", "--port", 0, "--beds", 10) as demo:
        printed = re.compile(r'curl .*\n|"level": "error"|Traceback')
        line = wait_until(lambda: printed.search(demo.output), message=lambda: demo.output)
        assert line[0].startswith("curl"), demo.output
        _, _, header, url = shlex.split(line[0])
        with httpx.Client(headers=[tuple(header.split(": "))], timeout=30, trust_env=False) as api:
            [event] = wait_until(lambda: api.get(url).json()["items"])
        assert event["alert"]["source"] == "hl7"
        review_as_two_users(demo)
        demo.popen.terminate()
        assert_ends_cleanly(demo, scratch)
