"""A database that takes no writes is unhealthy, also to a replica that only answers."""

import pytest

from sepsi.store.postgres import write_probe
from tests.support.checks import metric
from tests.support.processes import wait_until

READ_ONLY = (
    "ALTER DATABASE {name} SET default_transaction_read_only = on",
    "ALTER DATABASE {name} RESET default_transaction_read_only",
)
# Rows still fit in their pages, but no file can be made.
FULL = (
    """CREATE FUNCTION fail() RETURNS event_trigger LANGUAGE plpgsql
           AS 'BEGIN RAISE disk_full; END';
       CREATE EVENT TRIGGER no_room ON ddl_command_start EXECUTE FUNCTION fail()""",
    "DROP EVENT TRIGGER no_room",
)


@pytest.mark.parametrize(("fault", "words"), [(READ_ONLY, "is read-only"), (FULL, "disk is full")])
def test_it_shows_everywhere_until_it_is_mended(sepsi, monkeypatch, fault, words):
    monkeypatch.setattr(write_probe, "_EVERY", 0.05)
    sepsi.admit("a")
    sepsi.chart("a", 0.5)
    sepsi.cycle(1)
    begin, end = (each.format(name=sepsi.db.info.dbname) for each in fault)
    api, gauges = sepsi.api, ("sepsi_database_up", "sepsi_database_writable", "sepsi_feed_ok")
    assert [metric(api, name) for name in gauges] == [1, 1, 1]

    sepsi.db.execute(begin)
    wait_until(lambda: api.get("/readyz").status_code == 503, 30)

    ready = api.get("/readyz").json()
    assert words in ready["detail"]
    assert (
        ready["feed"]["state"] == sepsi.get("/v1/alerts", cursor="now")["feed"]["state"] == "down"
    )
    assert [metric(api, name) for name in gauges] == [1, 0, 0]
    sepsi.db.execute(end)
    wait_until(lambda: api.get("/readyz").is_success, 30)
    assert sepsi.get("/v1/scores")["feed"]["state"] == "ok"


def test_a_replica_that_starts_on_a_read_only_database_says_so_and_recovers(sepsi):
    sepsi.admit("a")
    sepsi.chart("a", 0.5)
    sepsi.cycle(1)
    begin, end = (each.format(name=sepsi.db.info.dbname) for each in READ_ONLY)
    sepsi.db.execute(begin)

    assert sepsi.api.get("/readyz").status_code == 503
    scores = sepsi.api.get("/v1/scores")
    assert (scores.status_code, "read-only" in scores.json()["detail"]) == (503, True)
    sepsi.db.execute(end)
    wait_until(lambda: sepsi.api.get("/v1/scores").is_success, 5)
