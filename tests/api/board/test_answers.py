"""Answers from an outdated page, or after a sign-in has ended, in Chromium."""

import pytest
from playwright.sync_api import expect

from sepsi.store.access.keys import create_key
from tests.support.accessibility import out_of_reach, violations
from tests.support.identity import MockProvider
from tests.support.outdated import go_into_shock, with_high_alert
from tests.support.visitors import end_sessions, enter_key, signed_in, submit

REASON = "出血 <b>not</b> infection"


@pytest.fixture
def ward(deploy, page):
    sepsi = with_high_alert(deploy)
    sepsi.key, sepsi.doctor = (
        create_key(sepsi.db, "nurse", "clinician"),
        sepsi.client("clinician", "doctor"),
    )
    sepsi.path = f"/v1/alerts/{sepsi.alert}"
    page.goto(f"{sepsi.url}/chart/1")
    enter_key(page, sepsi.key)
    return sepsi


def type_reason(page, action):
    field = page.locator(f"form[action$='/{action}'] [name=reason]").first
    field.evaluate("field => field.closest('details')?.setAttribute('open', '')")
    field.fill(REASON)
    return field


def send_again(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name).press("Enter")


def test_an_outdated_dismissal_shows_what_changed_and_asks_again(page, ward):
    field = type_reason(page, "dismiss")
    ward.doctor.post(f"{ward.path}/confirm", json={"reason": "Cultures taken"})
    field.press("Enter")

    expect(page.locator("#changes li")).to_have_text(["01:00 Confirmed by doctor: Cultures taken"])
    expect(page.get_by_text("When it alerted:")).to_be_visible()  # its values are not the present
    expect(page.get_by_label("Reason to dismiss")).to_have_value(REASON)
    assert ward.get(ward.path)["state"] == "confirmed"

    go_into_shock(ward)
    send_again(page, "Dismiss anyway")
    expect(page.locator("#changes li")).to_contain_text(["02:00 Worsened to shock"])
    assert ward.get(ward.path)["state"] == "open"

    ward.doctor.post(f"{ward.path}/dismiss", json={"reason": "Trauma"})
    send_again(page, "Dismiss anyway")
    expect(page.locator("#changes li")).to_have_text(["02:00 Dismissed by doctor: Trauma"])
    send_again(page, "Dismiss anyway")
    assert page.url == f"{ward.url}/chart/1"
    assert [each["detail"].get("reason") for each in ward.events()[-2:]] == ["Trauma", REASON]


def test_an_outdated_mark_shows_the_colleagues(page, ward):
    ward.doctor.post(f"{ward.path}/confirm")
    page.reload()
    field, bundle = type_reason(page, "antibiotics/not-indicated"), f"{ward.path}/care-bundle"
    ward.doctor.put(f"{bundle}/antibiotics/not-indicated", json={"reason": "Viral"})
    field.press("Enter")

    expect(page.locator("#changes")).to_contain_text("doctor has marked it")
    send_again(page, "Replace the reason")
    marks = [each["not_indicated"] for each in ward.get(bundle)["items"]]
    assert [(each["by"], each["reason"]) for each in marks if each] == [("key:nurse", REASON)]


def test_a_reason_survives_signing_in_again_and_only_its_author_sees_it(page, ward):
    type_reason(page, "dismiss")
    end_sessions(ward)
    page.clock.fast_forward(10_000)  # the page's own refresh finds out
    expect(page.get_by_text("Your form is not saved yet")).to_be_visible()
    sign_in = page.url

    enter_key(page, create_key(ward.db, "colleague", "clinician"))
    assert page.url == f"{ward.url}/chart/1"
    assert "出血" not in sign_in + page.content()

    page.goto(sign_in)
    enter_key(page, ward.key)
    expect(page.get_by_label("Reason to dismiss")).to_have_value(REASON)
    assert ward.get(ward.path)["state"] == "open"
    send_again(page, "Dismiss")
    assert ward.get(ward.path)["answer"]["reason"] == REASON
    assert [each["name"] for each in page.context.cookies()] == ["sepsi"]


def test_the_page_that_asks_again_meets_wcag(page, ward):
    field = type_reason(page, "dismiss")
    go_into_shock(ward)
    with page.expect_navigation():
        field.press("Enter")

    expect(page.locator("#changes")).to_be_visible()
    assert out_of_reach(page) + violations(page) == []


def test_the_longest_reason_survives_a_hospital_sign_in_in_another_tab(page, deploy):
    with MockProvider() as provider:
        provider.person["roles"] = ["sepsi-clinician"]
        sepsi = with_high_alert(deploy, oidc=provider.settings(), public_url="http://localhost")
        url = sepsi.url.replace("127.0.0.1", "localhost")
        sepsi.app.state.service.provider._redirect_url = f"{url}/sign-in/callback"
        page.goto(f"{url}/sign-in/oidc?next=/chart/1")
        (field := type_reason(page, "dismiss")).fill("血" * 500)
        end_sessions(sepsi)
        page.context.new_page().goto(f"{url}/sign-in/oidc")

        field.press("Enter")

        expect(page.locator("#again #reason")).to_have_value("血" * 500)


def test_a_draft_or_a_refused_answer_is_shown_and_not_applied(deploy):
    sepsi = with_high_alert(deploy)
    nurse, path = signed_in(sepsi), f"/chart/1/alerts/{sepsi.alert}/dismiss"

    kept = submit(nurse, path, reason="Half a thou", draft="1")
    assert 'value="Half a thou"' in nurse.get(kept.headers["location"]).text
    refused = submit(nurse, path, reason="Pasted\u200b")
    assert (refused.status_code, 'value="Pasted' in refused.text) == (422, True)
    assert sepsi.get(f"/v1/alerts/{sepsi.alert}")["state"] == "open"

    sepsi.discharge("sick", 1.5)
    sepsi.cycle(2)
    late = submit(nurse, path, reason="Bleeding")
    assert (late.status_code, "You typed: <q><bdi>Bleeding" in late.text) == (409, True)
    submit(nurse, "/sign-out")
    assert not nurse.cookies


def test_an_answer_about_a_stay_that_was_withdrawn_says_so(deploy):
    sepsi = with_high_alert(deploy)
    nurse = signed_in(sepsi)
    sepsi.store.put(sepsi.store.get("Encounter", "sick") | {"status": "entered-in-error"})
    sepsi.cycle(2)

    late = submit(nurse, f"/chart/1/alerts/{sepsi.alert}/acknowledge")

    assert (late.status_code, "stay was withdrawn" in late.text) == (404, True)
