"""`sepsi label`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from sepsi.cli.console import SiteOption, note, output_file
from sepsi.cli.labelled import DEFINITION_HELP, PathsArgument, Sepsis
from sepsi.cli.score import read_cohorts


def label(
    paths: PathsArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="The CSV file; - for stdout.")],
    definition: Annotated[
        Sepsis, typer.Option(case_sensitive=False, help=DEFINITION_HELP)
    ] = Sepsis.SEPSIS3,
    site: SiteOption = None,
) -> None:
    """Say which stays had sepsis. Gives each one's onset and evidence."""
    from sepsi.clinical.infection.definitions import label_cohort
    from sepsi.reports.label_table import write_labels
    from sepsi.site import load_site

    hospital = load_site(site)
    labelled = [
        pair
        for cohort in read_cohorts(paths, output, hospital)
        for labels in [label_cohort(cohort, hospital, definition.value, hospital.zone)]
        for pair in zip(cohort.stays, labels, strict=True)
    ]
    with output_file(output) as stream:
        write_labels(stream, labelled)
    septic = sum(each.septic is True for _, each in labelled)
    note(f"Labelled {len(labelled):,} stays by {definition}: {septic:,} septic.")
    for reason, count in Counter(e.reason for _, e in labelled if e.septic is None).most_common():
        note(f"  Not judged: {count:,}. {reason}.")
