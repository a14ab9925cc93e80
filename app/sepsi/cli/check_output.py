"""What `sepsi check` prints and writes. A function that prints says whether nothing failed."""

import os
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import typer

from sepsi.check.findings import Finding
from sepsi.check.text import plain
from sepsi.cli.console import print_table
from sepsi.runtime.words import counted

if TYPE_CHECKING:
    from sepsi.check.summary import Summary
    from sepsi.site import Site

_RULE = "# " + "-" * 78


def print_findings(findings: Iterable[Finding]) -> bool:
    passed = True
    for level, about, text in findings:
        typer.echo(f"{level.upper() if level == 'failed' else level:8} {about}: {text}")
        passed &= level != "failed"
    return passed


def print_summary(summary: "Summary", top: int) -> bool:
    from sepsi.clinical.signals import INPUTS

    def table(header: list[str], rows: list[list[str]]) -> None:
        if rows:
            typer.echo()
            print_table(header, [[plain(cell) for cell in row] for row in rows])

    table(
        ["class", "status", "encounters", "use"],
        [
            [kind or "none", status or "none", f"{count:,}", "scored" if used else "ignored"]
            for (kind, status, used), count in summary.encounters.most_common()
        ],
    )
    table(
        ["signal", f"of {counted(summary.stays, 'stay')}", "values", "units"],
        [
            [
                name,
                f"{stays / summary.stays:.0%}",
                f"{summary.values[name]:,}",
                ", ".join(unit or "none" for unit in sorted(summary.units.get(name, ()))),
            ]
            for name, stays in summary.coverage.items()
            if stays
        ],
    )
    if unseen := [name for name in INPUTS if not summary.coverage[name]]:
        typer.echo("\n" + textwrap.fill(f"Not measured in any stay: {', '.join(unseen)}.", 100))
    table(["not used", "count"], [[why, f"{n:,}"] for why, n in summary.rejected.most_common()])
    table(
        ["signal", "unknown unit", "values"],
        [[name, unit or "none", f"{n:,}"] for (name, unit), n in summary.unknown_units.items()],
    )
    table(
        ["unmapped code", "system", "values", "suggestion", "wording"],
        [
            [
                code or "none",
                system.rstrip("/").rpartition("/")[2],
                f"{seen.count:,}",
                found.entry.signal if (found := summary.suggestions.get((system, code))) else "",
                seen.display if code else "",
            ]
            for (system, code), seen in summary.unmapped[:top]
        ],
    )
    typer.echo()
    return print_findings(summary.findings())


def write_starter(path: Path, summaries: list["Summary"], site: "Site", stdout: TextIO) -> None:
    from sepsi.check.starter import has_suggestions, starter_site

    if not has_suggestions(summaries):
        return
    text = starter_site(summaries, site)
    if str(path) == "-":
        stdout.write(text)
        return
    if os.path.lexists(path):
        typer.echo(f"{path} exists and was left alone. For new suggestions, give --output FILE.")
        return
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as stream:
            stream.write(text)
    except OSError as error:
        # As in a read-only container, where a file would be out of the user's reach anyway.
        typer.echo(
            f"Cannot write {path}: {error.strerror}. Save what is between the lines as a site "
            f"file, or run again with `--output - > site.toml`.\n{_RULE}\n{text}{_RULE}"
        )
        return
    typer.echo(f"Wrote {path}. Confirm its suggestions, then check again with --site.")
