"""Every page meets WCAG 2.2 AA: light on a desk, and dark on the narrowest phone."""

from playwright.sync_api import expect

from tests.api.board.test_browser import refresh, sign_in
from tests.support.accessibility import out_of_reach, violations
from tests.support.deployment import HOUR, START
from tests.support.ward import act


def faults(page):
    page.set_viewport_size({"width": 1280, "height": 800})
    page.emulate_media(color_scheme="light")
    found = out_of_reach(page) + violations(page)
    page.set_viewport_size({"width": 320, "height": 640})
    page.emulate_media(color_scheme="dark")
    return found + [f"on a phone: {each}" for each in violations(page)]


def test_every_page_by_axe_and_by_keyboard(page, busy):
    page.goto(busy.url)
    found = {"sign-in": faults(page)}
    sign_in(page, busy, "admin")
    act(busy, "treated", "confirm")
    page.goto(f"{busy.url}/reviews")
    page.get_by_role("button", name="Add").press("Enter")
    expect(page.get_by_text("Stays added: 1")).to_be_visible()
    paths = [
        *("/", "/?ward=Closed", f"/chart/{busy.pk['shock']}", "/reviews", "/reviews/1"),
        *("/report", f"/report/stays/{busy.pk['left']}", "/audit?patient=ill", "/chart/999"),
    ]
    statuses = []
    for path in paths:
        statuses.append(page.goto(busy.url + path).status)
        found[path] = faults(page)

    # In an outage, with a menu open, and then with no service
    busy.set_time(START + 19 * HOUR)
    page.goto(f"{busy.url}/?ward=Ward C")
    found["outage"] = faults(page)
    page.get_by_text("Change ward").press("Enter")
    page.keyboard.press("Tab")
    expect(page.locator("#all-wards")).to_be_focused()
    page.context.set_offline(True)
    refresh(page)
    expect(page.locator("#lost")).to_be_visible()
    found["lost"] = violations(page)
    page.keyboard.press("Escape")
    expect(page.locator("#wards:not([open]) summary")).to_be_focused()

    assert statuses == [200, 404, *[200] * 6, 404]
    listed = [f"{name}: {fault}" for name, each in found.items() for fault in each]
    assert not listed, "\n".join(listed)
