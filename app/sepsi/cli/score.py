"""`sepsi score`."""

import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sepsi.cli.console import SiteOption, note, output_file, progress
from sepsi.cli.labelled import PathsArgument
from sepsi.errors import InputError

if TYPE_CHECKING:
    from sepsi.clinical.stays.cohort import Cohort
    from sepsi.reports.columns import Columns
    from sepsi.reports.exports import Export
    from sepsi.site import Site

TableOption = Annotated[
    Path, typer.Option("--output", "-o", help="The CSV or .parquet file; - for stdout.")
]


def score(
    paths: PathsArgument,
    output: TableOption,
    inputs: Annotated[
        bool, typer.Option("--inputs", help="Add each signal's value as carried to the hour.")
    ] = False,
    model: Annotated[
        Path | None,
        typer.Option("--model", metavar="FOLDER", help="Score with a trained model as the lead."),
    ] = None,
    site: SiteOption = None,
) -> None:
    """Score every hour of the stays in some files. Needs no server or database."""
    from sepsi.site import load_site

    export = export_of(paths, output, load_site(site))
    _import_xgboost_alone()
    write_table(output, export.scores(model, inputs))


def _import_xgboost_alone() -> None:
    """It would bring scikit-learn and pandas, which take half of a small run and go unused."""
    if "sklearn" not in sys.modules:
        sys.modules["sklearn"] = None  # type: ignore[assignment]
        try:
            import xgboost  # noqa: F401
        finally:
            del sys.modules["sklearn"]


def export_of(paths: list[Path], output: Path, site: "Site") -> "Export":
    from sepsi.reports.exports import Export
    from sepsi.sources.files import is_input

    if is_input(output, paths):
        raise InputError(f"{output} is both an input and the output.")
    return Export(paths, site, note, progress)


def read_cohorts(paths: list[Path], output: Path, site: "Site") -> list["Cohort"]:
    return list(export_of(paths, output, site).cohorts(in_parts=False))


def write_table(output: Path, batches: "Iterator[Columns]") -> None:
    from sepsi.reports.columns import as_frame, write_csv

    batches = chain([next(batches)], batches)  # a fault in the input is not the output's
    with output_file(output) as stream:
        if output.suffix.lower() == ".parquet":
            from sepsi.sources.tables.parquet import write_parquet

            write_parquet(stream.buffer, map(as_frame, batches))
        else:
            write_csv(stream, batches)
