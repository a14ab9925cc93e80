"""Behind the real PgBouncer."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from sepsi.errors import DatabaseError
from sepsi.store.database import connect, migrate
from tests.support.deployment import SEPTIC
from tests.support.processes import free_port, run, wait_until

PGBOUNCER = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
pytestmark = pytest.mark.skipif(not PGBOUNCER, reason="PgBouncer is not installed")


@pytest.fixture(scope="module")
def database(new_database):
    return new_database()


@contextmanager
def pooler(address, mode, round_robin=0):
    server = conninfo_to_dict(address)
    port = free_port()
    owner = Path(server["host"]).stat()
    account = {"user": owner.st_uid, "group": owner.st_gid} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\nsepsi = host={server['host']} dbname={server['dbname']} user=postgres\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = any\npool_mode = {mode}\nserver_round_robin = {round_robin}\n"
        )
        (folder / "pgbouncer.ini").chmod(0o644)
        with subprocess.Popen([PGBOUNCER, "-q", folder / "pgbouncer.ini"], **account) as process:
            try:
                with socket.socket() as client:
                    wait_until(lambda: client.connect_ex(("127.0.0.1", port)) == 0, 30)
                yield f"postgresql://postgres@127.0.0.1:{port}/sepsi"
            finally:
                process.kill()


@pytest.mark.parametrize(
    ("mode", "round_robin", "sessions"),
    [("transaction", 0, 0), ("transaction", 0, 3), ("statement", 0, 0)]
    + [("transaction", 1, count) for count in (2, 3, 4)],
)
def test_a_pooler_that_shares_sessions_is_refused(database, mode, round_robin, sessions):
    with pooler(database, mode, round_robin) as address:
        busy = [psycopg.connect(address) for _ in range(sessions)]
        for each in busy:
            each.execute("SELECT 1")
        for each in busy:
            each.commit()
            each.close()
        with pytest.raises(DatabaseError, match="pool_mode=session"):
            connect(address)


def test_the_service_does_not_start_in_transaction_mode(database):
    with pooler(database, "transaction") as address:
        code, output = run("serve", "--no-pull", "--port=0", database_url=address)
    assert (code, "pool_mode=session" in output) == (1, True), output


def test_session_mode_works(new_database, deploy):
    with pooler(new_database("template1"), "session") as address:
        migrate(address)
        sepsi = deploy(address=address)
        sepsi.admit("a")
        sepsi.chart("a", 0.5, SEPTIC)
        sepsi.cycle(1)
        assert sepsi.changes("qsofa") == [("a", "raised")]
        sepsi.close()
