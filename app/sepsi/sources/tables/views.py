"""Files as SQL views, whose columns are text and are named by their `spelling`.

DuckDB reads a regular CSV file itself. Any other fails there, and is read from a copy that
`delimited` has tidied, so that there is one set of rules.
"""

import csv
import glob
import io
import re
from collections.abc import Collection, Sequence
from itertools import count, islice
from pathlib import Path

import duckdb

from sepsi.errors import InputError
from sepsi.sources.files import opened, suffix_of
from sepsi.sources.tables.database import Database, identifier, in_words, literal
from sepsi.sources.tables.delimited import (
    TOTALS,
    Header,
    body_rows,
    no_header,
    positions_of,
    spelling,
)
from sepsi.sources.tables.files import header_of
from sepsi.sources.tables.layout import PARQUET

_copies = count()


class View:
    """Over the files of one table. `required` columns must be there; others may be `wanted`."""

    def __init__(
        self,
        db: Database,
        name: str,
        paths: Sequence[Path],
        wanted: Collection[str],
        required: Sequence[str] = (),
    ) -> None:
        self._db, self.name, self._paths = db, name, paths
        self._wanted, self._required = wanted, required
        self._tidied = False
        self.columns: dict[str, str] = {}  # their titles, by spelling
        self._create()

    def tidy(self) -> bool:
        """False if that cannot make a difference."""
        if self._tidied or all(suffix_of(path) == PARQUET for path in self._paths):
            return False
        self._tidied = True
        self._create()
        return True

    def _create(self) -> None:
        parquet = [path for path in self._paths if suffix_of(path) == PARQUET]
        selects = [self._delimited(path) for path in self._paths if suffix_of(path) != PARQUET]
        selects += [self._parquet(parquet)] if parquet else []
        union = " UNION ALL BY NAME ".join(selects)
        self._db.sql.execute(f"CREATE OR REPLACE VIEW {identifier(self.name)} AS {union}")

    def _parquet(self, paths: list[Path]) -> str:
        source = f"read_parquet([{', '.join(map(_path, paths))}], union_by_name = true)"
        try:
            described = self._db.sql.execute(f"DESCRIBE FROM {source}").fetchall()
        except duckdb.Error as error:
            raise InputError(f"{paths[0]}: {in_words(error)}") from None
        columns = []
        for title, kind, *_ in described:
            self.columns[spelling(title)], cell = title, identifier(title)
            cell = _trimmed(cell) if kind == "VARCHAR" else cell if "[" in kind else f"{cell}::TEXT"
            columns.append(f"{cell} AS {identifier(spelling(title) or '_')}")
        if missing := [name for name in self._required if name not in self.columns]:
            raise InputError(f"{paths[0]} lacks the columns {', '.join(missing)}.")
        return f"SELECT {', '.join(columns)} FROM {source}"

    def _delimited(self, path: Path) -> str:
        header = header_of(path, self._required or self._wanted, len(self._required) or 2)
        try:
            if header is None:
                raise no_header(self._required or [f"of {self.name}"])
            positions = positions_of(header, [n for n in header.names if n in self._wanted])
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        positions = {name: at for at, name in enumerate(header.names) if name} | positions
        self.columns |= {name: header.titles[at].strip() for name, at in positions.items()}
        guard = _guard(header)
        if self._tidied or header.header_line > 1:
            path, guard = self._copy(path, header), "true"
        elif path.suffix.lower() == ".gz":
            _check_whole(path)
        columns = ", ".join(
            f"{_trimmed(f'c{at}')} AS {identifier(n)}" for n, at in positions.items()
        )
        types = ", ".join(f"c{at}: 'TEXT'" for at in range(len(header.names)))
        return f"""SELECT {columns} FROM read_csv(
            {_path(path)}, auto_detect = false, header = true, columns = {{{types}}},
            delim = {literal(header.separator)}, quote = '"', escape = '"',
            hive_partitioning = false,
            compression = '{"gzip" if path.suffix.lower() == ".gz" else "none"}'
        ) WHERE {guard}"""

    def _copy(self, path: Path, header: Header) -> Path:
        copy = self._db.scratch / f"{next(_copies)}.csv"
        with opened(path) as stream, copy.open("w", encoding="utf-8", newline="") as out:
            lines = io.TextIOWrapper(stream, "utf-8-sig", "replace", newline="")  # type: ignore[type-var]
            rows = body_rows(header, islice(lines, header.header_line, None))
            table = csv.writer(out, delimiter=header.separator)
            table.writerow(range(len(header.names)))
            table.writerows(cells for _, cells in rows)
            lines.detach()
        return copy


def _path(path: Path) -> str:
    return literal(glob.escape(str(path.resolve())))


def _trimmed(cell: str) -> str:
    return f"nullif(trim({cell}), '')"


def _guard(header: Header) -> str:
    """Fails on any row that `body_rows` might leave out or split in another way."""
    first = "[ _-]+".join(map(re.escape, header.names[0].split("_")))
    pattern = rf"(?i)^\W*({'|'.join((first, *TOTALS))}|)\W*$"
    irregular = f"""regexp_matches(coalesce(c0, c1, ''), {literal(pattern)}) OR c1 LIKE ' %'"""
    return f"CASE WHEN {irregular} THEN error('irregular') ELSE true END"


def _check_whole(path: Path) -> None:
    """DuckDB takes a gzip file that is cut short for a shorter table."""
    with opened(path) as stream:
        while stream.read(1 << 20):
            pass
