"""Who, why and what is due, as the browser shows them."""

import re

from playwright.sync_api import expect

from sepsi.alerts.workflow import run_timers
from sepsi.simulator import resources
from sepsi.site import Site
from tests.api.board.conftest import LONG_NAME
from tests.api.board.test_browser import refresh, sign_in
from tests.support.deployment import HOUR, SEPTIC, START
from tests.support.ward import act

CUT_OFF = """selector => [...document.querySelectorAll(selector)].filter(each => {
  const own = each.getBoundingClientRect(), room = each.closest("div, li").getBoundingClientRect();
  return !own.width || own.left < room.left - 1 || own.right > Math.min(room.right + 1, innerWidth);
}).map(each => each.textContent)"""
UNREADABLE = """() => [...document.querySelectorAll(".strip > svg")].flatMap(chart => {
  const labels = [...chart.querySelectorAll("text:not(.limit, .raised)")]
    .map(each => [each.textContent, each.getBoundingClientRect()]).filter(([, box]) => box.width);
  const touch = (a, b) => a !== b && a.left < b.right && b.left < a.right;
  return labels.filter(([, a]) => a.height < 12 || labels.some(([, b]) => touch(a, b)));
})"""
COUNT_TONES = """window.tones = 0;
const start = OscillatorNode.prototype.start;
OscillatorNode.prototype.start = function (at) { tones++; start.call(this, at); };"""


def row(page, sepsi, name):
    return page.locator(f"#stay-{sepsi.pk[name]}")


def test_a_row_says_who_why_and_what_is_due_at_any_width(page, busy):
    sign_in(page, busy)
    shock = row(page, busy, "shock")

    expect(page.locator(".group li[id]").first).to_contain_text(f"Bed 1 {LONG_NAME}")
    expect(shock.locator(".title")).to_have_text(re.compile(r"Shock\s+Hypotension with poor"))
    expect(shock.locator(".reason")).to_contain_text("At 13:54: BP 74/40, lactate 6.8")
    expect(shock.locator(".systolic_bp")).to_have_text("BP 74/40↓↓ very low")
    expect(shock.locator(".due")).to_contain_text("Due in 54 min: blood cultures, antibiotics")
    expect(shock).not_to_contain_text("%")
    risks = sorted(
        each["scores"][each["lead"]]["value"]
        for each in busy.get("/v1/scores")["items"]
        if each["ward"] == "Ward A" and each["encounter"] != "unmeasured"
    )
    assert len(risks) == 11
    expect(row(page, busy, "well0").locator(".risk")).to_contain_text(
        re.compile(rf"alerts at [\d.]+%, ward.s usual {risks[5]:.1%}")
    )
    expect(row(page, busy, "ill").locator(".age")).to_have_text(["7 h old"])  # its lactate alone
    expect(row(page, busy, "newborn")).to_contain_text("Newborn")
    expect(row(page, busy, "newborn").locator(".heart_rate")).to_have_text("Pulse 140")
    expect(row(page, busy, "child").locator(".heart_rate")).to_have_text("Pulse 165↑↑ very high")
    for width in (390, 820, 1280, 1920):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(CUT_OFF, "li :is(.vitals > :not(.none) b, .who a, .waiting b)") == []

    for hour in range(14):
        busy.chart("shock", hour + 0.2, SEPTIC, pulse=100 + hour)
    busy.cycle(14)
    page.set_viewport_size({"width": 390, "height": 800})
    shock.click()
    expect(page.locator("#strip-heart_rate text").first).to_be_attached()
    expect(page.locator("#risk")).to_contain_text("Abnormal signs: temperature 39.6, pulse 134")
    assert page.evaluate(UNREADABLE) == []


def test_the_first_missed_pull_is_marked(page, hospital):
    sepsi = hospital()
    sign_in(page, sepsi)
    age, patient = page.locator("#data-age"), page.locator("#stay-1")

    sepsi.set_time(START + HOUR + 6 * 60)  # a pull of changes is due, and may be under way
    refresh(page)
    expect(age).to_have_text("● Data read 6 min ago Newest value 36 min ago")
    expect(patient).not_to_contain_text("Not updated")

    sepsi.set_time(START + HOUR + 16 * 60)
    refresh(page)
    expect(page.get_by_text("The data are late")).to_be_in_viewport()
    expect(patient).to_contain_text("Not updated for 16 min")

    sepsi.cycle(full=False)
    refresh(page)
    expect(patient).not_to_contain_text("Not updated")

    sepsi.server.faults.add("outage")
    sepsi.cycle(1.3, full=False, expect="failed")
    refresh(page)
    expect(patient).to_contain_text("Not updated for 2 min")


