"""A patient's one alert, from the FHIR server to a client, under the shipped policy."""

import pytest

from sepsi.alerts.delivery.targets import enrol_targets
from sepsi.alerts.workflow import run_timers
from sepsi.risk.model import shipped_models
from sepsi.simulator import resources
from sepsi.site import load_site
from tests.support.deployment import SEPTIC, START, WELL, lead_model
from tests.support.receiver import SECRET
from tests.support.ward import ILL, UNWELL, Dispatchers, comfort_care, metric


@pytest.fixture
def sepsi(deploy, rules):
    sepsi = deploy(site=rules())
    sepsi.admit("s")
    sepsi.cycle(0)
    return sepsi


def step(sepsi, hour, vitals=None, name="s", **changes):
    if vitals:
        sepsi.chart(name, hour - 0.02, vitals, **changes)
    sepsi.cycle(hour)
    run_timers(sepsi.db, load_site(sepsi.settings.site), sepsi.clock.now())


def feed(sepsi, *priorities):
    return sepsi.get("/v1/alerts", priority=priorities or ("high", "review"))["items"]


def story(sepsi, *priorities):
    return [
        (event["change"], event["alert"]["severity"])
        for event in feed(sepsi, *priorities)
        if event["change"] != "escalated"
    ]


def latest(sepsi):
    return sepsi.get(f"/v1/alerts/{feed(sepsi)[-1]['alert']['id']}")


def answer(sepsi, action):
    body = {"snooze": {"minutes": 600}, "dismiss": {"reason": "Known"}}.get(action)
    sepsi.api.post(f"/v1/alerts/{latest(sepsi)['id']}/{action}", json=body).raise_for_status()


def cards(sepsi, **parameters):
    call = {"hook": "patient-view", "context": {"patientId": "p-s"}}
    return sepsi.api.post("/cds-services/sepsis-alert", json=call, params=parameters).json()[
        "cards"
    ]


def flags(sepsi, **parameters):
    found = sepsi.get("/fhir/Flag", patient="p-s", **parameters)
    return [
        entry["resource"] for entry in found.get("entry", ()) if entry["search"]["mode"] == "match"
    ]


@pytest.mark.parametrize("action", ["acknowledge", "snooze", "confirm", "dismiss"])
def test_each_more_severe_state_asks_again_whatever_the_answer(sepsi, action):
    for hour, vitals in enumerate([UNWELL, UNWELL, ILL, ILL, SEPTIC, SEPTIC], 1):
        step(sepsi, hour, vitals)
        assert (latest(sepsi)["state"] == "open") == bool(hour % 2)
        if hour % 2:
            answer(sepsi, action)

    asking = [event for event in feed(sepsi, "high") if event["alert"]["state"] == "open"]
    assert [(e["change"], e["alert"]["severity"], e["at"][11:13]) for e in asking] == [
        ("raised", "high", "03"),
        ("worsened", "shock", "05"),
    ]
    assert len({event["alert"]["id"] for event in feed(sepsi)}) == 1
    raised, worsened = (event["alert"] for event in asking)
    assert raised["answer"] is None
    assert (raised["time"], raised["raised_at"]) == ("2027-01-01T03:00:00Z",) * 2
    assert (raised["trigger"], raised["value"], raised["threshold"]) == ("news2_high", 7, 7)
    assert raised["score"] == lead_model()
    assert raised["evidence"]["score"]["value"] == sepsi.values("s", lead_model())[3]
    assert raised["evidence"]["inputs"]["respiratory_rate"]["value"] == 26
    assert worsened["triggers"][0] == asking[1]["detail"]["trigger"] == "shock_hypotension"
    assert "82/44" in worsened["reason"]
    assert "82/44" not in raised["reason"]
    labels = 'change="worsened",priority="high",source="default",trigger="shock_hypotension"'
    assert metric(sepsi, f"sepsi_alert_triggers_total{{{labels}}}") == 1


