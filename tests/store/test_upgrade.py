"""What release 0.1.0 stored opens whole, and answers as that release did."""

import gzip
import json
import os
import subprocess
from pathlib import Path

import pytest

from sepsi.runtime.clock import Clock
from sepsi.simulator.store import ResourceStore
from sepsi.store.database import connect, migrate, one
from sepsi.store.history.retention import Cutoffs, purge_stays
from tests.support.deployment import HOUR, SEPTIC, START

RENAMED = {
    "heard_hour": "synced_hour",
    "heard_at": "synced_at",
    "watched_since": "monitored_since",
}
REWRITTEN = {
    "stays": {"rescore_from"},
    "records": {"kind", "body"},
    "alembic_version": {"version_num"},
}


class Release:
    """A folder that `released/make.py` or its like made. SEPSI_TEST_RELEASE names a larger one."""

    def __init__(self, folder):
        self.folder = folder
        self.answers, self.keys = self.json("answers"), self.json("keys")
        self.now = json.loads(self.json("environment")["SEPSI_CLOCK"])["origin"]

    def read(self, name):
        [path] = self.folder.glob(f"{name}*")
        return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()

    def json(self, name):
        return json.loads(self.read(f"{name}.json"))

    def ask(self, client, answer):
        key = self.keys[answer["key"]]["key"]
        found = client.get(answer["path"], headers={"Authorization": f"Bearer {key}"})
        is_json = "json" in found.headers["content-type"]
        return found.status_code, found.json() if is_json else found.text

    def answer(self, path):
        return next(each for each in self.answers if each["path"] == path)


@pytest.fixture(scope="module", params=["committed", "larger"])
def release(request):
    if request.param == "committed":
        return Release(Path(__file__).parent / "released")
    if not os.environ.get("SEPSI_TEST_RELEASE"):
        pytest.skip("SEPSI_TEST_RELEASE does not name a folder of what release 0.1.0 stored")
    return Release(Path(os.environ["SEPSI_TEST_RELEASE"]))


def restore(dump, address):
    with connect(address) as db:
        programs = one(db, "SELECT setting FROM pg_config WHERE name = 'BINDIR'")
    command = [f"{programs}/psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", address]
    subprocess.run(command, input=dump, check=True, capture_output=True)
    return address


@pytest.fixture
def restored(release, new_database):
    return restore(release.read("database.sql"), new_database("template1"))


@pytest.fixture
def sepsi(release, restored, deploy):
    migrate(restored)
    store = ResourceStore(Clock(release.now, speed=0))
    store.put(*release.json("fhir").values())
    site = str(release.folder / "site.toml")
    sepsi = deploy(address=restored, store=store, site=site, audit_retention_days=36500)
    sepsi.api = sepsi.client()
    sepsi.api.headers["Authorization"] = f"Bearer {release.keys['admin']['key']}"
    return sepsi


def contents(address):
    with connect(address) as db:
        tables = db.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        return {
            table: [row for (row,) in db.execute(f"SELECT to_jsonb(t) FROM {table} AS t")]
            for (table,) in tables.fetchall()
        }


