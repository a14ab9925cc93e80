"""No action by accident: second taps, and a page that changes under a finger."""

from playwright.sync_api import expect

from tests.api.board.test_browser import refresh, sign_in
from tests.support.deployment import HOUR, START
from tests.support.ward import act, alert_of

# As if no time passed between two taps, however slow the machine is
HOLD_TIME = "Animation.setPlaybackRate", {"playbackRate": 0}
LET_TIME_PASS = "document.getAnimations().forEach(each => each.finish())"


def middle(control):
    box = control.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def open_patient(page, sepsi, name):
    """Returns the list of the forms that the page goes on to send, by their last path segment."""
    sign_in(page, sepsi)
    sent = []
    page.on("request", lambda r: r.method == "POST" and sent.append(r.url.rpartition("/")[2]))
    page.set_viewport_size({"width": 390, "height": 1800})
    page.goto(f"{sepsi.url}/chart/{sepsi.pk[name]}")
    return sent


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_a_second_tap_lands_on_nothing(page, busy):
    sent = open_patient(page, busy, "shock")
    first, beside = (middle(button(page, name)) for name in ("Acknowledge", "Confirm sepsis"))

    # Before the answer comes: the same button again, and another.
    page.evaluate(
        """for (const name of ["acknowledge", "acknowledge", "confirm"])
             document.querySelector(`.${name} button`).click()"""
    )
    expect(page.locator(".given")).to_have_text("✓ Acknowledged")
    assert sent == ["acknowledge"]

    # However much later it comes, no other answer has moved into that place.
    page.evaluate(LET_TIME_PASS)
    page.mouse.click(*first)
    assert middle(button(page, "Confirm sepsis"))[0] == beside[0]

    # On a page that has just come, no button takes a tap.
    page.context.new_cdp_session(page).send(*HOLD_TIME)
    page.reload()
    page.locator("#waive-fluids summary").click()
    page.locator("#waive-fluids input[name=reason]").fill("Heart failure")
    for each in page.locator("button:visible").all():
        page.mouse.click(*middle(each))
    assert (sent, alert_of(busy, "shock")["state"]) == (["acknowledge"], "acknowledged")

    page.evaluate(LET_TIME_PASS)
    button(page, "Save").dblclick()
    page.mouse.click(*middle(page.get_by_role("button", name="Undo")))
    expect(page.locator("#care-fluids")).to_contain_text("Heart failure (nurse")
    assert sent == ["acknowledge", "not-indicated"]


def test_a_refresh_announces_a_change_and_leaves_a_form_in_use_alone(page, busy):
    sent = open_patient(page, busy, "ill")
    notice = page.get_by_role("alert").filter(has_text="This alert changed")
    version = page.locator(".dismiss [name=version]")
    page.context.new_cdp_session(page).send(*HOLD_TIME)
    page.evaluate(LET_TIME_PASS)

    act(busy, "ill", "acknowledge")
    refresh(page)
    expect(notice).to_contain_text("Acknowledged by nurse")
    page.mouse.click(*middle(button(page, "Confirm sepsis")))
    seen = str(alert_of(busy, "ill")["version"])
    assert (sent, version.input_value()) == ([], seen)

    page.get_by_label("Reason to dismiss").fill("Bleeding")
    page.locator("h1").click()
    act(busy, "ill", "confirm")
    for minutes in (1, 2):
        busy.set_time(START + 14 * HOUR + 60 * minutes)
        refresh(page)
        expect(page.locator("#clock")).to_contain_text(f"14:0{minutes}")
    expect(notice).to_contain_text("Confirmed by nurse")
    expect(page.get_by_label("Reason to dismiss")).to_have_value("Bleeding")
    assert version.input_value() == seen

    with page.expect_response("**/dismiss") as answer:
        page.get_by_label("Reason to dismiss").press("Enter")
    answer.value.finished()
    assert alert_of(busy, "ill")["state"] == "confirmed"


def test_an_answer_without_a_connection_stays_on_the_page(page, hospital):
    sepsi = hospital()
    sepsi.pk = {"sick": 1}
    sent = open_patient(page, sepsi, "sick")
    reason = page.get_by_label("Reason to dismiss")
    reason.fill("Bleeding")

    page.context.set_offline(True)
    button(page, "Dismiss").click()
    expect(page.get_by_text("Not sent")).to_be_in_viewport()
    expect(reason).to_have_value("Bleeding")
    assert sent == []

    page.context.set_offline(False)
    button(page, "Dismiss").click()
    expect(page.locator(".history").first).to_contain_text("Dismissed by nurse: Bleeding")
    expect(page.get_by_text("Not sent")).to_be_hidden()
    assert sent == ["dismiss"]


def test_signing_out_works_while_no_page_can_be_had(page, hospital):
    sepsi = hospital()
    sepsi.pk = {"sick": 1}
    open_patient(page, sepsi, "sick")
    page.route("**/chart/1", lambda route: route.fulfill(status=503))  # as without the database
    refresh(page)
    expect(page.locator("#lost")).to_be_visible()

    page.get_by_text("Sign out").click()

    expect(page).to_have_url(f"{sepsi.url}/sign-in")
    assert page.context.cookies() == []