def test_review_reaches_only_those_who_ask(sepsi):
    step(sepsi, 1, UNWELL)
    step(sepsi, 2)

    def listed(alerting):
        return len(sepsi.get("/v1/scores", alerting=alerting)["items"])

    assert [event["change"] for event in feed(sepsi, "review")] == ["raised"]
    assert {event["alert"]["priority"] for event in sepsi.events()} == {"info"}
    assert (listed("true"), listed("false"), listed("review")) == (0, 1, 1)
    assert cards(sepsi) == flags(sepsi) == []
    [card], [flag] = cards(sepsi, review=True), flags(sepsi, review=True)
    assert card["indicator"] == "info"
    assert card["summary"] == f"Screen for sepsis: {latest(sepsi)['reason']}"
    assert flag["code"]["coding"][0]["code"] == "sepsis-review"

    step(sepsi, 3, SEPTIC)

    [card], [same] = cards(sepsi), flags(sepsi)
    assert (listed("true"), listed("review")) == (1, 0)
    assert (same["id"], same["code"]["coding"][0]["code"]) == (flag["id"], "sepsis-alert")
    for text in (card["summary"], same["code"]["text"]):
        assert text.startswith("Possible sepsis with shock: BP 82/44")
        assert "%" not in text.partition("82/44")[0]


@pytest.mark.parametrize(("review", "sent"), [("false", ["high"]), ("true", ["review", "high"])])
def test_a_webhook_gets_review_only_if_it_asks(deploy, rules, receiver, review, sent):
    hook = f'[webhooks.w]\nurl = "{receiver.url}"\nsecret = "{SECRET}"\nreview = {review}'
    sepsi = deploy(site=rules(hook))
    enrol_targets(sepsi.db, sepsi.settings)
    sepsi.admit("s")
    step(sepsi, 1, UNWELL)
    step(sepsi, 2, ILL)
    Dispatchers(sepsi).run(3)

    assert [message["data"]["alert"]["priority"] for message in receiver.taken] == sent


def test_only_new_measurements_end_an_episode(sepsi):
    step(sepsi, 1, SEPTIC)
    step(sepsi, 30)
    step(sepsi, 24 * 9)
    assert sepsi.get("/v1/scores", state="dormant")["items"]
    for hour in (0, 3, 5):
        step(sepsi, 24 * 10 + hour, WELL)
    assert story(sepsi) == [("raised", "shock")]

    step(sepsi, 24 * 10 + 6, WELL)
    assert story(sepsi)[1:] == [("resolved", "high")]  # the shock is days past
    assert feed(sepsi)[-1]["detail"] == {"reason": "recovered"}


@pytest.mark.parametrize("minute", [20, 55])
def test_a_normal_repeat_clears_a_lone_low_reading(sepsi, minute):
    step(sepsi, 1, WELL)
    step(sepsi, 1 + minute / 60, WELL, systolic=68, diastolic=40)
    assert story(sepsi) == [("raised", "review")]

    step(sepsi, 1 + (minute + 10) / 60, WELL)
    step(sepsi, 4)
    assert story(sepsi)[1:] == [("resolved", "review")]
    assert feed(sepsi)[-1]["detail"] == {"reason": "cleared"}


@pytest.mark.parametrize(("since", "expected"), [(None, [("raised", "shock")]), (WELL, [])])
def test_a_patient_first_seen(deploy, rules, since, expected):
    sepsi = deploy(site=rules())
    sepsi.admit("s")
    sepsi.chart("s", 7.5, SEPTIC)
    if since:
        sepsi.chart("s", 8.5, since)
    step(sepsi, 10.1)
    step(sepsi, 10.2)
    assert story(sepsi) == expected


def test_after_an_outage_only_those_still_here_are_paged(sepsi):
    sepsi.admit("left")
    sepsi.admit("known")
    step(sepsi, 1, ILL, "known")
    sepsi.admit("came-and-left", 2)
    for name in ("s", "left", "known", "came-and-left"):
        sepsi.chart(name, 3, SEPTIC)
        if name != "s":
            sepsi.discharge(name, 4)
    step(sepsi, 5)

    changes = [(event["alert"]["encounter"], event["change"]) for event in feed(sepsi)]
    assert changes == [("known", "raised"), ("known", "resolved"), ("s", "raised")]


