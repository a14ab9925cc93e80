"""The review pages in Chromium."""

import re
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from sepsi.store.access.keys import create_key
from tests.support.accessibility import violations
from tests.support.deployment import HOUR, START
from tests.support.reviews import send_to_review, septic_stay
from tests.support.visitors import end_sessions, enter_key


def open_as_admin(page, sepsi, path):
    page.goto(sepsi.url + path)
    enter_key(page, key := create_key(sepsi.db, "lead", "admin"))
    return key


def sent_twice(page, sepsi, form):
    """At the same moment, as from a double click with no script to stop it."""
    action, fields = form.evaluate("form => [form.action, Object.fromEntries(new FormData(form))]")
    client = sepsi.client()
    client.cookies.update({each["name"]: each["value"] for each in page.context.cookies()})
    with ThreadPoolExecutor() as pool:
        answers = pool.map(lambda _: client.post(action, data=fields), range(2))
        return [each.headers.get("location") for each in answers]


def labels(sepsi):
    return sepsi.db.execute("SELECT reviewer, sepsis, onset FROM review_labels").fetchall()


def test_a_reviewer_sees_what_sepsis_3_asks_for_and_every_value(page, deploy):
    sepsi = septic_stay(deploy)
    for minute in range(300):
        sepsi.observe("sick", 7 + minute / 60, "8867-4", 100 + minute % 7, "/min")
    open_as_admin(page, send_to_review(sepsi), "/reviews/1")

    def rows(section):
        texts = page.locator(f"#{section} tbody tr").all_inner_texts()
        return [" ".join(text.replace("\N{EN DASH}", "-").split()) for text in texts]

    assert rows("cultures") == ["01 Jan 05:00 Blood Taken, result not known"]
    assert rows("antibiotics") == ["Meropenem parenteral - 01 Jan 05:10 1 dose"]
    # Vincent 1996: a mean pressure under 70 is 1, platelets under 100 are 2, creatinine 3.6 is 3.
    assert rows("organs") == [
        "01 Jan 00:00 - - - - - - -",
        "01 Jan 01:00 - 0 - 0 - - 0",
        "01 Jan 05:00 - 0 - 1↑ - - 1↑",
        "01 Jan 07:00 - 2↑ - 1 - 3↑ 6↑",
    ]
    expect(page.locator("#values-heart_rate li")).to_have_count(302)
    assert not re.search("risk|alert|shock|threshold", page.inner_text("main").lower())

    page.locator("#values-platelets summary").click()
    for width, scheme in ((320, "dark"), (1920, "light")):
        page.set_viewport_size({"width": width, "height": 900})
        page.emulate_media(color_scheme=scheme)
        assert violations(page) == []


def test_a_label_outlasts_a_contradiction_an_ended_sign_in_and_a_double_click(page, deploy):
    sepsi = send_to_review(septic_stay(deploy))
    key, onset = open_as_admin(page, sepsi, "/reviews/1"), page.get_by_label("Onset")
    onset.fill("2027-01-01T04:30")
    page.get_by_label("No sepsis").check()
    page.get_by_text("Save the label").press("Enter")
    expect(page.locator("#fault")).to_contain_text("A stay without sepsis has no onset")
    expect(page.get_by_label("No sepsis")).to_be_checked()

    page.get_by_label("Sepsis", exact=True).check()
    end_sessions(sepsi)
    page.get_by_text("Save the label").press("Enter")
    enter_key(page, key)
    expect(onset).to_have_value("2027-01-01T04:30")
    expect(page.get_by_label("Sepsis", exact=True)).to_be_checked()
    assert labels(sepsi) == []

    assert sent_twice(page, sepsi, page.locator("#label form")) == ["/reviews?saved=1"] * 2
    page.get_by_text("Save the label").press("Enter")
    expect(page.get_by_text("Your label for review 1 is saved")).to_be_visible()
    assert labels(sepsi) == [("key:lead", True, START + 4.5 * HOUR)]

    # Going back to the stay must not read as if the label were lost.
    page.goto(f"{sepsi.url}/reviews/1")
    expect(page.locator("#problem")).not_to_contain_text("Nothing was changed")
    expect(page.locator("#problem").get_by_role("link", name="reviews")).to_be_visible()


def test_add_draws_once_and_a_withdrawn_stay_can_be_removed(page, deploy):
    sepsi, names = deploy(), ["a", "b", "c", "d"]
    for name in names:
        sepsi.admit(name)
        sepsi.chart(name, 0.5)
    sepsi.cycle(1)
    for name in names:
        sepsi.discharge(name, 1.5)
    sepsi.cycle(2)
    open_as_admin(page, sepsi, "/reviews")
    page.get_by_label("Without alerts").fill("2")
    assert sent_twice(page, sepsi, page.locator("form.draw")) == ["/reviews?added=2"] * 2
    assert sepsi.get("/v1/reviews")["items"] == [1, 2]

    first = sepsi.store.get("Encounter", sepsi.get("/v1/reviews/1")["encounter"])
    sepsi.store.put(first | {"status": "entered-in-error"})
    sepsi.cycle(3)
    page.reload()
    expect(page.get_by_text("Review the next stay")).to_have_attribute("href", "/reviews/2")
    assert sent_twice(page, sepsi, page.locator("#withdrawn form")) == ["/reviews"] * 2
    page.get_by_label("Remove review 1").press("Enter")
    expect(page.locator("#withdrawn")).to_have_count(0)
    expect(page.locator("#agreement")).to_contain_text("0 of 1")
