"""What the commands that read a table or write a report share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from sepsi.cli.console import note, output_file
from sepsi.errors import InputError

ReportOption = Annotated[
    Path, typer.Option("--output", "-o", help="The .html report; a .json goes beside it.")
]
OutcomeOption = Annotated[
    str | None, typer.Option("--outcome", metavar="COLUMN", help="A table's outcome column.")
]
ColumnsOption = Annotated[
    Path | None,
    typer.Option("--columns", help="A TOML file that maps a table's columns and missing codes."),
]


def check_report(output: Path, inputs: list[Path]) -> None:
    """Called before the long work, so that none of it is wasted."""
    from sepsi.risk.card import CARD_FILE
    from sepsi.sources.files import is_input

    if output.suffix.lower() != ".html":
        raise InputError("--output must end in .html.")
    figures = output.with_suffix(".json")
    if figures.name == CARD_FILE or is_input(figures, inputs):
        raise InputError(f"The report would overwrite {figures}. Choose another name.")


def write_report(output: Path, results: dict[str, Any], html: str) -> None:
    from sepsi.training.report import as_json

    figures = output.with_suffix(".json")
    for path, text in ((output, html), (figures, as_json(results))):
        with output_file(path) as stream:
            stream.write(text)
    for warning in results.get("warnings", ()):
        note(f"Warning: {warning}")
    note(f"Wrote {output} and {figures}.")
