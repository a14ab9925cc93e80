"""After a restart with another site file, current stays are as if it had always been so."""

import pytest

from sepsi.alerts.policy import Policy
from sepsi.simulator import resources
from sepsi.site import Site
from tests.support.deployment import HOUR, SEPTIC, START
from tests.support.parity import assert_same_hours, server_file_scores

CODES = '[codes."urn:lab"]\nLAC = "lactate"'
UNITS = '[units.lactate]\n"local-unit" = 0.5'
IGNORED = '[codes."http://loinc.org"]\n"8867-4" = "ignore"'
CLASSES = "[encounters]\nignored_classes = ['EMER']"


@pytest.fixture
def restart(deploy, tmp_path):
    def start(text, before=None):
        path = tmp_path / f"{len(list(tmp_path.glob('*.toml')))}.toml"
        path.write_text(text if "timezone" in text else f'timezone = "UTC"\n{text}')
        same = {"address": before.address, "store": before.store} if before else {}
        fhir = before.settings.source_groups["fhir"] if before else None
        return deploy(site=str(path), fhir=fhir, **same)

    return start


def fill(sepsi):
    sepsi.admit("a")
    for hour in (0.5, 50.5, 99.5):
        sepsi.chart("a", hour)
    local = resources.observation("LAC", 3.1, "mmol/L", START + HOUR, patient="p-a", encounter="a")
    sepsi.store.put(local | {"code": {"coding": [{"system": "urn:lab", "code": "LAC"}]}})
    sepsi.observe("a", 3, "2524-7", 5, "local-unit")
    without_offset = sepsi.observe("a", 20, "8310-5", 39.5, "Cel")
    sepsi.store.put(without_offset | {"effectiveDateTime": "2027-01-01T20:00:00"})


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", f"{CODES}\n{UNITS}\n{IGNORED}"),
        (f"{CODES}\n{UNITS}\n{IGNORED}", ""),
        ('timezone = "Asia/Tokyo"', 'timezone = "America/Chicago"'),
    ],
)
def test_the_whole_stay_is_read_again_and_only_once(restart, tmp_path, before, after):
    old = restart(before)
    fill(old)
    old.cycle(100)
    earlier = old.history("a")
    new = restart(after, old)
    new.api = new.client("admin", "second")

    new.cycle(100)

    assert new.history("a") != earlier
    (folder := tmp_path / "export").mkdir()
    expected = server_file_scores(new.store, folder, "--site", new.settings.site)["a"]
    assert_same_hours(new.history("a"), expected)
    again = restart(f"{after}\n[alerts]\nsilent = true", new)
    assert again.cycle(100.1).requests == new.cycle(100.2).requests


def test_it_alerts_on_the_present_and_not_on_the_past(restart):
    old = restart("\n".join(['[codes."http://loinc.org"]', '"9279-1" = "ignore"']))
    old.admit("past")
    old.admit("present")
    old.cycle(0.1)
    for hour in range(30):
        old.chart("past", hour + 0.5, **({"breathing": 30, "systolic": 95} if hour == 2 else {}))
        old.chart("present", hour + 0.5, **({"breathing": 30, "systolic": 95} if hour > 28 else {}))
    old.cycle(30)
    assert old.changes("qsofa") == []

    restart("", old).cycle(30.1)

    assert old.changes("qsofa") == [("present", "raised")]
    assert 2 in old.values("past", "qsofa")


def test_classes_wards_and_thresholds(restart):
    old = restart(CLASSES)
    old.store.put(resources.location("n", "North"))
    old.admit("emergency", class_code="EMER")
    old.admit("ward", locations=[("n", START, None)])
    for name in ("emergency", "ward"):
        old.chart(name, 0.5)
    old.cycle(1)

    def watched():
        return sorted(each["encounter"] for each in old.get("/v1/scores")["items"])

    assert watched() == ["ward"]
    lead = old.get("/v1/scores")["items"][0]["lead"]
    restart(f'[wards]\nNorth = "intensive_care"\n[thresholds]\n{lead} = 1e-6', old).cycle(1.1)
    assert watched() == ["emergency", "ward"]
    assert old.db.execute("SELECT setting FROM moves WHERE ward = 'North'").fetchall() == [
        ("intensive_care",)
    ]
    assert ("ward", "raised") in old.changes(lead)
    restart(CLASSES, old).cycle(1.2)
    assert watched() == ["ward"]


def test_a_changed_trigger_applies_without_waiting_for_new_data(restart):
    names = Policy(Site()).labels
    old = restart("\n".join(f'[policy.triggers.{name}]\npriority = "off"' for name in names))
    old.admit("a")
    old.chart("a", 0.5, SEPTIC)
    old.cycle(0.6)
    assert old.get("/v1/alerts", priority="high")["items"] == []

    restart("", old).cycle(0.7)

    assert [e["change"] for e in old.get("/v1/alerts", priority="high")["items"]] == ["raised"]
