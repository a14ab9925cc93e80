"""A restore brings back the data, and no key or session that has ended since."""

import pytest

from sepsi.errors import ConflictError, DatabaseError, InputError, UnauthenticatedError
from sepsi.store.access import keys
from sepsi.store.access.sessions import Identity, find_session, open_session
from sepsi.store.database import connect, migrate
from sepsi.store.metrics import zero_counters_if_restored
from sepsi.store.postgres import backup
from sepsi.store.postgres.cluster import VERSION, Cluster, run_client
from sepsi.store.postgres.embedded import embedded_database
from tests.support.checks import metric
from tests.support.processes import run

NURSE = Identity("nurse", "clinician", "nurse")


def test_our_commands_cross_a_major_version_back_up_and_restore(tmp_path):
    folder, dump = tmp_path / "postgres", tmp_path / "sepsi.dump"
    folder.mkdir()
    old = Cluster(folder)
    old.version = 16
    address = old.start()
    migrate(address)
    with connect(address) as db:
        kept, leaked = (keys.create_key(db, name, "reader") for name in ("ehr", "leaked"))
    old.stop()

    with pytest.raises(DatabaseError, match="sepsi database upgrade"), embedded_database(tmp_path):
        pass
    assert backup.upgrade(tmp_path).suspended == []
    with embedded_database(tmp_path) as address, connect(address) as db:
        assert db.info.server_version // 10_000 == VERSION
        session = open_session(db, NURSE, 3600)
        backup.back_up(tmp_path, dump)
        assert dump.stat().st_mode & 0o777 == 0o600
        keys.revoke_key(db, "leaked")
        keys.create_key(db, "later", "reader")
        with pytest.raises(InputError, match="exists"):
            backup.back_up(tmp_path, dump)
        with pytest.raises(ConflictError, match="Stop `sepsi serve`"):
            backup.restore(tmp_path, dump)

    cut_short = tmp_path / "short.dump"
    cut_short.write_bytes(dump.read_bytes()[: dump.stat().st_size // 3])
    with pytest.raises(DatabaseError, match="Nothing was changed"):
        backup.restore(tmp_path, cut_short)
    code, output = run("database", "restore", dump, data_dir=tmp_path)

    assert (code, "may have been revoked: leaked." in output) == (0, True), output
    with embedded_database(tmp_path) as address, connect(address) as db:
        assert [key.name for key in keys.list_keys(db)] == ["ehr", "leaked"]
        assert keys.find_key(db, kept) == ("ehr", "reader")
        assert find_session(db, session) is None
        with pytest.raises(UnauthenticatedError):
            keys.find_key(db, leaked)


def test_after_pg_restore_a_key_works_only_once_it_is_reinstated(deploy, new_database, tmp_path):
    first, dump, restored = deploy(), tmp_path / "sepsi.dump", new_database("template1")
    made = {name: keys.create_key(first.db, name, "reader") for name in ("ehr", "leaked")}
    session = open_session(first.db, NURSE, 3600)
    first.cycle(1)
    for _ in range(2):
        zero_counters_if_restored(first.db)
    run_client("pg_dump", first.address, "--format=custom", f"--file={dump}")
    run_client("pg_restore", restored, "--no-owner", "--single-transaction", str(dump))
    second = deploy(address=restored)

    def ask(name):
        return second.client().get("/v1/scores", headers={"X-API-Key": made[name]})

    assert [ask(name).status_code for name in made] == [401, 401]
    assert "sepsi keys reinstate" in ask("ehr").json()["detail"]
    assert find_session(second.db, session) is None
    assert find_session(first.db, session) == NURSE
    assert run("keys", "reinstate", "ehr", database_url=restored)[0] == 0
    assert [ask(name).status_code for name in made] == [200, 401]
    zero_counters_if_restored(second.db)
    assert [metric(each.client(), "sepsi_cycles_total") for each in (first, second)] == [1, 0]
    keys.suspend_keys(second.db)
    assert keys.suspended_keys(second.db) == ["ehr", "leaked"]
