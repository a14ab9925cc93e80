import pytest
from sqlalchemy import BigInteger, Text, any_, bindparam, insert, literal, select, update

from sepsi.store.database import connect
from sepsi.store.query import Query, Upsert, array, by_column, unnest
from sepsi.store.tables import census, windows


@pytest.fixture
def connection(new_database):
    with connect(new_database()) as connection:
        yield connection


def test_an_upsert_adds_and_replaces(connection):
    save = Upsert(windows, "stay", "day", "carried")
    save.run(connection, [(1, 10, b"a"), (2, 20, b"b")])
    save.run(connection, [])
    save.run(connection, iter([(2, 21, b"c"), (2**40, 30, b"")]))
    found = Query(select(windows).order_by(windows.c.stay)).rows(connection)
    assert found == [(1, 10, b"a", 1), (2, 21, b"c", 1), (2**40, 30, b"", 1)]


@pytest.mark.parametrize("text", ["100%", "%(name)s", "it's", "a\\b", "'; DROP TABLE census --"])
def test_text_stays_text_as_a_constant_and_as_a_parameter(connection, text):
    Query(insert(census).values(source=text, reference=bindparam("name"))).run(
        connection, name=text
    )
    assert Query(select(census, literal(text))).row(connection) == (text, text, text)


def test_lists_are_parameters_whatever_their_length(connection):
    Upsert(windows, "stay", "day", "carried").run(connection, [(1, 10, b""), (2, 20, b"")])
    days = Query(
        select(windows.c.day).where(
            windows.c.stay == any_(array("stays", BigInteger)), windows.c.day.in_([10, 20])
        )
    )
    assert days.column(connection, stays=[2, 3]) == [20]
    assert days.value(connection, stays=[]) is None


def test_rows_are_passed_by_column(connection):
    new = unnest("new", ordinality="position", name=Text, number=BigInteger)
    query, names = Query(select(new)), ("name", "number")
    rows = query.rows(connection, **by_column(names, [("a", None), ("b", 5)]))
    assert rows == [("a", None, 1), ("b", 5, 2)]
    assert query.rows(connection, **by_column(names, [])) == []


def test_an_update_takes_rows_named_as_its_columns(connection):
    Upsert(windows, "stay", "day", "carried").run(connection, [(1, 10, b""), (2, 20, b"")])
    new = unnest("new", stay=BigInteger, day=BigInteger)
    change = update(windows).where(windows.c.stay == new.c.stay).values(day=new.c.day)
    assert Query(change.returning(windows.c.day)).column(connection, stay=[2], day=[7]) == [7]
