"""`sepsi discover`."""

from pathlib import Path
from typing import Annotated

import typer

from sepsi.cli.console import SiteOption, note, print_table, progress
from sepsi.cli.labelled import LabelsOption, read_dataset
from sepsi.cli.reports import ColumnsOption, OutcomeOption, ReportOption, check_report, write_report
from sepsi.runtime.words import counted


def discover(
    paths: Annotated[
        list[Path], typer.Argument(help="One CSV table, or stays as `sepsi evaluate` takes them.")
    ],
    output: ReportOption,
    outcome: OutcomeOption = None,
    columns: ColumnsOption = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="VARIABLE", help="Keep it in the models despite the filters."),
    ] = None,
    folds: Annotated[int, typer.Option(min=2, max=50, help="Outer folds.")] = 10,
    hours: Annotated[
        int, typer.Option(min=0, max=10_000, help="How far into each stay to take its values.")
    ] = 6,
    labels: LabelsOption = None,
    site: SiteOption = None,
) -> None:
    """Report which variables tell cases from the rest. Compares groups of them too."""
    from sepsi.site import load_site
    from sepsi.training.cohorts.columns import load_column_map, only_table
    from sepsi.training.discovery import run
    from sepsi.training.discovery.nested import LEARNERS
    from sepsi.training.discovery.study import from_stays, from_table

    check_report(output, paths)
    if table := only_table(paths, labels, bool(outcome or columns)):
        study = from_table(table, load_column_map(columns, outcome))
    else:
        study = from_stays(read_dataset(paths, load_site(site), labels), hours)
    note(
        f"{counted(len(study.case), 'row')}, {study.case.sum():,} with the outcome; "
        f"{counted(len(study.variables), 'variable')}."
    )
    results, html = run.discover(study, keep or (), folds, progress)
    print_table(
        ["AUROC", *(learner.label for learner in LEARNERS.values())],
        [
            [group, *(f"{row[name]['auroc']['value']:.3f}" for name in LEARNERS)]
            for group, row in results["models"].items()
        ],
    )
    write_report(output, results, html)
