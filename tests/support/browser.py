"""Fixtures for tests in Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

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
