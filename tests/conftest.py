import os
import tempfile
import uuid
from pathlib import Path

import pytest
from hypothesis import settings
from psycopg.conninfo import make_conninfo

from sepsi.runtime.logs import configure_logs
from sepsi.store.database import connect, migrate
from sepsi.store.postgres.embedded import embedded_database

pytest_plugins = ["tests.support.browser", "tests.support.fixtures"]

configure_logs("warning")
settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_outside_settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith("SEPSI_") and not name.startswith("SEPSI_TEST_"):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def test_data():
    if not os.environ.get("SEPSI_TEST_DATA"):
        pytest.skip("SEPSI_TEST_DATA does not name the folder of open patient data")
    return Path(os.environ["SEPSI_TEST_DATA"])


@pytest.fixture(scope="session")
def new_database():
    """Makes an empty, migrated database on a real PostgreSQL, and returns its address."""
    with (
        tempfile.TemporaryDirectory(prefix="sepsi-test-") as folder,
        embedded_database(Path(folder)) as server,
        connect(server) as admin,
    ):
        admin.execute("ALTER SYSTEM SET fsync = off")
        admin.execute("SELECT pg_reload_conf()")
        admin.execute("CREATE DATABASE migrated")
        migrate(make_conninfo(server, dbname="migrated"))

        def create(template="migrated"):
            name = f"test_{uuid.uuid4().hex}"
            admin.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
            return make_conninfo(server, dbname=name)

        yield create


@pytest.fixture
def deploy(new_database):
    """`deploy(**options)` gives a `Deployment` that is shut down after the test."""
    from tests.support.deployment import Deployment

    running = []

    def start(**options):
        running.append(Deployment(options.pop("address", None) or new_database(), **options))
        return running[-1]

    yield start
    for deployment in reversed(running):
        deployment.close()


@pytest.fixture
def sepsi(deploy):
    """A deployment with the default settings."""
    return deploy()
