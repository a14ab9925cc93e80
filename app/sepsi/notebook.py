"""`sepsi.score` and `sepsi.label`: what the commands write, as data frames."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from sepsi.clinical.infection.label import DEFINITIONS, Definition
from sepsi.errors import InputError
from sepsi.reports.columns import Columns, as_frame
from sepsi.reports.exports import Export
from sepsi.site import load_site

Location = str | PathLike[str]
Data = pd.DataFrame | Location | Sequence[Location]


def score(
    data: Data, *, site: Location | None = None, model: Location | None = None, inputs: bool = False
) -> pd.DataFrame:
    """One row for each stay and hour, as `sepsi score` writes it.

    `data` is a path, several paths, or a frame with the columns encounter, time, code, value and
    unit. `site` is a site file or "mimic", `model` the folder of a trained model to lead, and
    `inputs` adds each signal's value. What could not be used is printed on standard error.
    """
    with _export(data, site) as export:
        return _joined(export.scores(None if model is None else Path(model), inputs))


def label(
    data: Data, *, site: Location | None = None, definition: Definition = "sepsis3"
) -> pd.DataFrame:
    """One row for each stay, as `sepsi label` writes it. `data` and `site` are as for `score`."""
    if definition not in DEFINITIONS:
        raise InputError(f"The definition is one of {', '.join(DEFINITIONS)}.")
    with _export(data, site) as export:
        return _joined(export.labels(definition))


@contextmanager
def _export(data: Data, site: Location | None) -> Iterator[Export]:
    hospital = load_site(None if site is None else Path(site))
    if not isinstance(data, pd.DataFrame):
        paths = [data] if isinstance(data, str | PathLike) else data
        yield Export([Path(path).expanduser() for path in paths], hospital, _note)
        return
    from sepsi.sources.tables.parquet import write_parquet

    with TemporaryDirectory(prefix="sepsi-") as folder:
        path = Path(folder, "frame.parquet")
        with path.open("wb") as stream:
            write_parquet(stream, [data.reset_index(drop=not any(data.index.names))])
        yield Export([path], hospital, _note)


def _note(message: str) -> None:
    print(message, file=sys.stderr)


def _joined(batches: Iterable[Columns]) -> pd.DataFrame:
    return pd.concat(map(as_frame, batches), ignore_index=True)
