"""`sepsi label`."""

from typing import Annotated

import typer

from sepsi.cli.console import SiteOption
from sepsi.cli.labelled import DEFINITION_HELP, PathsArgument, Sepsis
from sepsi.cli.score import TableOption, export_of, write_table


def label(
    paths: PathsArgument,
    output: TableOption,
    definition: Annotated[
        Sepsis, typer.Option(case_sensitive=False, help=DEFINITION_HELP)
    ] = Sepsis.SEPSIS3,
    site: SiteOption = None,
) -> None:
    """Say which stays had sepsis. Gives each one's onset and evidence."""
    from sepsi.site import load_site

    write_table(output, export_of(paths, output, load_site(site)).labels(definition.value))
