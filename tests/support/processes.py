"""Real `sepsi` processes. Keywords are settings: `fhir_url=...` sets SEPSI_FHIR_URL."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress

import httpx
import msgspec

from sepsi.runtime.clock import Clock


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, seconds=90, message="timed out"):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, message() if callable(message) else message
        time.sleep(0.02)
    return value


class Process:
    """`sepsi ARGUMENTS` and its children, which are killed when the `with` block ends."""

    program = (sys.executable, "-m", "sepsi")

    def __init__(self, *arguments, **settings):
        variables = {
            f"SEPSI_{name.upper()}": (
                msgspec.json.encode(value).decode() if isinstance(value, Clock) else str(value)
            )
            for name, value in settings.items()
        }
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self.popen = subprocess.Popen(
            [*self.program, *map(str, arguments)],
            env=os.environ | variables,
            stdout=self._log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()
        self._log.close()

    @property
    def output(self):
        """Everything written so far, to either stream."""
        return os.pread(self._log.fileno(), 2**26, 0).decode(errors="replace")

    def wait(self, seconds=120):
        return self.popen.wait(seconds)

    def stop(self):
        """SIGTERM to the main process; returns its exit code."""
        self.popen.terminate()
        return self.wait()

    def kill(self):
        """SIGKILL to the process and all that it started."""
        if self.popen.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()


def run(*arguments, **settings):
    """Runs a command to its end, and returns its exit code and output."""
    with Process(*arguments, **settings) as process:
        return process.wait(), process.output


@contextmanager
def serving(*arguments, key=None, **settings):
    """A `sepsi serve` that answers, with its `url` and an HTTP client as `api`."""
    port = free_port()
    url, headers = f"http://127.0.0.1:{port}", {"Authorization": f"Bearer {key}"} if key else {}
    with (
        Process("serve", *arguments, port=port, **settings) as process,
        httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False) as api,
    ):

        def answers():
            assert process.popen.poll() is None, process.output
            with suppress(httpx.TransportError):
                return api.get("/healthz").is_success

        wait_until(answers, message=lambda: process.output)
        process.url, process.api = url, api
        yield process
