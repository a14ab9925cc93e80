import base64
import threading
import time
from pathlib import Path

import pytest

from sepsi.alerts.delivery.targets import alert_targets, start_delivery
from sepsi.alerts.delivery.webhooks import signature
from sepsi.errors import ConfigurationError
from sepsi.runtime.clock import Clock
from sepsi.settings import load_settings
from sepsi.settings.partners import Webhook
from sepsi.simulator.wire import Response
from sepsi.store.alerting import alerts, outbox
from sepsi.store.database import connect, one
from tests.support.deployment import HOUR, SEPTIC, START
from tests.support.processes import serving, wait_until
from tests.support.receiver import SECRET, Receiver, is_signed
from tests.support.ward import Dispatchers, act, fall_ill, metric


def test_the_signature_is_that_of_the_standard_webhooks_example():
    hook = Webhook(url="https://example.org", secret="whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")
    signed = signature(
        hook.keys(), "msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330", b'{"test": 2432232314}'
    )
    assert signed == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def test_every_change_to_a_high_alert_is_sent_once_and_nothing_else(hospital, receiver):
    sepsi = hospital('[alerts]\nsilent_wards = ["Ward B"]', webhook=receiver.settings)
    fall_ill(sepsi, "s")
    fall_ill(sepsi, "silenced", ward="b")
    act(sepsi, "s", "acknowledge")
    sepsi.discharge("s", 1.5)
    sepsi.cycle(2)
    Dispatchers(sepsi).run(2)

    assert receiver.changes == [("s", "raised"), ("s", "acknowledged"), ("s", "resolved")]
    feed = sepsi.get("/v1/alerts", priority="high")["items"]
    assert [message["data"] for message in receiver.taken] == feed
    assert receiver.taken[0]["type"] == "alert.raised"
    assert all(is_signed(each) and each.target == "/hook?team=1" for each in receiver.requests)
    assert len({each.headers["webhook-id"] for each in receiver.requests}) == 3


def test_an_outage_loses_nothing_and_keeps_each_alerts_order(hospital, receiver):
    sepsi = hospital(webhook=receiver.settings)
    dispatchers, failures = Dispatchers(sepsi), iter([503, None, 500, 404, 401] * 4)
    fall_ill(sepsi, "s")
    act(sepsi, "s", "confirm")
    sepsi.set_time(START + HOUR + 90)
    assert metric(sepsi, "sepsi_delivery_backlog") == 2  # before any dispatcher has run
    receiver.answer = lambda message: next(failures)
    dispatchers.run(20)
    assert metric(sepsi, "sepsi_delivery_lag_seconds") == 90
    receiver.answer = lambda message: 200
    dispatchers.run()

    assert receiver.changes == [("s", "raised"), ("s", "confirmed")]
    assert len({each.headers["webhook-id"] for each in receiver.requests[:21]}) == 1
    assert metric(sepsi, "sepsi_delivery_backlog") == 0
    assert metric(sepsi, 'sepsi_deliveries_total{outcome="failed"') == 20


def test_retries_back_off_and_honour_retry_after(hospital, receiver):
    sepsi = hospital(webhook=receiver.settings)
    dispatchers = Dispatchers(sepsi)
    fall_ill(sepsi, "s")
    receiver.answer = lambda message: 500
    dispatchers.run(32, seconds=1)
    assert len(receiver.requests) == 6  # after 0, 1, 3, 7, 15 and 31 seconds

    fall_ill(sepsi, "t", "u")
    receiver.answer = lambda message: Response(429, headers={"Retry-After": "30"})
    dispatchers.run(30, seconds=1)
    assert len(receiver.requests) == 7


def test_a_refused_message_holds_up_no_other_for_long(hospital, receiver):
    sepsi = hospital(webhook=receiver.settings)
    dispatchers = Dispatchers(sepsi)

    def refuse_some(message):
        event = message["data"]
        return 400 if event["change"] == "raised" and event["alert"]["encounter"] != "u" else 200

    receiver.answer = refuse_some
    fall_ill(sepsi, "s", "t", "u")
    act(sepsi, "s", "confirm")
    dispatchers.run(3, seconds=1)
    assert receiver.changes == [("u", "raised")]
    dispatchers.run(20)
    assert receiver.changes == [("u", "raised"), ("s", "confirmed")]
    assert metric(sepsi, "sepsi_delivery_backlog") == 1
    dispatchers.run(2, seconds=24 * HOUR)
    assert metric(sepsi, "sepsi_delivery_backlog") == 1  # the alert of t is still open
    receiver.answer = lambda message: 400
    sepsi.discharge("t", 1.5)
    sepsi.cycle(2)
    dispatchers.run(20, seconds=24 * HOUR)
    assert metric(sepsi, "sepsi_delivery_backlog") == 0
    assert metric(sepsi, 'sepsi_deliveries_total{outcome="abandoned"') == 3


def test_an_outage_of_days_costs_no_open_alert_and_no_last_word(hospital, receiver):
    sepsi = hospital(webhook=receiver.settings)
    dispatchers, receiver.answer = Dispatchers(sepsi), lambda message: 503
    fall_ill(sepsi, "open", "over")
    act(sepsi, "open", "acknowledge")
    sepsi.discharge("over", 1.5)
    sepsi.cycle(2)
    dispatchers.run(40, seconds=6 * HOUR)
    receiver.answer = lambda message: 200
    dispatchers.run(2)

    assert [each for each in receiver.changes if each[0] == "open"] == [
        ("open", "raised"),
        ("open", "acknowledged"),
    ]
    assert [each for each in receiver.changes if each[0] == "over"] == [("over", "resolved")]


