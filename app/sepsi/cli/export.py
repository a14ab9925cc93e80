"""`--export`, for the commands that read files."""

from pathlib import Path
from typing import Annotated

import typer

from sepsi.cli.console import note
from sepsi.errors import ConfigurationError, InputError

ExportOption = Annotated[
    str | None,
    typer.Option(
        "--export",
        metavar="SOURCE",
        help="First run a Bulk Data export into the folder given as the path. "
        "SOURCE is `default` for SEPSI_FHIR_URL, or a source in the site file. "
        "The files stay there, and hold patient data.",
    ),
]
GroupOption = Annotated[
    str | None,
    typer.Option("--group", metavar="ID", help="Export only this Group, and not the whole server."),
]


def export_if_asked(
    source: str | None, group: str | None, site: str | None, paths: list[Path], output: Path
) -> None:
    if not source:
        if group:
            raise InputError("--group needs --export.")
        return
    if len(paths) != 1 or paths[0].resolve().is_relative_to(output.resolve()):
        raise InputError("With --export, give one folder for it, outside the output.")

    from sepsi.cli.environment import read_settings
    from sepsi.sources.fhir.http.bulk import export
    from sepsi.sources.fhir.http.client import FhirClient
    from sepsi.sources.fhir.live import connections

    servers = connections(read_settings().model_copy(update={"site": site}))
    if source not in servers:
        raise ConfigurationError(
            "--export takes the name of a FHIR source: `default` for SEPSI_FHIR_URL, or one in "
            f"the site file. Configured: {', '.join(servers) or 'none'}."
        )
    with FhirClient(servers[source]) as client:
        export(client, paths[0], client.profile.scope_types, group, note)
