"""Answering alerts over REST. The lead model's threshold is set so low that anyone alerts."""

import pytest

from sepsi.alerts.workflow import run_timers
from sepsi.simulator import resources
from sepsi.site import load_site
from tests.support.deployment import HOUR, SEPTIC, START, lead_model


@pytest.fixture
def ward(deploy, tmp_path):
    """One patient on Ward A with qSOFA 2, and a `high` alert unless the site says otherwise."""

    def start(alert_settings=""):
        site = tmp_path / "site.toml"
        site.write_text(f"[thresholds]\n{lead_model()} = 1e-6\n[alerts]\n{alert_settings}")
        sepsi = deploy(site=str(site))
        sepsi.store.put(resources.location("a", "Ward A"), resources.location("b", "Ward B"))
        sepsi.admit("s", locations=[("a", START, None)])
        sepsi.chart("s", 0.5, SEPTIC)
        sepsi.cycle(1)
        return sepsi

    return start


def alert_of(sepsi, score):
    return sepsi.get(f"/v1/alerts/{sepsi.events(score)[0]['alert']['id']}")


def act(sepsi, score, action, client=None, **body):
    path = f"/v1/alerts/{alert_of(sepsi, score)['id']}/{action}"
    return (client or sepsi.api).post(path, json=body or None)


def wait_until(sepsi, hour):
    sepsi.set_time(START + hour * HOUR)
    run_timers(sepsi.db, load_site(sepsi.settings.site), sepsi.clock.now())


def story(sepsi, score):
    return [(event["change"], event["alert"]["state"]) for event in sepsi.events(score)]


def test_each_action_records_who_and_when(ward):
    sepsi, lead = ward(), lead_model()
    nurse = sepsi.client("clinician", "nurse")
    sepsi.set_time(START + HOUR + 240)

    assert act(sepsi, lead, "acknowledge", nurse).json()["state"] == "acknowledged"
    assert act(sepsi, lead, "acknowledge", nurse).status_code == 200
    confirmed = act(sepsi, lead, "confirm", nurse, reason="Cultures taken").json()

    assert confirmed["answer"] == {
        "action": "confirm",
        "by": "key:nurse",
        "at": "2027-01-01T01:04:00Z",
        "reason": "Cultures taken",
    }
    assert story(sepsi, lead) == [("raised", "open"), ("acknowledged",) * 2, ("confirmed",) * 2]
    assert sepsi.events(lead)[0]["alert"]["answer"] is None
    trail = sepsi.get("/v1/audit", actor="key:nurse")["items"]
    assert [(each["action"], each["patients"]) for each in trail] == [
        ("acknowledge", ["default/p-s"]),
        ("confirm", ["default/p-s"]),
    ]
    metrics = sepsi.api.get("/metrics").text
    assert "sepsi_alert_acknowledge_seconds_sum 240.0" in metrics
    assert "sepsi_alert_acknowledge_seconds_count 1.0" in metrics
    assert "sepsi_alerts_confirmed_ratio 1.0" in metrics


@pytest.mark.parametrize(
    ("action", "body"),
    [
        ("dismiss", {}),
        ("dismiss", {"reason": "  "}),
        ("snooze", {"minutes": 0}),
        ("confirm", {"reason": "\0"}),
    ],
)
def test_an_incomplete_answer_is_refused(ward, action, body):
    sepsi = ward()

    assert act(sepsi, "qsofa", action, **body).status_code == 422
    assert story(sepsi, "qsofa") == [("raised", "open")]


def test_a_reader_cannot_answer_and_nobody_can_after_discharge(ward):
    sepsi = ward()
    assert act(sepsi, "qsofa", "acknowledge", sepsi.client("reader")).status_code == 403
    act(sepsi, "qsofa", "snooze", minutes=600)

    sepsi.discharge("s", 1.5)
    sepsi.cycle(2)
    wait_until(sepsi, 20)

    assert story(sepsi, "qsofa")[1:] == [("snoozed",) * 2, ("resolved",) * 2]
    assert act(sepsi, "qsofa", "confirm").status_code == 409


@pytest.mark.parametrize(
    ("action", "body", "afterwards"),
    [
        ("dismiss", {"reason": "Known"}, "open"),
        ("snooze", {"minutes": 1440}, "open"),
        ("confirm", {}, "confirmed"),
    ],
)
def test_an_answered_episode_is_quiet_until_it_clearly_worsens(ward, action, body, afterwards):
    sepsi = ward()
    sepsi.observe("s", 1.5, "777-3", 90, "10*9/L")  # SOFA 3, with the low pressure
    sepsi.cycle(2)
    act(sepsi, "sofa", action, **body)
    quiet = story(sepsi, "sofa")

    sepsi.observe("s", 2.5, "777-3", 45, "10*9/L")  # 4
    sepsi.cycle(3)
    assert story(sepsi, "sofa") == quiet

    sepsi.observe("s", 3.5, "777-3", 15, "10*9/L")  # 5
    sepsi.cycle(4)
    assert story(sepsi, "sofa") == [*quiet, ("worsened", afterwards)]