def test_a_target_outlasts_days_in_which_sepsi_was_off(hospital, receiver):
    sepsi, stop = hospital(webhook=receiver.settings), threading.Event()
    outbox.enrol(sepsi.db, alert_targets(sepsi.settings), time.time() - 72 * HOUR)
    fall_ill(sepsi, "s")
    site = Path(sepsi.settings.site)
    site.write_text(f'[webhooks.other]\nurl = "{receiver.url}"\nsecret = "{SECRET}"')

    start_delivery(sepsi.settings.model_copy(update={"webhook": None}), sepsi.address, stop)
    stop.set()
    Dispatchers(sepsi).run()

    assert receiver.changes == [("s", "raised")]


def test_a_redirect_is_not_followed_and_a_failing_target_holds_up_no_other(hospital, receiver):
    with Receiver() as moved:
        moved.answer = lambda message: Response(307, headers={"Location": receiver.url})
        site = f'[webhooks.pager]\nurl = "{receiver.url}"\nsecret = "{SECRET}"'
        sepsi = hospital(site, webhook=moved.settings)
        fall_ill(sepsi, "s")
        Dispatchers(sepsi).run(2)
    assert (len(moved.requests), len(receiver.requests)) == (2, 1)
    assert metric(sepsi, 'sepsi_delivery_backlog{target="webhook/default"}') == 1


def test_a_new_target_gets_no_history(hospital, receiver):
    sepsi = hospital(webhook=receiver.settings)
    outbox.forget_targets(sepsi.db, time.time() + 1)
    fall_ill(sepsi, "earlier")
    outbox.enrol(sepsi.db, alert_targets(sepsi.settings), START)
    fall_ill(sepsi, "later")
    outbox.enrol(sepsi.db, alert_targets(sepsi.settings), START)  # as at a restart
    Dispatchers(sepsi).run()
    assert receiver.changes == [("later", "raised")]


def test_one_replica_sends_at_a_time(hospital, receiver):
    sepsi = hospital(webhook=receiver.settings)
    fall_ill(sepsi, "s")
    with connect(sepsi.address) as other, outbox.turn_to_send(other, "webhook/default"):
        Dispatchers(sepsi).run()
        assert receiver.changes == []
    Dispatchers(sepsi).run()
    assert receiver.changes == [("s", "raised")]


def test_a_secret_file_is_rotated_without_a_restart(hospital, receiver, tmp_path):
    path, new = tmp_path / "secret", b"another key of at least 24 bytes"
    path.write_text(SECRET + "\r\n", "utf-8-sig")
    sepsi = hospital(webhook={"url": receiver.url, "secret_file": path})
    dispatchers = Dispatchers(sepsi)
    fall_ill(sepsi, "s")
    path.write_text("")
    dispatchers.run()
    path.write_text(f"{base64.b64encode(new).decode()}\n\n{SECRET}\n")
    dispatchers.run()
    (request,) = receiver.requests
    assert is_signed(request)
    assert is_signed(request, new)


@pytest.mark.parametrize(
    ("url", "secret", "message"),
    [
        ("http://pager.example.org/", SECRET, "SEPSI_WEBHOOK_URL: must be https"),
        ("http://127.0.0.1.example.org/", SECRET, "must be https"),
        ("https://me:word@pager.example.org/", SECRET, "user name"),
        ("https://pager.example.org/", "", "needs a secret"),
        ("https://pager.example.org/", "c2hvcnQ=", "at least 24 bytes"),
        ("https://pager.example.org/", "a pass phrase, which is not base64", "base64"),
    ],
)
def test_unsafe_settings_are_refused(monkeypatch, url, secret, message):
    monkeypatch.setenv("SEPSI_WEBHOOK_URL", url)
    monkeypatch.setenv("SEPSI_WEBHOOK_SECRET", secret)
    with pytest.raises(ConfigurationError, match=message):
        load_settings()


def test_a_killed_service_loses_no_message(deploy, site_file, receiver):
    sepsi, names = deploy(), [f"s{number}" for number in range(6)]
    for name in names:
        sepsi.admit(name)
        sepsi.chart(name, 0.5, SEPTIC)
    sepsi.set_time(START + HOUR)
    settings = {
        "fhir_url": sepsi.server.url,
        "fhir_write_flags": "true",
        "fhir_write_risks": "true",
        "database_url": sepsi.address,
        "site": site_file(),
        "clock": Clock(START + HOUR, speed=0),
        "webhook_url": receiver.url,
        "webhook_secret": SECRET,
    }
    killed = threading.Event()
    # The third message is left unanswered until its sender is dead.
    receiver.answer = lambda message: 200 if len(receiver.taken) < 2 else killed.wait(90) and None
    with serving(**settings) as first:
        wait_until(lambda: len(receiver.requests) >= 3, message=lambda: first.output)
        first.kill()
    receiver.answer = lambda message: 200
    killed.set()
    act(sepsi, "s0", "confirm")
    with serving(**settings) as second:
        wait_until(
            lambda: (
                len(receiver.taken) >= 7
                and len(sepsi.store.all("RiskAssessment")) == 6
                and not one(sepsi.db, "SELECT count(*) FROM deliveries")
            ),
            message=lambda: second.output,
        )

    feed, _ = alerts.read_feed(sepsi.db, 0, ["high"], 100)
    assert sorted(each["data"]["cursor"] for each in receiver.taken) == sorted(
        event["cursor"] for event in feed
    )
    ids = [request.headers["webhook-id"] for request in receiver.requests]
    assert (len(set(ids)), ids.count(ids[2])) == (7, len(ids) - 6)
    assert len(ids) > 7
    assert len(sepsi.store.all("Flag")) == 6
