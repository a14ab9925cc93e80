"""Runs SQLAlchemy Core statements on a psycopg connection.

A statement is compiled once, on first use, so a request or a cycle pays only for the round trip.
Values pass to and from psycopg as they are, without SQLAlchemy's conversions.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import psycopg
from sqlalchemy import BindParameter, ClauseElement, Column, Table, bindparam, func, select
from sqlalchemy.dialects.postgresql import ARRAY, Insert, insert
from sqlalchemy.dialects.postgresql.psycopg import PGCompiler_psycopg, PGDialect_psycopg
from sqlalchemy.sql.selectable import TableValuedAlias

from sepsi.clinical.arrays import Ints, integers
from sepsi.store.database import Connection


class _Compiler(PGCompiler_psycopg):
    def visit_bindparam(self, bindparam: BindParameter[Any], **options: Any) -> str:  # type: ignore[override]
        # Constants are written out, so that a prepared plan can use partial indexes.
        sql: str = super().visit_bindparam(  # type: ignore[no-untyped-call]
            bindparam, **options | {"literal_binds": not bindparam.required}
        )
        is_array = bindparam.required and isinstance(bindparam.type, ARRAY)
        return sql.replace(")s", ")b", 1) if is_array else sql  # binary is the faster to write


class _Dialect(PGDialect_psycopg):
    statement_compiler = _Compiler


_DIALECT = _Dialect(paramstyle="pyformat")  # type: ignore[no-untyped-call]


class Query:
    """Holds only constants: whatever varies, or comes from outside, is a `bindparam("name")`."""

    def __init__(self, statement: ClauseElement) -> None:
        self.statement = statement

    @cached_property
    def sql(self) -> str:
        return str(self.statement.compile(dialect=_DIALECT))

    def run(self, connection: Connection, /, **parameters: Any) -> psycopg.Cursor[tuple[Any, ...]]:
        return connection.execute(self.sql, parameters, binary=True)

    def rows(self, connection: Connection, /, **parameters: Any) -> list[tuple[Any, ...]]:
        return self.run(connection, **parameters).fetchall()

    def row(self, connection: Connection, /, **parameters: Any) -> tuple[Any, ...] | None:
        return self.run(connection, **parameters).fetchone()

    def column(self, connection: Connection, /, **parameters: Any) -> list[Any]:
        return [row[0] for row in self.rows(connection, **parameters)]

    def value(self, connection: Connection, /, **parameters: Any) -> Any:
        """The first column of the first row, or None."""
        row = self.row(connection, **parameters)
        return row[0] if row else None

    def each(self, connection: Connection, parameters: Iterable[dict[str, Any]]) -> list[Any]:
        """The `value` for each set of parameters, in one round trip."""
        with connection.cursor(binary=True) as cursor:
            cursor.executemany(self.sql, parameters, returning=True)
            return [result.fetchall()[0][0] for result in cursor.results()]


class Upsert:
    """Inserts many rows in one statement, replacing those whose primary key is taken."""

    def __init__(self, table: Table, *names: str) -> None:
        """Rows hold the named columns or, if none is named, all in the table's order."""
        self.names = names or tuple(table.c.keys())
        new = unnest("new", ordinality=None, **{name: table.c[name].type for name in self.names})
        values = [name for name in self.names if not table.c[name].primary_key]
        statement = insert(table).from_select(self.names, select(new))
        self.query = Query(replacing(statement, table.primary_key, values))

    def run(self, connection: Connection, rows: Iterable[Sequence[Any]]) -> None:
        if rows := list(rows):
            self.query.run(connection, **by_column(self.names, rows))


def replacing(statement: Insert, key: Iterable[Column[Any]], names: Iterable[str]) -> Insert:
    """Where the key is taken, the insert updates the named columns."""
    updates = {name: statement.excluded[name] for name in names}
    return statement.on_conflict_do_update(index_elements=list(key), set_=updates)


def array(name: str, kind: Any) -> BindParameter[Any]:
    """A parameter that takes a list, as in `stays.c.pk == any_(array("stays", BigInteger))`."""
    return bindparam(name, type_=ARRAY(kind))


def unnest(alias: str, /, *, ordinality: str | None = None, **kinds: Any) -> TableValuedAlias:
    """Rows passed as one list for each column, in a parameter of the column's name."""
    rows = func.unnest(*(array(name, kind) for name, kind in kinds.items()))
    columns = (Column(name, kind) for name, kind in kinds.items())
    return rows.table_valued(*columns, with_ordinality=ordinality).render_derived(alias)


def by_column(names: Iterable[str], rows: Sequence[Sequence[Any]]) -> dict[str, Any]:
    """Rows as the parameters of `unnest`."""
    if not rows:
        return {name: [] for name in names}
    return dict(zip(names, map(_parameter, zip(*rows, strict=True)), strict=True))


def _parameter(column: Sequence[Any]) -> Ints | list[Any]:
    return integers(column) if set(map(type, column)) == {int} else list(column)