def shaped_like(old, new):
    """`new` without the fields that `old` does not have."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: shaped_like(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(shaped_like, old, new))
    return new


def test_every_row_is_kept(restored):
    before = contents(restored)
    migrate(restored)
    after = contents(restored)

    filled = "stays scores measurements patients alerts alert_events review_labels api_keys audit"
    assert all(before[table] for table in filled.split())
    for table, rows in before.items():
        kept = sorted(set(rows[0] if rows else ()) - REWRITTEN.get(table, set()))
        old = [[row[name] for name in kept] for row in rows]
        new = [[row[RENAMED.get(name, name)] for name in kept] for row in after[table]]
        assert sorted(new, key=repr) == sorted(old, key=repr), table
    wards = {stay["pk"]: stay["ward"] for stay in before["stays"]}
    assert all(alert["ward"] == wards[alert["stay"]] for alert in after["alerts"])


def test_each_key_gets_the_answers_that_it_got(release, sepsi):
    client = sepsi.client()
    trail = release.answer("/v1/audit?limit=2000")
    kept = release.ask(client, trail)[1]["items"][: len(trail["body"]["items"])]
    assert shaped_like(trail["body"]["items"], kept) == trail["body"]["items"]

    for answer in release.answers:
        if answer["path"] not in (trail["path"], "/v1/models"):
            status, body = release.ask(client, answer)
            found = (status, shaped_like(answer["body"], body))
            assert found == (answer["status"], answer["body"]), answer["path"]


def test_the_next_cycle_goes_on_with_the_sites_model_and_the_clients_cursor(release, sepsi):
    feed = release.answer("/v1/alerts?limit=2000")["body"]
    active = release.answer("/v1/scores")["body"]["items"]
    hour = (release.now - START) / HOUR + 1

    sepsi.admit("newcomer", hour - 0.5)
    sepsi.chart("newcomer", hour - 0.2, breathing=30, systolic=80)
    report = sepsi.cycle(hour)

    assert report.active_stays == len(active) + 1
    news = sepsi.get("/v1/alerts", cursor=feed["cursor"])["items"]
    assert {e["alert"]["encounter"] for e in news if e["change"] == "raised"} == {"newcomer"}
    assert not [event for event in news if event["change"] == "retracted"]
    for stay in active:
        old = release.answer(f"/v1/encounters/{stay['encounter']}/scores?limit=2000")["body"]
        new = sepsi.history(stay["encounter"])
        assert len(new) > len(old["items"])
        versions = [row["scores"]["sepsi_plus"].get("version") for row in (new[-1], stay)]
        assert versions[0] == versions[1]


def test_the_sites_model_gives_the_same_risks_from_the_stored_measurements(release, sepsi):
    active = release.answer("/v1/scores")["body"]["items"]
    sepsi.db.execute("UPDATE stays SET rescore_from = admission_hour WHERE state = 'active'")
    sepsi.db.execute("DELETE FROM scores")

    sepsi.cycle()

    risks = {stay["encounter"]: stay["scores"]["sepsi_plus"]["value"] for stay in active}
    assert len(set(risks.values())) > 2
    assert {name: sepsi.values(name, "sepsi_plus")[-1] for name in risks} == risks


def test_analysts_see_what_the_release_served_even_after_the_purge(release, sepsi):
    feed = release.answer("/v1/alerts?limit=2000")["body"]["items"]
    served = {
        (hour["encounter"], hour["hour"], hour["status"], hour["scores"]["sepsi_plus"]["value"])
        for answer in release.answers
        if answer["path"].startswith("/v1/encounters/")
        for hour in answer["body"]["items"]
    }

    assert purge_stays(sepsi.db, "default", Cutoffs(release.now + HOUR, 0))

    risks = sepsi.db.execute("SELECT encounter, hour, status, risk FROM analytics_hourly_risks")
    assert set(risks) == served
    changes = sepsi.db.execute(
        "SELECT alert, change FROM analytics_alert_changes ORDER BY position"
    )
    assert changes.fetchall() == [(event["alert"]["id"], event["change"]) for event in feed]


def test_open_high_alerts_carry_on_until_their_patient_worsens(release, sepsi):
    feed = release.answer("/v1/alerts?limit=2000")["body"]
    last = {event["alert"]["id"]: event["alert"] for event in feed["items"]}
    ongoing = {
        alert["id"]: alert
        for alert in last.values()
        if alert["priority"] == "high" and alert["state"] not in ("resolved", "retracted")
    }
    stays, hour = {alert["encounter"] for alert in ongoing.values()}, (release.now - START) / HOUR

    def news():
        events = sepsi.get("/v1/alerts", cursor=feed["cursor"], priority=["high", "review"])[
            "items"
        ]
        return [(e["alert"]["id"], e["change"]) for e in events if e["alert"]["encounter"] in stays]

    for later in (0.1, 1, 20):
        sepsi.cycle(hour + later)
    assert ongoing
    # Its record holds no antibiotic.
    untreated = [
        (id, "escalated") for id, alert in ongoing.items() if alert["state"] == "confirmed"
    ]
    assert news() == untreated
    assert all(sepsi.get(f"/v1/alerts/{id}")["reason"] for id in ongoing)

    for name in stays:
        sepsi.chart(name, hour + 20.5, SEPTIC, systolic=60, diastolic=30)
    before = [sepsi.get(f"/v1/alerts/{id}") for id in ongoing]
    sepsi.cycle(hour + 21)
    # In intensive care, the rules interrupt no one.
    due = [a["id"] for a in before if a["severity"] != "shock" and a["ward"] != "Intensive care"]
    assert sorted(news()) == sorted([*untreated, *((id, "worsened") for id in due)])


def test_stays_that_the_release_kept_apart_become_one_with_one_alert(new_database, deploy):
    folder = Path(__file__).parent / "released"
    dump, fhir = (
        gzip.decompress((folder / "apart" / name).read_bytes())
        for name in ("database.sql.gz", "fhir.json.gz")
    )
    migrate(address := restore(dump, new_database("template1")))
    store = ResourceStore(Clock(START + 2 * HOUR, speed=0))
    store.put(*json.loads(fhir))
    sepsi = deploy(address=address, store=store, site=str(folder / "site.toml"))
    sepsi.api = sepsi.client("admin", "upgraded")
    before = sepsi.get("/v1/alerts", priority="high")

    for hour in (2.2, 3, 4):
        sepsi.cycle(hour)

    news = sepsi.get("/v1/alerts", priority="high", cursor=before["cursor"])["items"]
    assert [(e["alert"]["encounter"], e["change"], e["detail"]) for e in news] == [
        (name, "resolved", {"reason": "merged"}) for name in ("answered", "twice")
    ]
    stays = sorted(each["encounter"] for each in sepsi.get("/v1/scores")["items"])
    assert stays == ["answered", "ended", "open", "twice"]
    alerts = [sepsi.get(f"/v1/alerts/{id}") for id in {e["alert"]["id"] for e in before["items"]}]
    assert sorted(each["encounter"] for each in alerts if each["state"] == "open") == stays
    for name in ("answered", "ended", "open"):
        assert sepsi.history(name)[-1]["inputs"]["lactate"]["value"] == 4.4
        assert sepsi.history(f"{name}-visit") == sepsi.history(name)
