"""Answers over REST that carry the version which their sender saw."""

import pytest

from sepsi.alerts.workflow import run_timers
from sepsi.site import Site
from tests.support.deployment import HOUR, START
from tests.support.outdated import go_into_shock, with_high_alert


@pytest.fixture
def ward(deploy):
    sepsi = with_high_alert(deploy)
    sepsi.nurse, sepsi.doctor = (sepsi.client("clinician", name) for name in ("nurse", "doctor"))
    return sepsi


def send(sepsi, client, action, **body):
    return client.post(f"/v1/alerts/{sepsi.alert}/{action}", json=body)


def now(sepsi):
    return sepsi.get(f"/v1/alerts/{sepsi.alert}")


def story(sepsi):
    own = [each for each in sepsi.events() if each["alert"]["id"] == sepsi.alert]
    assert [each["alert"]["version"] for each in own] == [each["cursor"] for each in own]
    return [(e["change"], e["detail"].get("by"), e["detail"].get("reason")) for e in own[1:]]


def test_an_answer_overrides_nothing_that_its_sender_has_not_seen(ward):
    seen = now(ward)["version"]
    send(ward, ward.doctor, "confirm", version=seen).raise_for_status()

    refused = send(ward, ward.nurse, "dismiss", reason="Bleeding", version=seen)

    assert refused.status_code == 409
    (change,), alert = refused.json()["changes"], refused.json()["alert"]
    assert (change["change"], change["at"]) == ("confirmed", "2027-01-01T01:00:00Z")
    assert change["detail"] == {"by": "key:doctor"}
    assert alert == now(ward)
    assert send(ward, ward.nurse, "dismiss", reason="Bleeding", version="1").status_code == 409
    assert now(ward)["state"] == "confirmed"

    again = send(ward, ward.nurse, "dismiss", reason="Bleeding", version=alert["version"])
    assert again.json()["state"] == "dismissed"
    assert send(ward, ward.doctor, "confirm").json()["state"] == "confirmed"  # with no version


def test_a_worsening_outdates_an_answer_and_an_escalation_does_not(ward):
    seen = now(ward)["version"]
    go_into_shock(ward)
    for action, body in {"acknowledge": {}, "confirm": {}, "snooze": {"minutes": 60}}.items():
        refused = send(ward, ward.nurse, action, version=seen, **body).json()
        assert [each["change"] for each in refused["changes"]] == ["worsened"]
        assert (refused["alert"]["state"], refused["alert"]["severity"]) == ("open", "shock")

    run_timers(ward.db, Site(), START + 9 * HOUR)
    assert now(ward)["escalated"]
    answered = send(ward, ward.nurse, "acknowledge", version=refused["alert"]["version"])
    assert answered.json()["state"] == "acknowledged"


def test_a_second_reason_is_kept_and_a_repeat_changes_nothing(ward):
    answers = [("snooze", {"minutes": 60}), ("confirm", {}), ("dismiss", {"reason": "Bleeding"})]
    first = now(ward)["version"]
    for action, body in answers:
        for version in [now(ward)["version"]] * 2 + [None]:
            send(ward, ward.nurse, action, version=version, **body).raise_for_status()
    for version in (now(ward)["version"], None):
        send(ward, ward.doctor, "dismiss", reason="Trauma", version=version).raise_for_status()
    # A retry that arrives after other answers.
    assert send(ward, ward.nurse, "confirm", version=first).json()["state"] == "dismissed"

    assert story(ward) == [
        ("snoozed", "key:nurse", None),
        ("confirmed", "key:nurse", None),
        ("dismissed", "key:nurse", "Bleeding"),
        ("dismissed", "key:doctor", "Trauma"),
    ]


def test_a_mark_overrides_no_mark_that_its_sender_has_not_seen(ward):
    def antibiotics(bundle):
        return next(each for each in bundle["items"] if each["name"] == "antibiotics")

    send(ward, ward.doctor, "confirm")
    path = f"/v1/alerts/{ward.alert}/care-bundle"
    seen, item = antibiotics(ward.get(path))["version"], f"{path}/antibiotics/not-indicated"
    for _ in range(2):
        ward.doctor.put(item, json={"reason": "Viral", "version": seen}).raise_for_status()

    refused = ward.nurse.put(item, json={"reason": "Given", "version": seen})
    assert ward.nurse.delete(item, params={"version": seen}).status_code == 409

    standing = antibiotics(refused.json()["care_bundle"])
    assert (refused.status_code, standing["not_indicated"]["by"]) == (409, "key:doctor")
    again = ward.nurse.put(item, json={"reason": "Given", "version": standing["version"]})
    assert antibiotics(again.json())["not_indicated"]["reason"] == "Given"
