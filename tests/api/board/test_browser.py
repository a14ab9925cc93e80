"""The board in Chromium."""

from playwright.sync_api import expect

from sepsi.store.access.keys import create_key, revoke_key
from tests.support.deployment import HOUR, SEPTIC, START
from tests.support.identity import MockProvider


def sign_in(page, sepsi, role="clinician"):
    page.goto(sepsi.url)
    page.get_by_label("Key").fill(create_key(sepsi.db, "nurse", role))
    page.keyboard.press("Enter")
    page.wait_for_url(f"{sepsi.url}/")


def refresh(page):
    page.clock.fast_forward(10_000)


def test_a_refresh_keeps_focus_scroll_and_typing(page, hospital):
    sepsi = hospital()
    for number in range(20):
        sepsi.admit(f"s{number}")
    sepsi.cycle(2)
    sign_in(page, sepsi)
    page.locator("#open-15").focus()
    page.evaluate("scrollTo(0, 300)")

    sepsi.chart(sepsi.db.execute("SELECT id FROM stays WHERE pk = 15").fetchone()[0], 2.5, SEPTIC)
    sepsi.cycle(3)
    refresh(page)

    expect(page).to_have_title("(2) All wards · Sepsi")
    expect(page.locator("#unanswered #open-15")).to_be_focused()
    assert page.evaluate("scrollY") == 300
    assert page.evaluate(
        "[...document.querySelectorAll('html, .group')].every(e => e.scrollWidth <= e.clientWidth)"
    )

    page.keyboard.press("Enter")
    page.wait_for_url("**/chart/15")
    page.get_by_text("inputs, with their ages").click()
    page.get_by_label("Snooze for").select_option("4 h")
    page.get_by_label("Reason to dismiss").press_sequentially("Bleed")
    sepsi.set_time(START + 3 * HOUR + 420)
    refresh(page)
    expect(page.locator(".clock")).to_have_text("Time: 12:07")
    expect(page.locator("#all-inputs table")).to_be_visible()
    expect(page.get_by_label("Snooze for")).to_have_value("240")

    page.keyboard.type("ing\n")
    expect(page.locator("#grounds .history")).to_contain_text("Dismissed by nurse: Bleeding")


def test_trouble_is_unmistakable(page, hospital):
    sepsi = hospital()
    sign_in(page, sepsi, "reader")
    lost = page.get_by_text("This screen has lost the service")

    page.context.set_offline(True)
    refresh(page)
    expect(lost).to_be_in_viewport()
    expect(page).to_have_title("⚠ (1) All wards · Sepsi")
    page.context.set_offline(False)
    expect(lost).to_be_hidden()
    expect(page).to_have_title("(1) All wards · Sepsi")

    sepsi.set_time(START + 5 * HOUR)
    refresh(page)
    expect(page.get_by_text("The data feed is down")).to_be_in_viewport()
    expect(page).to_have_title("⚠ (1) All wards · Sepsi")

    revoke_key(sepsi.db, "nurse")
    refresh(page)
    expect(page.get_by_text("This screen no longer shows alerts")).to_be_visible()


def test_a_screen_that_opened_without_the_database_becomes_the_board(page, hospital):
    sepsi = hospital()
    sign_in(page, sepsi, "reader")
    sepsi.db.execute(
        """SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
           WHERE datname = current_database() AND pid != pg_backend_pid()"""
    )
    assert page.reload().status == 503

    refresh(page)

    expect(page.locator("#stay-1")).to_have_css("display", "grid")  # with its own style sheet


def test_a_hospital_account_signs_in_and_reviews_a_stay(page, hospital):
    with MockProvider() as provider:
        provider.person["roles"] = ["sepsi-admin"]
        sepsi = hospital(oidc=provider.settings(), public_url="http://localhost")
        sepsi.discharge("sick", 2)
        sepsi.cycle(3)
        # Another host name than the provider's makes the way back cross-site, as in real use.
        url = sepsi.url.replace("127.0.0.1", "localhost")
        sepsi.app.state.service.provider._redirect_url = f"{url}/sign-in/callback"

        page.goto(f"{url}/reviews")
        page.get_by_text("Use your hospital account").click()
        page.get_by_role("button", name="Add").click()
        page.get_by_text("Review the next stay").click()
        page.get_by_label("Onset").fill("2027-01-01T09:30")
        page.get_by_label("Sepsis", exact=True).check()
        page.get_by_text("Save the label").click()

        expect(page.get_by_text("No stay awaits your label")).to_be_visible()
        labels = sepsi.db.execute("SELECT reviewer, onset FROM review_labels").fetchall()
        assert labels == [("oidc:u1", START + HOUR // 2)]
        page.get_by_text("Sign out").click()
        expect(page).to_have_title("Sign in · Sepsi")