def test_a_correction_retracts_the_page_and_leaves_the_review(sepsi):
    step(sepsi, 1, UNWELL)
    pressure, *_ = sepsi.chart("s", 1.5, UNWELL, systolic=72, diastolic=40)
    step(sepsi, 1.6)
    step(sepsi, 3)
    sepsi.store.put(pressure | {"status": "entered-in-error"})
    step(sepsi, 3.1)

    assert story(sepsi, "high") == [("raised", "shock"), ("retracted", "shock")]
    assert (latest(sepsi)["priority"], latest(sepsi)["state"]) == ("review", "open")


def test_a_page_from_the_ward_outlasts_a_move_to_intensive_care_and_a_small_correction(
    deploy, rules
):
    sepsi, moved = deploy(site=rules()), START + 1.4 * 3600
    sepsi.store.put(resources.location("w", "Ward"), resources.location("i", "ICU", role="ICU"))
    sepsi.admit("s", locations=[("w", START, None)])
    sepsi.chart("s", 0.5, SEPTIC)
    step(sepsi, 1.1)
    sepsi.admit("s", locations=[("w", START, moved), ("i", moved, None)])
    *_, fever = sepsi.chart("s", 1.5, SEPTIC)
    step(sepsi, 2.6)
    sepsi.store.put(fever | {"valueQuantity": fever["valueQuantity"] | {"value": 39.5}})
    step(sepsi, 2.8)

    assert story(sepsi) == [("raised", "shock")]
    assert latest(sepsi)["severity"] == "shock"


def test_a_correction_retracts_an_alert_that_was_resolved(sepsi):
    charted = sepsi.chart("s", 0.5, SEPTIC)
    for hour in (1, 2, 9):
        step(sepsi, hour, WELL if hour > 1 else None)
    sepsi.store.put(*(each | {"status": "entered-in-error"} for each in charted))
    step(sepsi, 10)

    assert [change for change, _ in story(sepsi)] == ["raised", "resolved", "retracted"]


def test_under_comfort_care_nobody_is_interrupted(sepsi):
    comfort_care(sepsi, "s", 0.2)
    step(sepsi, 1, SEPTIC)
    step(sepsi, 2)

    assert feed(sepsi, "high") == cards(sepsi, review=True) == []
    assert (latest(sepsi)["priority"], latest(sepsi)["comfort_care"]) == ("review", True)


def test_a_comfort_care_order_quietens_an_open_alert(sepsi):
    step(sepsi, 1, ILL)
    comfort_care(sepsi, "s", 1.1)
    step(sepsi, 1.2)
    step(sepsi, 3, SEPTIC)

    assert [event["change"] for event in feed(sepsi)] == ["raised", "dismissed"]
    assert feed(sepsi)[-1]["detail"] == {"reason": "comfort_care"}


def test_on_a_silent_ward_every_state_is_recorded_and_none_is_sent(deploy, rules):
    sepsi = deploy(site=rules("[alerts]\nsilent = true"))
    sepsi.admit("s")
    for hour, vitals in enumerate([UNWELL, ILL, SEPTIC], 1):
        step(sepsi, hour, vitals)
        assert cards(sepsi, review=True) == flags(sepsi, review=True) == []

    events = [e for e in feed(sepsi, "high", "review", "info") if e["alert"]["severity"]]
    assert [(e["change"], e["alert"]["priority"], e["alert"]["silent"]) for e in events] == [
        ("raised", "review", True),
        ("raised", "info", True),
        ("worsened", "info", True),
    ]


@pytest.mark.parametrize(
    ("admitted", "part_of"), [(1.5, None), (2, None), (2, "visit"), (2.5, None)]
)
def test_an_episode_goes_with_the_patient_from_the_emergency_department(
    deploy, rules, admitted, part_of
):
    sepsi = deploy(site=rules())
    sepsi.admit("visit", patient="p-s", class_code="EMER")
    step(sepsi, 1, ILL, "visit")
    answer(sepsi, "acknowledge")
    for hour in (1.5, 2, 2.5):
        if hour == admitted:
            sepsi.admit("s", hour, part_of=part_of)
        if hour == 2:
            sepsi.discharge("visit", hour)
        step(sepsi, hour)
    step(sepsi, 3, ILL)
    step(sepsi, 4, SEPTIC)

    assert [change for change, _ in story(sepsi)] == ["raised", "acknowledged", "worsened"]
    assert latest(sepsi)["encounter"] == (part_of or "s")
    assert len({event["alert"]["id"] for event in feed(sepsi)}) == 1


