import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from sepsi.simulator import resources
from tests.support.deployment import SEPTIC, START, lead_model

QUIET = "--disable-background-networking --disable-component-update --disable-sync --no-first-run"
expect.set_options(timeout=15_000)


@pytest.fixture(scope="module")
def chromium():
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=QUIET.split()
        )


@pytest.fixture
def page(chromium):
    """A tablet whose timers the test drives. No script error or policy violation may occur."""
    with chromium.new_context(viewport={"width": 820, "height": 700}) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        page.clock.install()
        yield page
        assert not faults


@pytest.fixture
def hospital(deploy, tmp_path):
    """One septic adult on Ward A with a `high` alert, at 10:00 in Tokyo."""

    def start(alerts="", **settings):
        site = tmp_path / "site.toml"
        site.write_text(
            f'timezone = "Asia/Tokyo"\n[thresholds]\n{lead_model()} = 1e-6\n[alerts]\n{alerts}'
        )
        sepsi = deploy(site=str(site), **settings)
        sepsi.store.put(resources.location("a", "Ward A"), resources.location("b", "Ward B"))
        sepsi.admit("sick", locations=[("a", START, None)])
        sepsi.chart("sick", 0.5, SEPTIC)
        sepsi.cycle(1)
        sepsi.alert = sepsi.events(lead_model())[0]["alert"]["id"]
        return sepsi

    return start
