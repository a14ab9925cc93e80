"""`sepsi check`."""

import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sepsi.check.text import plain
from sepsi.cli.check_output import print_findings, print_summary, write_starter
from sepsi.cli.console import SiteOption, note, progress
from sepsi.cli.environment import checked_settings, checked_site
from sepsi.cli.export import ExportOption, GroupOption, export_if_asked
from sepsi.errors import ConfigurationError, InputError

if TYPE_CHECKING:
    from sepsi.check.summary import Summary
    from sepsi.site import Site

Checked = tuple[list["Summary"], bool]  # and whether nothing failed


def check(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(help="FHIR, HL7 v2, tables or folders. Without any, the FHIR servers."),
    ] = None,
    url: Annotated[
        str | None,
        typer.Option(help="Check only this server, with the other `SEPSI_FHIR_*` settings."),
    ] = None,
    site: SiteOption = None,
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            help="The starter site file, which is never overwritten, and is printed if it "
            "cannot be written. With `-`, it goes to standard output and the report to "
            "standard error.",
        ),
    ] = Path("site.starter.toml"),
    sample: Annotated[
        int,
        typer.Option(
            min=1,
            max=500,
            help="Patients read per server, spread over the first five pages of the census. "
            "Their last 72 hours are read, up to 20 pages a search.",
        ),
    ] = 20,
    patient: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ID",
            help="Read this patient instead of a sample. A `pushed` census needs it.",
        ),
    ] = None,
    top: Annotated[int, typer.Option(min=0, help="Unmapped codes to list.")] = 20,
    export: ExportOption = None,
    group: GroupOption = None,
) -> None:
    """Test a FHIR server or export. Shows what would be scored, and suggests a site file.

    It only reads, needs no database, prints no patient data, and exits with 1 if a check fails.
    """
    if paths and (url or patient):
        raise InputError("--url and --patient are for servers. Give them or paths, not both.")
    hospital = checked_site(site)
    export_if_asked(export, group, site, paths or [], output)
    stdout = sys.stdout
    with redirect_stdout(sys.stderr if str(output) == "-" else stdout):
        if paths:
            summaries, passed = _check_files(paths, hospital, top)
        else:
            summaries, passed = _check_servers(url, site, hospital, sample, patient or [], top)
        write_starter(output, summaries, hospital, stdout)
        typer.echo("\nNo check failed." if passed else "\nA check failed; its line names the fix.")
    raise typer.Exit(0 if passed else 1)


def _check_files(paths: list[Path], site: "Site", top: int) -> Checked:
    from sepsi.check.messages import MessageSurvey
    from sepsi.check.summary import summarise
    from sepsi.check.survey import Survey, Surveyed
    from sepsi.sources.fhir.files import FORMAT, feed_fhir_file
    from sepsi.sources.files import find_files
    from sepsi.sources.hl7v2.files import FORMAT as MESSAGES
    from sepsi.sources.tables.files import FORMAT as TABLES

    found = find_files(paths)
    surveys: list[Surveyed] = []
    if files := found.get(FORMAT):
        surveys.append(survey := Survey(site))
        for path in progress(files):
            feed_fhir_file(path, survey.add_json, survey.add_lines)
    notes = [*found.notes]
    if files := found.get(MESSAGES):
        surveys.append(messages := MessageSurvey(files, site, progress))
        notes += messages.notes
    if files := found.get(TABLES):
        from sepsi.check.tables import TableSurvey

        surveys.append(tables := TableSurvey(files, site, progress))
        notes += tables.notes
    if not surveys:
        raise InputError(
            f"{next(iter(found)).name} files have no codes to check. Use `sepsi score`."
        )
    surveys[0].unused += found.rejected
    for line in notes:
        note(line)
    summaries = [summarise(each) for each in surveys]
    return summaries, all([print_summary(each, top) for each in summaries])  # noqa: C419


def _check_servers(
    url: str | None, site_name: str | None, site: "Site", size: int, chosen: Sequence[str], top: int
) -> Checked:
    from sepsi.check.searches import SamplingClient
    from sepsi.check.server import ServerCheck
    from sepsi.check.summary import summarise
    from sepsi.check.survey import Survey
    from sepsi.settings import DEFAULT_SOURCE
    from sepsi.sources.fhir.http.transport import Limits
    from sepsi.sources.fhir.live import connections

    usual = os.environ.get("SEPSI_FHIR_URL", "").strip()
    settings = checked_settings(site=site_name, fhir_url=url)
    servers = connections(settings)
    fhir = servers.get(DEFAULT_SOURCE)
    if usual and fhir and fhir.auth_method and usual.split("/")[:3] != fhir.url.split("/")[:3]:
        raise ConfigurationError(
            "The credentials are for the host in SEPSI_FHIR_URL, and --url names another. "
            "Unset them, or unset SEPSI_FHIR_URL to use them there."
        )
    sources = {n: c for n, c in servers.items() if not url or n == DEFAULT_SOURCE}
    if not sources:
        raise ConfigurationError("Give FHIR or HL7 v2 files or --url, or set SEPSI_FHIR_URL.")
    chosen = [name.strip().removeprefix("Patient/") for name in chosen]
    summaries, passed = [], True
    for name, connection in sources.items():
        typer.echo(f"\nSource {name}: {plain(connection.url)}\n")
        survey = Survey(site)
        # Someone is waiting, so a failure is reported sooner than the cycle would give up.
        with SamplingClient(connection, limits=Limits(attempts=2)) as client:
            server = ServerCheck(client, survey, settings.clock, size, chosen)
            passed &= print_findings(server.run())
        if server.patients:
            summaries.append(summarise(survey, server.patients))
            passed &= print_summary(summaries[-1], top)
    return summaries, passed
