"""What polls that are served together must still each get: a check of the key, and an entry."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from sepsi.store.access.keys import create_key, revoke_key
from sepsi.store.database import one
from tests.support.deployment import SEPTIC, Deployment

NAMES = "abcd"


@pytest.fixture(scope="module")
def ward(new_database):
    with closing(Deployment(new_database())) as sepsi:
        for name in NAMES:
            sepsi.admit(name)
        sepsi.cycle(0.1)
        for name in NAMES:
            sepsi.chart(name, 0.5)
            sepsi.chart(name, 119.5, SEPTIC)
        sepsi.cycle(120)
        yield sepsi


def bearer(sepsi, name, role="reader"):
    return {"Authorization": f"Bearer {create_key(sepsi.db, name, role)}"}


def together(api, requests):
    with ThreadPoolExecutor(12) as threads:
        return list(threads.map(lambda each: api.get(each[0], headers=each[1]), requests))


def test_each_of_many_polls_at_once_has_its_own_audit_entry(ward):
    keys = {name: bearer(ward, name) for name in NAMES}
    requests = [(f"/v1/patients/p-{name}/scores", keys[name]) for name in NAMES] * 25
    answers = together(ward.api, requests)
    assert [each.json()["items"][0]["encounter"] for each in answers] == list(NAMES) * 25
    entries = ward.db.execute(
        "SELECT actor, action, patients::text FROM audit WHERE actor ~ '^key:.$'"
    )
    assert Counter(entries) == {
        (f"key:{name}", "read_scores", f"{{default/p-{name}}}"): 25 for name in NAMES
    }


def test_no_poll_shows_a_patient_while_its_entry_cannot_be_written(ward):
    key = bearer(ward, "unrecorded")
    requests = [("/v1/patients/p-a/scores", key), ("/v1/alerts", key)] * 6
    ward.db.execute("ALTER TABLE audit ADD CONSTRAINT refused CHECK (false) NOT VALID")
    try:
        assert {each.status_code for each in together(ward.api, requests)} == {500}
    finally:
        ward.db.execute("ALTER TABLE audit DROP CONSTRAINT refused")
    assert {each.status_code for each in together(ward.api, requests)} == {200}
    assert one(ward.db, "SELECT count(*) FROM audit WHERE actor = 'key:unrecorded'") == 12


@pytest.mark.parametrize("path", ["/v1/alerts", "/v1/patients/p-a/scores"])
def test_a_key_in_use_stops_once_revoked_and_never_exceeds_its_role(ward, path):
    key, notifier = bearer(ward, "leaving"), bearer(ward, "server", "notifier")
    assert [ward.api.get(path, headers=key).status_code for _ in range(2)] == [200, 200]
    assert [ward.api.get(path, headers=notifier).status_code for _ in range(2)] == [403, 403]
    revoke_key(ward.db, "leaving")
    assert ward.api.get(path, headers=key).status_code == 401
    revoke_key(ward.db, "server")


def test_an_hour_reads_the_same_in_a_long_page_and_alone(ward):
    hours = ward.get("/v1/patients/p-a/scores", limit=200)["items"]
    assert len(hours) > 100
    assert [each["inputs"]["heart_rate"]["age_hours"] for each in hours[:3]] == [0.5, 118.5, 117.5]
    for hour in hours[0], hours[1], hours[-1]:
        assert ward.get("/v1/patients/p-a/scores", until=hour["time"], limit=1)["items"] == [hour]


@pytest.mark.parametrize("paths", [("/v1/scores", "/v1/alerts"), ("/v1/alerts", "/v1/scores")])
def test_after_the_database_drops_its_sessions_only_one_request_fails(ward, paths):
    together(ward.api, [(path, {}) for path in paths] * 6)
    ward.db.execute(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
        "WHERE datname = current_database() AND pid <> pg_backend_pid()"
    )
    assert [ward.api.get(path).status_code for path in paths * 2] == [503, 200, 200, 200]
