"""Fills the tables of facts from files, and divides the patients into parts that fit memory."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from importlib.resources import files
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
from numpy.typing import NDArray

from sepsi.errors import InputError
from sepsi.sources.batch import listed
from sepsi.sources.file_format import Progress
from sepsi.sources.files import files_in
from sepsi.sources.tables.database import Database, in_words, literal
from sepsi.sources.tables.delimited import BLANK
from sepsi.sources.tables.files import PLAIN_COLUMNS
from sepsi.sources.tables.layout import OWN_LAYOUT, layout_of, tables_in
from sepsi.sources.tables.views import View

PART_ROWS = 1_500_000
# What a row costs in memory, counted in results.
_WEIGHTS = {"results": 1, "people": 0, "contacts": 50, "moves": 10, "events": 10, "diagnoses": 10}
_OF_PEOPLE = ("birth_date", "sex")
_ALLOWED = (duckdb.StatementType.INSERT, duckdb.StatementType.CREATE)
_ABSENT = re.compile(r"Table with name (\w+) does not exist")
_TICKS = 100  # of the progress bar, for each path


class _Statement(NamedTuple):
    sql: str
    about: str
    views: list[View]


class Distinct(NamedTuple):
    """The distinct rows of some columns."""

    key: str  # SQL for the number that tells them apart
    cells: dict[int, tuple[Any, ...]]  # by that number


def _keys(columns: str) -> tuple[str, str]:
    """SQL for a quick hash of a row, and for a sound one to use where the first collides.

    DuckDB's own is the same for ids such as 20240113-0000000 and 20240118-0000005.
    """
    return f"hash({columns})", f"md5_number_lower(row({columns})::TEXT)"


class Staging:
    """`ids` has the patient, encounter and part for each row's `key`."""

    def __init__(self, db: Database, paths: Sequence[Path], progress: Progress) -> None:
        self.sql, self._db = db.sql, db
        self.notes: list[str] = []
        self._absent: dict[str, None] = {}
        self._unread: dict[str, None] = {}
        self.sql.execute(files(__package__).joinpath("facts.sql").read_text("utf-8"))
        self._ticks, self._ticked = progress(range(_TICKS * (len(paths) + 1))), 0
        for number, path in enumerate(paths):
            self.sql.execute(f"CREATE SCHEMA source{number}; USE source{number}")
            statements = self._of_folder(path) if path.is_dir() else self._of_plain(path)
            for at, statement in enumerate(statements):
                self._run(statement, number + at / len(statements), 1 / len(statements))
            self.sql.execute(f"USE main; DROP SCHEMA source{number} CASCADE")
        if self._absent:
            self.notes.append(f"Tables that are not there: {listed(self._absent)}.")
        if self._unread:
            self.notes.append(f"Columns that are not read: {listed(self._unread)}.")
        self._name_ids()
        self._done = len(paths)

    def parts(self, progress: Progress) -> Iterator[int]:
        """While each is current, the views named as the facts hold its rows, with their `key`."""
        numbers = [n for (n,) in self.rows("SELECT DISTINCT part FROM ids ORDER BY part")] or [0]
        self.last_part, folder = numbers[-1], self._db.scratch / "parts"
        keyed = f"SELECT {self._key} AS key, * EXCLUDE (patient, encounter) FROM sepsi."
        if len(numbers) > 1:
            folder.mkdir()
            for table in _WEIGHTS:
                self._execute(
                    f"""COPY (SELECT facts.*, part FROM ({keyed}{table}) facts JOIN ids USING (key))
                    TO {literal(str(folder / table))}
                    (FORMAT parquet, PARTITION_BY part, ROW_GROUP_SIZE 16384, PRESERVE_ORDER false);
                    CREATE OR REPLACE TABLE sepsi.{table} AS FROM sepsi.{table} LIMIT 0""",
                    self._done,
                    table == "results",
                )
        for _ in self._ticks:
            pass
        for number in progress(numbers) if len(numbers) > 1 else numbers:
            for table in _WEIGHTS:
                select = f"VIEW {table} AS {keyed}{table}"
                if paths := sorted((folder / table / f"part={number}").glob("*")):
                    names = ", ".join(literal(str(path)) for path in paths)
                    select = f"VIEW {table} AS FROM read_parquet([{names}], hive_partitioning = 0)"
                self.sql.execute(f"CREATE OR REPLACE {select}")
            yield number

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.sql.execute(query).fetchall()

    def columns(self, query: str) -> list[NDArray[Any]]:
        """A column that has a NULL is a masked array."""
        return list(map(np.asanyarray, self.sql.sql(query).fetchnumpy().values()))

    def distinct(self, columns: str, table: str) -> Distinct:
        for key in _keys(columns):
            rows = self.rows(f"SELECT {key}, {columns} FROM {table} GROUP BY {columns} ORDER BY 1")
            if len(cells := {row[0]: row[1:] for row in rows}) == len(rows):
                break
        return Distinct(key, cells)

    def _of_plain(self, path: Path) -> list[_Statement]:
        known = (*PLAIN_COLUMNS, "patient", *_OF_PEOPLE)
        view = View(self._db, "plain", [path], known, PLAIN_COLUMNS)
        self._unread |= {title: None for name, title in view.columns.items() if name not in known}
        ids = "patient, encounter" if "patient" in view.columns else "encounter"
        selects = [f"results BY NAME SELECT {ids}, time, code, value, unit"]
        if stated := [name for name in _OF_PEOPLE if name in view.columns]:
            selects.append(f"people BY NAME SELECT DISTINCT {ids}, {', '.join(stated)}")
        return [_Statement(f"INSERT INTO sepsi.{s} FROM plain", str(path), [view]) for s in selects]

    def _of_folder(self, folder: Path) -> list[_Statement]:
        layout = layout_of(folder)
        assert layout
        try:
            parsed = self.sql.extract_statements(layout.sql)
        except duckdb.Error as error:
            raise InputError(f"{layout.name}: {in_words(error)}") from None
        if any(each.type not in _ALLOWED for each in parsed):
            raise InputError(f"{layout.name}: a layout holds only INSERT and CREATE statements.")
        text = re.sub(r"--.*", "", layout.sql.lower())
        words, read = set(re.findall(r"\w+", text)), re.findall(r'(?:from|join)\s+"?(\w+)', text)
        tables = tables_in(folder, set(read))
        known = {folder / OWN_LAYOUT}.union(*tables.values())
        if others := [path.name for path in files_in(folder) if path not in known]:
            self.notes.append(f"Files that the layout does not read: {listed(others)}.")
        views = {name: View(self._db, name, paths, words) for name, paths in tables.items()}
        return [
            _Statement(
                each.query,
                f"{folder}, statement {number} of {layout.name}",
                # Those that it names come first, and the rest may lie behind a view.
                sorted(views.values(), key=lambda v: not re.search(rf"\b{v.name}\b", each.query)),
            )
            for number, each in enumerate(parsed, 1)
        ]

    def _run(self, statement: _Statement, start: float, share: float) -> None:
        while True:
            try:
                return self._execute(statement.sql, start, share)
            except duckdb.Error as error:
                if isinstance(error, duckdb.CatalogException) and (
                    gone := _ABSENT.search(str(error))
                ):
                    self._absent[gone[1]] = None
                    return None
                unread = isinstance(
                    error, duckdb.InvalidInputException | duckdb.NotImplementedException
                )
                if not (unread and any(view.tidy() for view in statement.views)):
                    raise InputError(f"{statement.about}: {in_words(error)}") from None

    def _execute(self, sql: str, start: float, share: float) -> None:
        """In another thread, so that this one can move the progress bar."""
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(self.sql.execute, sql)
            try:
                while not wait([running], 0.2).done:
                    done = start + share * max(self.sql.query_progress(), 0) / 100
                    while self._ticked < done * _TICKS:
                        self._ticked += 1
                        next(self._ticks, None)
            except BaseException:
                self.sql.interrupt()
                raise
            running.result()

    def _name_ids(self) -> None:
        """A row without a patient takes that of its encounter, or else the encounter is its own."""
        counts = " UNION ALL ".join(
            f"SELECT patient, encounter, count(*) * {weight} AS n FROM sepsi.{table} GROUP BY 1, 2"
            for table, weight in _WEIGHTS.items()
        )
        self.sql.execute(
            rf"""CREATE MACRO tidy_id(id) AS CASE WHEN lower(id) NOT IN {BLANK}
                THEN regexp_replace(id, '^(-?\d+)\.0+$', '\1') END"""
        )
        for key in _keys("patient, encounter"):
            self.sql.execute(
                f"""CREATE OR REPLACE TABLE named AS SELECT key, encounter, n, coalesce(
                    patient,
                    if(encounter IS NULL, NULL, min(patient) OVER (PARTITION BY encounter)),
                    'encounter ' || encounter
                ) AS patient FROM (
                    SELECT {key} AS key, tidy_id(patient) AS patient,
                        tidy_id(encounter) AS encounter, sum(n) AS n
                    FROM ({counts}) c GROUP BY c.patient, c.encounter
                )"""
            )
            if not self.rows("SELECT 1 FROM named GROUP BY key HAVING count(*) > 1 LIMIT 1"):
                break
        self._key = key
        ((total, rounded),) = self.rows(
            r"""SELECT coalesce(sum(n), 0), bool_or(regexp_matches(
                concat(patient, ' ', encounter), '(^| )\d([.,]\d+)?E\+\d\d( |$)')) FROM named"""
        )
        if rounded:
            raise InputError(
                "A spreadsheet has rounded ids to the form 1.23E+11, so different patients look "
                "alike. Export the table again with its ids as text."
            )
        size = max(total, 1) // max(ceil(total / PART_ROWS), 1) + 1
        self.sql.execute(
            f"""CREATE TABLE ids AS SELECT key, coalesce(patient, '') AS patient,
                coalesce(encounter, '') AS encounter,
                (sum(n) OVER (ORDER BY named.patient) // {size})::INTEGER AS part
            FROM named ORDER BY part; DROP TABLE named"""
        )
        if self.rows(
            f"""WITH stated AS (
                SELECT encounter FROM ids SEMI JOIN (
                    SELECT {self._key} AS key FROM sepsi.contacts) USING (key)
                GROUP BY encounter HAVING count(DISTINCT patient) = 1
            ) SELECT 1 FROM ids ANTI JOIN stated USING (encounter) WHERE encounter <> ''
            GROUP BY encounter HAVING count(DISTINCT patient) > 1 LIMIT 1"""
        ):
            raise InputError(
                "One encounter has two patients. Each stay needs an id of its own: if they are "
                "numbered for each patient, join the two columns."
            )
