"""What is past its retention leaves no trace, and nothing else goes with it."""

import re

import pytest

from sepsi.settings import load_settings
from sepsi.simulator import resources
from sepsi.store.tables import metadata
from tests.support.checks import active, assert_equals_file
from tests.support.deployment import HOUR, SEPTIC, START

DAY = 24
NOT_ABOUT_PATIENTS = {"alembic_version", "api_keys", "layouts", "metrics", "sources", "servers"}
NOT_ABOUT_PATIENTS |= {"summary_legends"}  # the names of triggers, models and what-ifs
NOT_ABOUT_PATIENTS |= {"audit"}  # which has a retention of its own


def rows_kept(sepsi):
    """In every table, so that one added later is not overlooked."""
    tables = sepsi.db.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    counts = {
        table: sepsi.db.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
        for (table,) in tables.fetchall()
        if table not in NOT_ABOUT_PATIENTS
    }
    return {table: count for table, count in counts.items() if count}


def admit_sick(sepsi, name, hour=0, **details):
    sepsi.admit(name, hour, **details)
    sepsi.chart(name, hour + 0.5, SEPTIC)
    patient = details.get("patient", f"p-{name}")
    start = START + hour * HOUR
    sepsi.store.put(
        resources.condition("E11.9", START - 999 * HOUR, patient=patient),
        resources.infusion(0.3, "ug/kg/min", start, patient=patient, encounter=name),
    )


@pytest.mark.parametrize("fate", ["discharged", "cancelled", "moved", "ended in 9999"])
def test_nothing_is_left_of_a_forgotten_patient(deploy, fate):
    sepsi = deploy(retention_days=2, fhir={"census": "pushed"})
    admit_sick(sepsi, "a")
    sepsi.api.put("/v1/census", json={"members": ["Encounter/a"]}).raise_for_status()
    sepsi.cycle(5 * DAY)
    assert rows_kept(sepsi).keys() >= {"alerts", "measurements", "windows", "records", "census"}

    if fate == "moved":
        sepsi.admit("a", patient="someone-else")
    if fate == "cancelled":
        sepsi.admit("a", status="cancelled")
        sepsi.api.put("/v1/census", json={"members": []}).raise_for_status()
    else:
        sepsi.discharge("a", 69_000_000 if fate == "ended in 9999" else 5 * DAY)
    sepsi.cycle(5 * DAY + 1)
    sepsi.cycle(7 * DAY)
    assert "stays" in rows_kept(sepsi)

    for hour in (2, 3):
        sepsi.cycle(7 * DAY + hour)
        assert rows_kept(sepsi) == {}


def test_an_encounter_that_nobody_closes_is_forgotten_until_it_is_used_again(deploy):
    sepsi = deploy(retention_days=2)
    admit_sick(sepsi, "a")
    sepsi.cycle(1)
    sepsi.cycle(8 * DAY)
    assert "stays" in rows_kept(sepsi)

    sepsi.cycle(10 * DAY)
    assert rows_kept(sepsi) == {}
    assert sepsi.cycle(11 * DAY).hours_scored == 0

    sepsi.chart("a", 12 * DAY, SEPTIC)
    sepsi.cycle(12 * DAY)
    assert (active(sepsi), sepsi.changes("qsofa")) == (["a"], [("a", "raised")])


def test_a_source_that_was_removed_is_forgotten(deploy, tmp_path):
    north = deploy()
    (site := tmp_path / "site.toml").write_text(f'[sources.north]\nurl = "{north.server.url}"')
    before = deploy(site=str(site), retention_days=2)
    admit_sick(north, "a")
    before.cycle(1, source="north")
    before.cycle(10 * DAY)  # still configured, though never pulled since
    assert "stays" in rows_kept(before)

    after = deploy(address=before.address, retention_days=2)
    after.cycle(DAY)  # another replica might be pulling it
    assert "stays" in rows_kept(after)
    after.cycle(3 * DAY)

    assert rows_kept(after) == {}
    assert after.db.execute("SELECT name FROM sources").fetchall() == [("default",)]


def test_a_readmitted_patient_keeps_what_the_new_stay_needs(deploy, tmp_path):
    sepsi = deploy(retention_days=2)
    sepsi.admit("first", patient="p")
    sepsi.chart("first", 1)
    sepsi.store.put(resources.condition("E11.9", None, patient="p", encounter="first"))
    sepsi.cycle(2)
    sepsi.discharge("first", 4 * DAY)
    sepsi.admit("second", 5 * DAY, patient="p")
    sepsi.observe("second", 5 * DAY - 3, "2160-0", 2.5, "mg/dL")  # drawn before admission
    sepsi.chart("second", 5 * DAY)
    sepsi.cycle(5 * DAY)
    sepsi.cycle(8 * DAY)

    sepsi.chart("second", 5 * DAY + 1, SEPTIC)  # late, so that the whole stay is scored again
    sepsi.cycle(9 * DAY)

    assert_equals_file(sepsi, tmp_path, ["second"])
    ((stay,),) = sepsi.db.execute("SELECT body::json FROM stays").fetchall()
    assert (stay["id"], len(stay["comorbidities"])) == ("second", 1)
    assert sepsi.db.execute("SELECT min(day) FROM measurements").fetchone()[0] > START / 86400


def test_the_database_levels_off(deploy):
    sepsi = deploy(retention_days=2)
    sizes = []
    for day in range(0, 26, 2):
        sepsi.set_time(START + (day * DAY + 1) * HOUR)
        for name in ("left", "abandoned"):
            admit_sick(sepsi, f"{name}-{day}", day * DAY)
        if day:
            sepsi.discharge(f"left-{day - 2}", day * DAY)
        sepsi.cycle()
        sizes.append(rows_kept(sepsi))

    assert sizes[-1] == sizes[8]
    assert sizes[8]["scores"] > sizes[1]["scores"]


