"""Stored scores and the alert feed, over HTTP. qSOFA is 0 for WELL and 2 for SEPTIC."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from sepsi.simulator import resources
from sepsi.store.alerting import alerts
from sepsi.store.database import connect, one
from tests.support.deployment import HOUR, SEPTIC, START, Deployment, all_pages
from tests.support.processes import wait_until


@pytest.fixture(scope="module")
def ward(new_database):
    with closing(Deployment(new_database())) as sepsi:
        sepsi.store.put(resources.location("w1", "North"), resources.location("w2", "Süd & Ost"))
        for name, place in [("well", "w1"), ("ill", "w1"), ("few", "w2"), ("bare", "w2")]:
            sepsi.admit(name, locations=[(place, START, None)])
        sepsi.admit("left", patient="p-well", hour=-9)
        sepsi.chart("left", -8.5)
        sepsi.chart("well", 0.5)
        sepsi.chart("ill", 0.5)
        sepsi.chart("ill", 2.5, SEPTIC)
        sepsi.observe("few", 0.5, "8867-4", 70, "/min")
        sepsi.cycle(3)
        sepsi.discharge("left", -7)
        sepsi.cycle(3)
        yield sepsi


def listed(sepsi, **filters):
    return {stay["encounter"] for stay in sepsi.get("/v1/scores", **filters)["items"]}


def feed_becomes(sepsi, state):
    def feed():
        return sepsi.get("/v1/scores")["feed"]

    wait_until(lambda: feed()["state"] == state, 5, feed)
    assert sepsi.get("/v1/alerts")["feed"] == sepsi.get("/readyz")["feed"] == feed()
    return feed()["sources"][0]


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({}, {"well", "ill", "few", "bare"}),
        ({"state": "discharged"}, {"left"}),
        ({"ward": "Süd & Ost"}, {"few", "bare"}),
        ({"ward": "' OR true --"}, set()),
        ({"patient": "p-ill"}, {"ill"}),
        ({"source": "default", "ward": "North"}, {"well", "ill"}),
        ({"source": "other"}, set()),
        ({"status": "ok"}, {"well", "ill"}),
        ({"status": "limited"}, {"few"}),
        ({"status": "withheld"}, {"bare"}),
        ({"status": "stale"}, set()),
    ],
)
def test_filters(ward, filters, expected):
    assert listed(ward, **filters) == expected


def test_the_risk_filter_includes_a_risk_as_it_was_served(ward):
    stays = ward.get("/v1/scores")["items"]
    risks = {
        s["encounter"]: s["scores"][s["lead"]]["value"] for s in stays if s["status"] != "withheld"
    }
    for least in risks.values():
        assert listed(ward, min_risk=least) == {name for name in risks if risks[name] >= least}


def test_the_alerting_filter_follows_open_high_alerts(deploy, ward, tmp_path):
    lead = ward.get("/v1/scores", patient="p-ill")["items"][0]["lead"]
    (tmp_path / "site.toml").write_text(f"[thresholds]\n{lead} = 1e-9")
    sepsi = deploy(site=str(tmp_path / "site.toml"))
    sepsi.admit("scored")
    sepsi.admit("bare")
    sepsi.chart("scored", 0.5, SEPTIC)
    sepsi.cycle(1)

    assert (listed(sepsi, alerting=True), listed(sepsi, alerting=False)) == ({"scored"}, {"bare"})
    high = sepsi.get("/v1/alerts", priority="high")["items"]
    assert [event["alert"]["score"] for event in high] == [lead]


@pytest.mark.parametrize("path", ["/v1/scores", "/v1/patients/p-well/scores"])
@pytest.mark.parametrize("limit", [1, 3, 4])
def test_pages_add_up_to_the_whole(ward, path, limit):
    assert all_pages(ward.api, path, limit=limit) == ward.get(path)["items"]


def test_a_patients_history_spans_their_stays_newest_first(ward):
    hours = ward.get("/v1/patients/p-well/scores")["items"]
    assert [(hour["encounter"], hour["hour"]) for hour in hours] == [
        *(("well", hour) for hour in (3, 2, 1, 0)),
        *(("left", hour) for hour in (2, 1, 0)),
    ]


@pytest.mark.parametrize(
    ("window", "hours"),
    [
        ({"since": "2027-01-01T02:00:00Z"}, [2, 3]),
        ({"since": "2027-01-01T02:00:01+01:00", "until": "2027-01-01T02:59:00"}, [2]),
        ({"until": "0001-01-01T00:00:00+14:00"}, []),
        ({"until": "9999-12-31T23:59:59-12:00"}, [0, 1, 2, 3]),
    ],
)
def test_a_window_of_history(ward, window, hours):
    assert [hour["hour"] for hour in ward.history("ill", **window)] == hours


def test_an_offset_whose_plus_sign_was_not_escaped_is_understood(ward):
    page = ward.api.get("/v1/encounters/ill/scores?since=2027-01-01T04:00:00+01:00").json()
    assert [hour["hour"] for hour in page["items"]] == [3]


def test_inputs_are_optional(ward):
    assert "inputs" not in ward.get("/v1/scores", patient="p-ill")["items"][0]
    assert "inputs" not in ward.history("ill", inputs=False)[-1]
    stay = ward.get("/v1/scores", patient="p-ill", inputs=True)["items"][0]
    assert (stay["inputs"]["heart_rate"]["value"], stay["scores"]["qsofa"]["value"]) == (134, 2)


def test_an_explanation_is_of_the_stored_risk(ward):
    for stored in ward.history("ill")[-2:]:
        explained = ward.get("/v1/encounters/ill/explanation", time=stored["time"])
        score = explained["scores"][stored["lead"]]
        assert score["value"] == pytest.approx(stored["scores"][stored["lead"]]["value"])
    assert ward.get("/v1/encounters/ill/explanation") == explained
    assert score["contributors"]


def test_the_etag_changes_with_the_scores_and_with_the_feed(sepsi):
    sepsi.admit("a")
    sepsi.chart("a", 0.5)
    sepsi.cycle(0.6)

    def poll(tag):
        return sepsi.api.get("/v1/scores", headers={"If-None-Match": tag})

    tag = poll('"none"').headers["etag"]
    for sent in (tag, f'"other", W/{tag}', "*"):
        assert (poll(sent).status_code, poll(sent).content) == (304, b"")
    sepsi.chart("a", 0.7, SEPTIC)
    sepsi.cycle(0.8)
    assert poll(tag).status_code == 200
    tag = poll(tag).headers["etag"]
    sepsi.set_time(START + 5 * HOUR)
    assert poll(tag).json()["feed"]["state"] == "down"


def test_an_id_in_two_sources_must_be_told_apart(deploy, ward, tmp_path):
    (tmp_path / "site.toml").write_text(f'[sources.north]\nurl = "{ward.server.url}"')
    sepsi = deploy(site=str(tmp_path / "site.toml"))
    sepsi.admit("ill")
    sepsi.chart("ill", 2.5)
    sepsi.cycle(3)
    sepsi.cycle(source="north")

    for path in ("encounters/ill/scores", "patients/p-ill/scores", "encounters/ill/explanation"):
        assert sepsi.api.get(f"/v1/{path}").status_code == 409
    qsofa = [
        sepsi.history("ill", source=s)[-1]["scores"]["qsofa"]["value"] for s in ("default", "north")
    ]
    assert qsofa == [0, 2]


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/v1/encounters/absent/scores", 404),
        ("GET", "/v1/patients/ill/scores", 404),
        ("GET", "/v1/encounters/ill/explanation?time=2020-01-01T00:00:00Z", 404),
        ("GET", "/v1/alerts/999", 404),
        ("GET", "/v1/census", 404),
        ("GET", "/v2/scores", 404),
        ("DELETE", "/v1/scores", 405),
        ("GET", "/v1/alerts?cursor=999999999999999", 409),
        ("GET", "/v1/scores?status=fine", 422),
        ("GET", "/v1/scores?min_risk=nan", 422),
        ("GET", "/v1/scores?cursor=-1", 422),
        ("GET", "/v1/encounters/a%00/scores", 422),
    ],
)
def test_errors_are_problem_documents(ward, method, path, status):
    response = ward.api.request(method, path)
    assert (response.status_code, response.json()["status"]) == (status, status)
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json().keys() == {"type", "title", "status", "detail"}


def test_the_feed_tells_of_every_kind_of_silence(sepsi):
    feed_becomes(sepsi, "starting")
    sepsi.admit("a")
    sepsi.chart("a", 0.5)
    sepsi.cycle(1)
    assert feed_becomes(sepsi, "ok")["newest_data"] == "2027-01-01T00:30:00Z"

    sepsi.server.faults.add("outage", resource_type="MedicationAdministration")
    sepsi.cycle(2, expect="incomplete")
    assert "MedicationAdministration" in feed_becomes(sepsi, "degraded")["problem"]

    sepsi.server.faults.add("outage")
    sepsi.cycle(4, expect="failed")
    assert feed_becomes(sepsi, "down")["last_success"] == "2027-01-01T01:00:00Z"

    sepsi.server.faults.clear()
    sepsi.cycle(7)
    feed_becomes(sepsi, "silent")


def test_a_dead_monitor_leaves_no_stay_looking_current(sepsi):
    sepsi.admit("a")
    sepsi.chart("a", 1)
    sepsi.cycle(1)

    def at(hour):
        sepsi.set_time(START + hour * HOUR)
        (stay,) = sepsi.get("/v1/scores")["items"]
        assert listed(sepsi, status=stay["status"]) == {"a"}
        return stay["status"], stay["scores"]["qsofa"]["status"], stay["overdue"]

    assert at(2) == ("ok", "ok", False)
    assert at(12.9) == ("ok", "ok", True)
    assert at(13) == ("stale", "stale", True)
    assert feed_becomes(sepsi, "down")["problem"] == "Cycles have stopped running."


def test_the_database_goes_away_and_comes_back(sepsi):
    api, name = sepsi.api, conninfo_to_dict(sepsi.address)["dbname"]
    assert api.get("/v1/scores").status_code == 200
    with connect(make_conninfo(sepsi.address, dbname="postgres")) as admin:
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        admin.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s",
            [name],
        )
        with ThreadPoolExecutor() as pool:
            scores, ready, alive, metrics = pool.map(
                api.get, ["/v1/scores", "/readyz", "/healthz", "/metrics"]
            )
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")

    assert [each.status_code for each in (scores, ready, alive)] == [503, 503, 200]
    assert scores.headers["retry-after"]
    assert "sepsi_database_up 0.0" in metrics.text
    wait_until(lambda: api.get("/v1/scores").status_code == 200, 15)


def test_the_feed_misses_nothing_when_a_later_writer_tries_to_commit_first(sepsi):
    sepsi.admit("a")
    sepsi.chart("a", 0.5, SEPTIC)
    sepsi.cycle(1)
    alert = sepsi.events()[0]["alert"]["id"]
    seen, cursor = [], sepsi.get("/v1/alerts", cursor="now")["cursor"]

    def poll():
        nonlocal cursor
        page = sepsi.get("/v1/alerts", cursor=cursor, limit=1)
        seen.extend(event["detail"]["reason"] for event in page["items"])
        cursor = page["cursor"]
        return page["more"]

    def write(db, reason):
        with db.transaction():
            alerts.announce(db, [alerts.Event(alert, "worsened", None, {"reason": reason})], START)

    with (
        connect(sepsi.address) as slow,
        connect(sepsi.address) as fast,
        ThreadPoolExecutor() as pool,
    ):
        with slow.transaction(force_rollback=True):
            write(slow, "undone")
        with slow.transaction():
            write(slow, "slow")
            overtaking = pool.submit(write, fast, "fast")
            waiting = "SELECT cardinality(pg_blocking_pids(%s))"
            wait_until(lambda: overtaking.done() or one(sepsi.db, waiting, [fast.info.backend_pid]))
            poll()
        overtaking.result()
    while poll():
        pass

    assert seen == ["slow", "fast"]


def test_a_pushed_census(deploy):
    sepsi = deploy(fhir={"census": "pushed"})
    for name in "abc":
        sepsi.admit(name)

    sepsi.api.put("/v1/census", json={"members": ["Patient/p-a", "Patient/p-b"]}).raise_for_status()
    sepsi.api.patch("/v1/census", json={"add": ["Encounter/c"], "remove": ["Patient/p-b"]})
    refused = sepsi.api.put("/v1/census", json={"members": ["p-a"]})
    sepsi.cycle(1)

    assert refused.json()["detail"].startswith("body.members.0")
    assert sorted(sepsi.get("/v1/census")["members"]) == ["Encounter/c", "Patient/p-a"]
    assert listed(sepsi) == {"a", "c"}
