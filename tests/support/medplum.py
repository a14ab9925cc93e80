"""Medplum's FHIR router behind HTTP: a real server that shares no code with the simulator."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from sepsi.runtime.clock import Clock


class Medplum:
    """It keeps the real time, and everything in memory."""

    clock = Clock()

    def __init__(self, url, http):
        self.url, self.http = url, http

    def put(self, *resources):
        for resource in resources:
            path = f"{resource['resourceType']}/{resource['id']}"
            self.http.put(path, json=resource).raise_for_status()

    def get(self, kind, name):
        return self.http.get(f"{kind}/{name}").raise_for_status().json()

    def delete(self, kind, name):
        self.http.delete(f"{kind}/{name}").raise_for_status()

    def all(self, kind):
        found, url = [], f"{kind}?_count=1000"
        while url:
            page = self.http.get(url).raise_for_status().json()
            found += [entry["resource"] for entry in page.get("entry", [])]
            url = next((link["url"] for link in page["link"] if link["relation"] == "next"), None)
        return found


@contextmanager
def medplum_server():
    """An empty server, from the folder that SEPSI_TEST_MEDPLUM names. Skips the test without."""
    script = Path(os.environ.get("SEPSI_TEST_MEDPLUM", ""), "server.mjs")
    if not (os.environ.get("SEPSI_TEST_MEDPLUM") and shutil.which("node")):
        pytest.skip("needs node, and SEPSI_TEST_MEDPLUM to name an installed Medplum server")
    with subprocess.Popen(
        ["node", "--experimental-websocket", script, "0"], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            url = process.stdout.readline().strip()
            assert url.startswith("http"), "Medplum did not start"
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as http:
                yield Medplum(url, http)
        finally:
            process.kill()