def test_only_an_unanswered_high_alert_escalates_and_only_once(ward):
    sepsi, lead = ward("escalate_after_minutes = 15"), lead_model()
    wait_until(sepsi, 1.2)
    assert not alert_of(sepsi, lead)["escalated"]

    wait_until(sepsi, 1.25)
    wait_until(sepsi, 1.9)

    assert story(sepsi, lead) == [("raised", "open"), ("escalated", "open")]
    assert alert_of(sepsi, lead)["escalated"]
    assert story(sepsi, "qsofa") == [("raised", "open")]


def test_a_snooze_ends_and_the_wait_for_an_answer_starts_again(ward):
    sepsi, lead = ward(), lead_model()
    assert act(sepsi, lead, "snooze", minutes=120).json()["snoozed_until"] == "2027-01-01T03:00:00Z"

    for hour in (2.9, 3, 3.4):
        wait_until(sepsi, hour)
    assert story(sepsi, lead)[2:] == [("snooze_ended", "open")]

    wait_until(sepsi, 3.5)
    assert story(sepsi, lead)[3:] == [("escalated", "open")]


@pytest.mark.parametrize("setting", ["silent = true", 'silent_wards = ["ward a"]'])
def test_silent_mode_records_without_a_high_alert(ward, setting):
    sepsi = ward(setting)
    wait_until(sepsi, 5)

    assert alert_of(sepsi, lead_model())["silent"]
    assert story(sepsi, lead_model()) == [("raised", "open")]
    assert sepsi.get("/v1/alerts", priority="high")["items"] == []


def test_a_silenced_alert_is_voiced_when_the_patient_moves_to_a_live_ward(ward):
    sepsi = ward('silent_wards = ["Ward A"]')
    moved = START + 1.2 * HOUR
    sepsi.admit("s", locations=[("a", START, moved), ("b", moved, None)])

    sepsi.cycle(1.5)
    wait_until(sepsi, 1.5)

    [event] = sepsi.get("/v1/alerts", priority="high")["items"]
    assert (event["change"], event["alert"]["ward"]) == ("unsilenced", "Ward B")


def test_a_high_alert_is_not_hushed_by_a_move_to_a_silent_ward(ward):
    sepsi = ward('silent_wards = ["Ward B"]')
    moved = START + 1.2 * HOUR
    sepsi.admit("s", locations=[("a", START, moved), ("b", moved, None)])

    sepsi.cycle(2)
    wait_until(sepsi, 2)

    events = sepsi.get("/v1/alerts", priority="high")["items"]
    assert [event["change"] for event in events] == ["raised", "escalated"]
    assert [events[-1]["alert"][key] for key in ("raised_in_ward", "ward")] == ["Ward A", "Ward B"]


def test_a_cursor_still_finds_new_alerts_after_the_database_is_restored(deploy):
    lost, restored = deploy(), deploy()  # the second stands for a backup from before any alert
    for name in "abc":
        lost.admit(name)
        lost.chart(name, 0.5, SEPTIC)
    lost.cycle(1)
    before = lost.get("/v1/alerts")
    restored.admit("d")
    restored.chart("d", 0.5, SEPTIC)
    restored.cycle(1)

    after = restored.get("/v1/alerts", cursor=before["cursor"])["items"]

    assert after == restored.events() != []
    assert not {e["alert"]["id"] for e in after} & {e["alert"]["id"] for e in before["items"]}


def test_a_bed_that_cannot_be_read_does_not_lift_the_silence(ward):
    sepsi = ward('silent_wards = ["Ward A"]')
    sepsi.store.put(resources.location("bed", "Bed 2", kind="bd", part_of="a"))
    sepsi.admit("s", locations=[("bed", START, None)])
    sepsi.server.faults.add("outage", resource_type="Location")

    sepsi.cycle(1.5, expect="incomplete")
    wait_until(sepsi, 1.5)
    sepsi.server.faults.clear()
    sepsi.cycle(2)

    assert sepsi.get("/v1/alerts", priority="high")["items"] == []
    assert [(s["ward"], s["bed"]) for s in sepsi.get("/v1/scores")["items"]] == [
        ("Ward A", "Bed 2")
    ]
