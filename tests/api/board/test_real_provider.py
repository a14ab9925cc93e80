"""Sign-in in Chromium against npm's oidc-provider, through the manual's nginx block."""

import os
import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.identity import CLIENT, SECRET
from tests.support.processes import free_port

ROOT = Path(__file__).parents[3]
NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
PACKAGES = os.environ.get("SEPSI_TEST_OIDC_PROVIDER")
CERTIFY = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"

pytestmark = pytest.mark.skipif(
    not (NGINX and PACKAGES), reason="needs nginx and SEPSI_TEST_OIDC_PROVIDER"
)


@contextmanager
def running(*command):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def proxy(folder, port, upstream):
    files = ["-keyout", folder / "key.pem", "-out", folder / "certificate.pem"]
    subprocess.run([*CERTIFY.split(), *files], check=True, capture_output=True)
    block = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/how-to/install.md").read_text(), re.S)[1]
    block = block.replace("443", f"127.0.0.1:{port}").replace("http://127.0.0.1:8000", upstream)
    block = block.replace("/etc/ssl/sepsi", str(folder))
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    paths = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    (settings := folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ {paths}{block} }}"
    )
    with running(NGINX, "-e", "stderr", "-c", settings) as nginx:
        while not (folder / "pid").exists():
            assert nginx.poll() is None
            time.sleep(0.01)
        yield


@pytest.fixture
def board(hospital, tmp_path):
    port = free_port()
    url, script = f"https://localhost:{port}", ROOT / "tests/support/oidc_provider.mjs"
    with running("node", script, PACKAGES, CLIENT, SECRET, f"{url}/sign-in/callback") as provider:
        issuer = provider.stdout.readline().strip()
        oidc = {"issuer": issuer, "client_id": CLIENT, "client_secret": SECRET}
        sepsi = hospital(oidc=oidc, public_url=url)
        with proxy(tmp_path, port, sepsi.url):
            yield sepsi, url


def enter_password(tab):
    tab.locator("[name=login]").fill("n1")
    tab.locator("[name=password]").fill("any")
    tab.get_by_role("button", name="Sign-in").click()


def test_two_tabs_sign_in_and_each_keeps_its_link(chromium, board):
    sepsi, url = board
    with chromium.new_context(ignore_https_errors=True) as context:
        patient, reviews = context.new_page(), context.new_page()
        patient.goto(f"{url}/stays/sick")
        patient.get_by_text("Use your hospital account").click()
        patient.get_by_text("Cancel").click()
        patient.get_by_text("Sign in again").click()
        patient.get_by_text("Use your hospital account").click()
        reviews.goto(f"{url}/reviews")
        reviews.get_by_text("Use your hospital account").click()

        enter_password(patient)
        patient.get_by_role("button", name="Continue").click()
        expect(patient).to_have_url(f"{url}/chart/1")
        token = patient.locator("[name=csrf]").first.input_value()
        enter_password(reviews)
        expect(reviews).to_have_url(f"{url}/reviews")

        assert reviews.locator("[name=csrf]").first.input_value() == token
        cookies = {each["name"]: each for each in context.cookies(url)}
        assert cookies["__Host-sepsi"]["secure"]
        patient.get_by_role("button", name="Acknowledge").click()
        expect(patient.get_by_text("by Nurse n1").first).to_be_attached()
        assert sepsi.get(f"/v1/alerts/{sepsi.alert}")["state"] == "acknowledged"

        for tab in (patient, reviews):
            tab.get_by_text("Sign out").click()
            expect(tab).to_have_title("Sign in · Sepsi")