@pytest.mark.parametrize(
    ("environment", "days"),
    [
        ({}, 730),
        ({"RETENTION": "30"}, 30),
        ({"RETENTION": ""}, 730),
        ({"RETENTION": "1000"}, 1000),
        ({"RETENTION": "7", "HISTORY_RETENTION": "730"}, 730),
        ({"HISTORY_RETENTION": "90"}, 90),
        ({"HISTORY_RETENTION": "5"}, 30),
    ],
)
def test_a_site_that_set_only_the_one_limit_keeps_it_for_everything(monkeypatch, environment, days):
    for name, value in environment.items():
        monkeypatch.setenv(f"SEPSI_{name}_DAYS", value)

    assert load_settings().history_days == days


def column(sepsi, query):
    return [value for (value,) in sepsi.db.execute(query)]


def test_history_is_all_that_is_left_of_a_purged_stay_until_it_expires_too(deploy):
    sepsi = deploy(retention_days=2, history_retention_days=10)
    sepsi.store.put(resources.location("w", "North"))
    admit_sick(sepsi, "a", locations=[("w", START, None)])
    sepsi.cycle(1)
    sepsi.discharge("a", 5)
    sepsi.cycle(6)
    alert = sepsi.events()[0]["alert"]["id"]
    hours = sepsi.db.execute("SELECT hour, data FROM scores ORDER BY hour").fetchall()

    sepsi.cycle(3 * DAY)

    kept = rows_kept(sepsi).keys() - {"records"}  # the ward's
    assert kept == {name for name in metadata.tables if "archived" in name} | {
        "summaries",
        "bundles",
        "bundle_items",
        "moves",
        "events",
        "sepsis_labels",
    }
    assert (
        sepsi.db.execute("SELECT unnest(hour), unnest(data) FROM archived_scores").fetchall()
        == hours
    )
    for table in rows_kept(sepsi):
        assert not re.search("MRN-|Demo", str(column(sepsi, f"SELECT t::text FROM {table} AS t")))
    for path in ("/v1/encounters/a/scores", "/v1/patients/p-a/scores", f"/v1/alerts/{alert}"):
        assert sepsi.api.get(path).status_code == 404
    assert sepsi.events() == []
    sepsi.api.post("/v1/reviews", json={"with_alerts": 9, "without_alerts": 9}).raise_for_status()
    assert sepsi.get("/v1/reviews")["items"] == []

    assert sepsi.cycle(10 * DAY + 5).hours_scored == 0
    assert rows_kept(sepsi).keys() >= kept
    sepsi.cycle(10 * DAY + 7)
    assert rows_kept(sepsi).keys() <= {"records"}


def test_a_readmission_is_a_new_stay_and_the_old_ones_events_expire_with_it(deploy):
    sepsi = deploy(retention_days=2, history_retention_days=10)
    admit_sick(sepsi, "first", patient="p")
    sepsi.cycle(1)
    sepsi.discharge("first", 2)
    sepsi.cycle(3)
    sepsi.cycle(3 * DAY)
    admit_sick(sepsi, "second", 8 * DAY, patient="p")
    sepsi.cycle(8 * DAY + 1)

    assert sepsi.changes("qsofa") == [("second", "raised")]
    events = "SELECT encounter FROM analytics_events ORDER BY time"
    assert column(sepsi, events) == ["first", "second"]
    sepsi.cycle(11 * DAY)
    assert column(sepsi, events) == column(sepsi, "SELECT encounter FROM analytics_stays")
    assert column(sepsi, events) == ["second"]


def test_a_revived_encounter_alerts_again_and_has_one_history(deploy):
    sepsi = deploy(retention_days=2, history_retention_days=30)
    admit_sick(sepsi, "a")
    for hour in (1, 8 * DAY, 10 * DAY):
        sepsi.cycle(hour)
    assert "stays" not in rows_kept(sepsi)

    sepsi.chart("a", 12 * DAY, SEPTIC)
    sepsi.cycle(12 * DAY)
    assert (active(sepsi), sepsi.changes("qsofa")) == (["a"], [("a", "raised")])

    sepsi.discharge("a", 12 * DAY + 1)
    for hour in (12 * DAY + 1, 15 * DAY):  # live, and then archived a second time
        sepsi.cycle(hour)
        [stay] = column(sepsi, "SELECT stay FROM analytics_stays")
        assert (
            column(sepsi, "SELECT stay FROM analytics_alerts WHERE score = 'qsofa'") == [stay] * 2
        )
        hours = column(sepsi, "SELECT hour FROM analytics_hourly_risks ORDER BY hour")
        assert hours == list(range(12 * DAY + 2))
    sepsi.cycle(43 * DAY)
    assert rows_kept(sepsi) == {}


def test_a_removed_sources_history_lasts_its_time(deploy, tmp_path):
    north, limits = deploy(), {"retention_days": 2, "history_retention_days": 10}
    (site := tmp_path / "site.toml").write_text(f'[sources.north]\nurl = "{north.server.url}"')
    before = deploy(site=str(site), **limits)
    admit_sick(north, "a")
    before.cycle(1, source="north")
    after = deploy(address=before.address, **limits)

    after.cycle(3 * DAY)
    assert column(after, "SELECT name FROM sources") == ["default"]
    assert column(after, "SELECT source FROM analytics_stays") == ["north"]
    after.cycle(11 * DAY)
    assert rows_kept(after) == {}