def test_a_wall_screen_sounds_for_each_new_alert_and_names_nobody(page, busy):
    page.add_init_script(COUNT_TONES)
    sign_in(page, busy, "reader")
    assert page.evaluate("tones") == 0
    for menu, choice in (
        ("Display", "Sound for a new alert"),
        ("Display", "Hide names and ids"),
        ("Change ward", "Ward A"),
    ):
        page.locator("summary", has_text=menu).click()
        page.get_by_role("link", name=choice).click()
        page.wait_for_load_state()
    page.locator("h1").click()
    expect(page).to_have_title("(3) Ward A · Sepsi")
    expect(page.locator("#muted")).to_be_hidden()
    assert not re.search("Wolfe|Demo|MRN|p-shock|/chart/", page.content())
    chime = page.evaluate("tones")
    assert chime > 0

    # One is answered as another is raised, so the count alone would not tell.
    act(busy, "ill", "acknowledge")
    busy.chart("well0", 14.1, SEPTIC)
    busy.cycle(14.2)
    refresh(page)
    expect(page.locator("#unanswered")).to_contain_text("Bed 8")
    assert (page.title(), page.evaluate("tones")) == ("(3) Ward A · Sepsi", 2 * chime)

    busy.chart("silent", 14.2, SEPTIC)
    busy.chart("newborn", 14.2, SEPTIC)  # on another ward
    busy.cycle(14.3)
    refresh(page)
    expect(page.locator("#clock")).to_contain_text("14:18")
    assert page.evaluate("tones") == 2 * chime


def test_an_outage_sounds_once_and_what_may_be_overdue_comes_first(page, hospital):
    sepsi = hospital()
    sepsi.observe("sick", 0.9, "2524-7", 6.8, "mmol/L")
    sepsi.cycle(1.1)
    page.add_init_script(COUNT_TONES)
    sign_in(page, sepsi, "reader")
    page.goto(f"{sepsi.url}/?sound=on")
    page.locator("h1").click()
    page.evaluate("tones = 0")

    sepsi.server.faults.add("outage")
    for hour, time in ((3, "12:00"), (3.5, "12:30")):
        sepsi.cycle(hour, expect="failed")
        refresh(page)
        expect(page.locator("#clock")).to_contain_text(time)
        assert page.evaluate("tones") == 2
    expect(page.locator(".waiting li")).to_contain_text(["antibiotics", "repeat lactate"])


def test_a_row_says_that_the_pressure_is_supported(page, hospital):
    sepsi = hospital()
    about = {"patient": "p-sick", "encounter": "sick"}
    sepsi.store.put(resources.infusion(0.2, "ug/kg/min", START, START + 1.5 * HOUR, **about))
    sepsi.cycle(1.2)
    sign_in(page, sepsi, "reader")
    expect(page.locator("#unanswered")).to_contain_text("On a vasoactive drug")

    sepsi.cycle(2.2)
    refresh(page)
    expect(page.locator("#unanswered")).not_to_contain_text("On a vasoactive drug")


def test_a_wall_screen_sounds_when_its_session_ends(page, hospital):
    sepsi = hospital()
    page.add_init_script(COUNT_TONES)
    sign_in(page, sepsi, "reader")
    page.goto(f"{sepsi.url}/?sound=on")
    page.locator("h1").click()
    page.evaluate("tones = 0; addEventListener('pagehide', () => (sessionStorage.tones = tones))")

    page.context.clear_cookies()
    refresh(page)

    expect(page).to_have_url(re.compile("/sign-in"))
    assert page.evaluate("sessionStorage.tones") == "2"


def test_the_picker_agrees_with_the_list_and_no_list_is_a_warning(page, busy):
    sign_in(page, busy)
    page.goto(f"{busy.url}/?ward=ward c")
    page.get_by_text("Change ward").click()
    expect(page.locator("#wards a")).to_have_text(
        ["All wards ▲ 4 to answer", "Ward A ▲ 3 to answer", "Ward C ▲ 1 to answer", "Ward S"]
    )
    page.get_by_role("link", name="Ward S").click()
    expect(page.locator("h1")).to_have_text("Ward S")
    page.go_back()
    expect(page.locator("h1, #wards [aria-current] bdi")).to_have_text(["Ward C", "Ward C"])
    expect(page.locator(".group li[id]")).to_have_count(2)

    assert page.goto(f"{busy.url}/?ward=Ward B").status == 200
    expect(page.locator("#nobody")).to_contain_text("Sepsi is watching nobody here")
    assert page.goto(f"{busy.url}/?ward=Closed").status == 404
    expect(page.locator("#nobody")).to_contain_text("No ward is called “Closed”")
    expect(page.locator("#wards [aria-current], #groups")).to_have_count(0)


def test_a_reopened_alert_says_why_and_counts_from_then(page, busy):
    act(busy, "shock", "snooze", minutes=60)
    busy.chart("ill", 15, SEPTIC)
    busy.cycle(15.1)
    run_timers(busy.db, Site(), busy.clock.now())
    busy.set_time(START + 15.2 * HOUR)
    sign_in(page, busy)

    woken, worse = row(page, busy, "shock"), row(page, busy, "ill")
    expect(woken.locator(".why")).to_contain_text("Snooze ended: assess again Alerted at 13:54")
    expect(worse.locator(".why")).to_contain_text(
        "Worsened: Hypotension with poor perfusion or infection At 15:06: BP 82/44"
    )
    for each in (woken, worse):
        expect(each.locator(".answer")).to_contain_text("waiting 6 min")
