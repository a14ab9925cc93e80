"""What the list and a patient's page say."""

import re
from zoneinfo import ZoneInfo

import numpy as np

from sepsi.api.board import ward
from sepsi.api.board.charts import Axis
from sepsi.api.board.wording import Times
from sepsi.simulator import resources
from tests.support.deployment import HOUR, SEPTIC, START, WELL, lead_model
from tests.support.visitors import signed_in, submit
from tests.support.ward import ILL, UNWELL, comfort_care


def listed(sepsi, client, **query):
    """The encounters in each section, in order."""
    names = dict(sepsi.db.execute("SELECT pk::text, id FROM stays").fetchall())
    html = client.get("/", params=query).raise_for_status().text
    return {
        group: [names[pk] for pk in re.findall(r'<li id="stay-(\d+)"', body)]
        for group, body in re.findall(r'<section id="(\w+)"(.*?)</section>', html, re.S)
    }


def text(response):
    return " ".join(re.sub(r"<[^>]*>", " ", response.text).split())


def test_no_group_of_patients_can_hide_another(hospital, monkeypatch):
    sepsi = hospital()
    for name, pulse in {"a": 70, "b": 125, "c": 100, "d": 110, "seen": 90}.items():
        sepsi.admit(name, locations=[("b", START, None)])
        sepsi.chart(name, 13.5, pulse=pulse, breathing=pulse // 5)
    for name, platelets in {"child": 300, "sicker-child": 60}.items():
        sepsi.admit(name, born="2012-01-01")
        sepsi.chart(name, 13.5)
        sepsi.observe(name, 13.5, "777-3", platelets, "10*3/uL")
    sepsi.admit("stale", born="2012-01-01")
    sepsi.chart("stale", 0.5)
    sepsi.admit("unmeasured")
    sepsi.chart("sick", 13.5, SEPTIC)
    sepsi.cycle(14)
    for event in sepsi.events(lead_model()):
        name, path = event["alert"]["encounter"], f"/v1/alerts/{event['alert']['id']}"
        if name != "sick":
            action = "acknowledge" if name == "seen" else "dismiss"
            sepsi.api.post(f"{path}/{action}", json={"reason": "Seen"})
    stays = {each["encounter"]: each["scores"] for each in sepsi.get("/v1/scores")["items"]}
    by_risk = sorted("abcd", key=lambda name: -stays[name][lead_model()]["value"])
    client = signed_in(sepsi, "reader")

    assert list(listed(sepsi, client).items()) == [
        ("unanswered", ["sick"]),
        ("answered", ["seen"]),
        ("unscored", ["stale", "unmeasured"]),
        ("children", ["sicker-child", "child"]),
        ("ranked", by_risk),
    ]
    assert re.search("13 h ago ⚠ Stale.* No vital signs", text(client.get("/")))
    assert listed(sepsi, client, ward="Ward A") == {"unanswered": ["sick"]}
    for name in stays:
        assert client.get(f"/stays/{name}", follow_redirects=True).status_code == 200

    monkeypatch.setattr(ward, "PAGE_SIZE", 3)
    monkeypatch.setattr(ward, "PREVIEW", 1)
    assert list(map(len, listed(sepsi, client).values())) == [1, 1, 1, 1, 3]
    assert "Children: show all 2" in client.get("/").text
    pages = [listed(sepsi, client, group="ranked", page=page)["ranked"] for page in (1, 2, 9)]
    assert pages == [by_risk[:3], by_risk[3:], by_risk[3:]]


def test_a_patients_page_explains_the_alert_in_the_sites_time(hospital):
    sepsi = hospital()
    nurse, path = signed_in(sepsi, name="nurse"), f"/chart/1/alerts/{sepsi.alert}"
    sepsi.set_time(START + HOUR + 300)
    submit(nurse, f"{path}/snooze", minutes="120")

    page = text(nurse.get("/stays/sick", params={"source": "default"}, follow_redirects=True))

    evidence = sepsi.get(f"/v1/alerts/{sepsi.alert}")["evidence"]
    assert "Shock Hypotension with poor perfusion or infection At 10:00: BP 82/44, pulse" in page
    assert "Why it alerted Hypotension with poor perfusion or infection" in page
    assert f"risk at 10:00 {evidence['score']['contributors'][0]['text']}" in page
    assert "10:00 Raised 10:05 Snoozed to 12:05 by nurse" in page
    assert "Heart rate 134 /min at 09:30" in page
    assert "qSOFA 2 ▲ Respiratory rate 1 Systolic pressure 1 Not measured: Mentation" in page
    assert "Not measured: Lactate, White cell count" in page
    assert "Confirm sepsis" in page
    assert "Confirm sepsis" not in signed_in(sepsi, "reader").get("/chart/1").text
    assert "Say why" in submit(nurse, f"{path}/dismiss", reason=" ").text
    assert [nurse.get(each).status_code for each in ("/chart/99", "/chart/x")] == [404, 422]

    sepsi.observe("sick", 1.5, "8867-4", 280, "/min")
    sepsi.discharge("sick", 2)
    sepsi.cycle(3)
    page = text(nurse.get("/chart/1"))
    assert "Unusual: Heart rate 280" in page
    assert "Resolved: discharged" in page
    assert "Confirm sepsis" not in page


def test_stopped_cycles_are_announced_on_both_pages(hospital):
    sepsi = hospital()
    client = signed_in(sepsi)
    assert "● Data read just now" in client.get("/").text

    sepsi.set_time(START + 5 * HOUR)

    for page in (client.get("/"), client.get("/chart/1")):
        assert "The data feed is down" in page.text
        assert "Not updated" in page.text
        assert "⚠ Data read 4 h ago" in page.text


def test_a_silent_ward_calls_for_nobody(hospital):
    sepsi = hospital('silent_wards = ["ward a"]')
    client = signed_in(sepsi)

    assert listed(sepsi, client) == {"ranked": ["sick"]}
    for page in (
        client.get("/"),
        client.get("/", params={"ward": "Ward A"}),
        client.get("/chart/1"),
    ):
        assert "Silent mode" in page.text
        assert "Silent alert" in page.text


def test_every_visit_is_audited_but_refreshes_are_not_repeated(hospital):
    sepsi = hospital()
    client = signed_in(sepsi, name="nurse")
    refresh = {"Sepsi-Refresh": "1"}
    for path in ("/", "/chart/1", "/chart/1"):
        client.get(path)
        client.get(path, headers=refresh)
    sepsi.admit("new")
    sepsi.chart("new", 1.5, WELL)
    sepsi.cycle(2)
    client.get("/", headers=refresh)

    trail = sepsi.get("/v1/audit", actor="key:nurse")["items"]
    assert [(each["action"], each["patients"]) for each in trail] == [
        ("sign_in", []),
        ("view_board", ["default/p-sick"]),
        ("view_patient", ["default/p-sick"]),
        ("view_patient", ["default/p-sick"]),
        ("view_board", ["default/p-new"]),
    ]


def test_text_from_outside_stays_text(hospital):
    sepsi, markup = hospital(), '"><i>{{2*2}}'
    sepsi.store.put(resources.location("c", markup))
    sepsi.admit("odd", locations=[("c", START, None)])
    sepsi.store.put(resources.patient("p-odd", name=markup))
    sepsi.cycle(2)
    nurse = signed_in(sepsi)
    submit(signed_in(sepsi, name=markup), f"/chart/1/alerts/{sepsi.alert}/dismiss", reason=markup)

    for path in ("/", f"/?ward={markup}", "/chart/1", "/chart/2", f"/sign-in?next={markup}"):
        page = nurse.get(path)
        assert "&#34;&gt;&lt;i&gt;{{2*2}}" in page.text
        assert "<i>" not in page.text
        assert page.headers["content-security-policy"].startswith("default-src 'none'")
        assert page.headers["cache-control"] == "no-store"


def test_a_chart_keeps_the_extremes_of_dense_data_and_breaks_at_gaps():
    time, value = np.arange(5000.0), np.full(5000, 80.0)
    value[[1234, 4321]] = 190, 30
    dense = Axis(0, 5000).plot(time, value, 60, 120, gap=10)
    gapped = Axis(0, 100).plot(np.array([0.0, 10, 50]), np.array([0.0, 5, 10]), 0, 10, gap=10)

    assert {(dot.value, dot.y) for dot in dense.dots} == {(190, 0), (30, 100), (80, 68.8)}
    assert {dot.value for dot in dense.dots if dot.labelled} == {190, 30, 80}
    assert len(dense.dots) <= 201
    assert gapped.path == "M0.0 100.0L10.0 50.0M50.0 0.0"


def test_ticks_follow_the_local_clock_when_it_changes():
    start = 1_806_188_400  # 2027-03-27 23:00 UTC: midnight in Paris, before a day of 23 hours
    ticks = Axis(start, start + 40 * HOUR).ticks(Times(ZoneInfo("Europe/Paris"), start))

    assert ticks[:4] == [(12.5, "06:00"), (27.5, "12:00"), (42.5, "18:00"), (57.5, "29 Mar")]


def test_without_the_database_the_page_says_so_and_keeps_trying(sepsi):
    client = signed_in(sepsi)
    sepsi.db.execute(
        """SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
           WHERE datname = current_database() AND pid != pg_backend_pid()"""
    )

    page = client.get("/")

    assert page.status_code == 503
    assert "No alerts can be shown" in page.text
    assert "<body data-refresh>" in page.text


def test_alerts_lead_with_their_reason_and_say_why_they_are_quiet(deploy, rules):
    sepsi = deploy(site=rules())
    for name, vitals in {"ill": ILL, "shock": SEPTIC, "unwell": UNWELL, "dying": SEPTIC}.items():
        sepsi.admit(name)
        sepsi.chart(name, 0.5, vitals)
    comfort_care(sepsi, "dying", 0.2)
    sepsi.cycle(1)
    client = signed_in(sepsi)

    assert list(listed(sepsi, client).items()) == [
        ("unanswered", ["shock", "ill"]),
        ("review", ["unwell"]),
        ("comfort", ["dying"]),
    ]
    page = text(client.get("/"))
    assert re.search("Shock .*BP 82/44.* High .* Screen .*NEWS2 5.*Comfort care", page)
    dying = text(client.get("/stays/dying", follow_redirects=True))
    assert "A comfort-care order is in force" in dying
    assert "%" not in dying.partition("BP 82/44")[0]


def test_a_rule_heads_an_alert_that_the_model_leads(hospital):
    sepsi = hospital()
    sepsi.admit("unwell")
    sepsi.chart("unwell", 1.5, UNWELL)
    sepsi.cycle(2)

    page = text(signed_in(sepsi).get("/stays/unwell", follow_redirects=True))

    assert "High Raised NEWS2 with infection; high sepsis risk At 11:00:" in page
    assert re.search(r"38.4, NEWS2 5, raised sepsis risk \([\d.]+%, threshold 0.0%\)", page)


def test_the_board_says_whose_age_or_encounter_is_not_known(hospital):
    sepsi = hospital()
    sepsi.admit("ageless", born=None, locations=[("a", START, None)])
    sepsi.chart("ageless", 1)
    sepsi.admit("nobody")
    sepsi.store.put(sepsi.store.get("Encounter", "nobody") | {"subject": {"display": "Unknown"}})
    sepsi.cycle(2)
    client = signed_in(sepsi)
    keys = dict(sepsi.db.execute("SELECT id, pk FROM stays").fetchall())

    assert listed(sepsi, client)["unscored"] == ["nobody"]
    assert "Encounter nobody ? Encounter not read" in text(client.get("/"))
    assert text(client.get("/")).count("Age unknown") == 1
    assert "would be wrong for a child" in text(client.get(f"/chart/{keys['ageless']}"))
    assert "not known whose it is" in text(client.get(f"/chart/{keys['nobody']}"))
    assert all(each["suspected_infection"] is None for each in sepsi.get("/v1/scores")["items"])
