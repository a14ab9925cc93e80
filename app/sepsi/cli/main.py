"""The entry point, and the list of commands."""

from typing import Annotated

import typer

from sepsi.cli import (
    calibrate,
    check,
    database,
    demo,
    discover,
    evaluate,
    keys,
    label,
    messages,
    models,
    report,
    score,
    service,
    sources,
    train,
)
from sepsi.cli.console import note
from sepsi.errors import SepsiError

app = typer.Typer(
    help="Sepsis early warning from a hospital's FHIR server.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # they would print local variables, and so patient data
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"sepsi {version('sepsi')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


app.command()(demo.demo)
app.command()(service.serve)
app.command()(service.cycle)
app.command()(check.check)
app.command()(score.score)
app.command()(label.label)
app.command()(report.report)
app.command()(train.train)
app.command()(evaluate.evaluate)
app.command()(calibrate.calibrate)
app.command()(discover.discover)
app.add_typer(sources.app, name="sources")
app.add_typer(messages.app, name="messages")
app.add_typer(models.app, name="models")
app.add_typer(keys.app, name="keys")
app.add_typer(database.app, name="database")


def main() -> None:
    try:
        app()
    except SepsiError as error:
        note(f"Error: {error}")
        raise SystemExit(1) from None
    except OSError as error:
        if error.filename is None:
            raise
        note(f"Error: {error.filename}: {error.strerror}.")
        raise SystemExit(1) from None
