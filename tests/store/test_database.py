"""Migrating at start."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg.conninfo import make_conninfo

from sepsi.errors import DatabaseError
from sepsi.store.database import connect, migrate, one


def test_replicas_that_start_together_take_turns(new_database):
    address = new_database("template1")

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(migrate, [address] * 3))

    with connect(address) as db:
        assert one(db, "SELECT count(*) FROM alembic_version") == 1
        assert one(db, "SELECT count(*) FROM stays") == 0


def test_a_user_who_cannot_create_tables_is_told_the_grant(new_database):
    address = new_database("template1")
    with connect(address) as db:
        db.execute("CREATE ROLE unprivileged LOGIN")

    with pytest.raises(DatabaseError, match="GRANT CREATE"):
        migrate(make_conninfo(address, user="unprivileged"))


def test_a_later_releases_database_is_refused(new_database):
    address = new_database()
    with connect(address) as db:
        db.execute("UPDATE alembic_version SET version_num = '9999'")

    with pytest.raises(DatabaseError, match="later release"):
        migrate(address)