def test_a_result_from_the_emergency_department_still_pages_on_the_ward(deploy, rules):
    sepsi = deploy(site=rules())
    sepsi.admit("visit", patient="p-s", class_code="EMER")
    step(sepsi, 1, WELL, "visit", celsius=38.6)
    sepsi.discharge("visit", 2)
    sepsi.admit("s", 2)
    step(sepsi, 2.1)
    sepsi.observe("visit", 1.8, "2524-7", 6.8, "mmol/L")
    step(sepsi, 2.5)
    step(sepsi, 3.5, WELL)

    assert story(sepsi) == [("raised", "shock")]
    assert latest(sepsi)["encounter"] == "s"


def test_an_emergency_visit_that_nobody_closed_ends_with_the_admission(deploy, rules):
    sepsi = deploy(site=rules())
    sepsi.store.put(resources.location("ed", "Emergency department"))
    sepsi.admit("visit", patient="p-s", locations=[("ed", START, None)])
    step(sepsi, 1, SEPTIC, "visit")
    sepsi.admit("s", 2)
    step(sepsi, 2.5)
    sepsi.discharge("s", 3)
    for hour in (3.5, 4.5, 5.5):
        step(sepsi, hour)
    assert story(sepsi) == [("raised", "shock"), ("resolved", "shock")]


@pytest.mark.parametrize(
    ("broken", "reason"),
    [("policy.evaluation.reason", "shock hypotension"), ("evidence.explain", "BP 82/44")],
)
def test_a_fault_in_the_wording_does_not_cost_the_page(sepsi, monkeypatch, broken, reason):
    monkeypatch.setattr(f"sepsi.alerts.{broken}", lambda *_: 1 / 0)
    step(sepsi, 1, SEPTIC)

    assert story(sepsi) == [("raised", "shock")]
    assert latest(sepsi)["reason"].startswith(reason)
    assert len(cards(sepsi)) == len(flags(sepsi)) == 1


@pytest.mark.parametrize("own", [None, 0.2])
def test_the_threshold_that_is_shown_is_the_one_that_pages(deploy, tmp_path, own):
    site = tmp_path / "site.toml"
    site.write_text(f"thresholds.sepsi_plus = {own}" if own else "")
    sepsi = deploy(site=str(site))
    sepsi.store.put(resources.location("unit", "ICU"))
    places = {"emergency": {"class_code": "EMER"}, "ward": {}}
    places["intensive_care"] = {"locations": [("unit", START, None)]}
    for name, details in places.items():
        sepsi.admit(name, **details)
        sepsi.chart(name, 0.5, SEPTIC)
    sepsi.cycle(1)

    [card] = [each.card for each in shipped_models() if each.card.name == "sepsi_plus"]
    for event in feed(sepsi, "high"):
        alert = event["alert"]
        shown = sepsi.history(alert["encounter"])[-1]["scores"]["sepsi_plus"]
        assert shown["threshold"] == (own or card.settings[alert["encounter"]].high)
        assert shown["above_threshold"] == ("model" in alert["triggers"])
    assert len(feed(sepsi, "high")) >= 2


def test_shock_that_returns_after_a_day_out_of_it_pages_again(sepsi):
    step(sepsi, 1, SEPTIC)
    answer(sepsi, "confirm")
    for hour in range(2, 36, 4):
        step(sepsi, hour, UNWELL)
    assert (latest(sepsi)["severity"], latest(sepsi)["state"]) == ("high", "confirmed")

    step(sepsi, 36, SEPTIC)

    assert story(sepsi, "high")[-1] == ("worsened", "shock")
    assert latest(sepsi)["state"] == "open"
