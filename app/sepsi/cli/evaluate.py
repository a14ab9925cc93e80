"""`sepsi evaluate`."""

from typing import Annotated, Any

import typer

from sepsi.cli.console import SiteOption, note, print_table, progress
from sepsi.cli.environment import checked_site
from sepsi.cli.export import ExportOption, GroupOption, export_if_asked
from sepsi.cli.labelled import (
    Ages,
    DefinitionOption,
    LabelsOption,
    ModelOption,
    PathsArgument,
    read_dataset,
)
from sepsi.cli.reports import ColumnsOption, OutcomeOption, ReportOption, check_report, write_report
from sepsi.errors import InputError


def evaluate(
    paths: PathsArgument,
    model: ModelOption,
    output: ReportOption,
    population: Annotated[
        Ages | None, typer.Option(help="Whose stays; by default, those the model is served for.")
    ] = None,
    definition: DefinitionOption = None,
    labels: LabelsOption = None,
    site: SiteOption = None,
    threshold: Annotated[
        float | None,
        typer.Option(help="Alert here, and not at the model's or the site's threshold."),
    ] = None,
    vitals_every: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="HOURS", help="Keep vital signs only this often, as on a ward."
        ),
    ] = None,
    columns: ColumnsOption = None,
    outcome: OutcomeOption = None,
    export: ExportOption = None,
    group: GroupOption = None,
) -> None:
    """Report what the alert policy and a model catch and cost."""
    from msgspec.structs import replace

    from sepsi.cli import triage
    from sepsi.site import load_site
    from sepsi.training.cohorts.thinning import at_rounds
    from sepsi.training.evaluation import run
    from sepsi.training.fitting.folder import open_model
    from sepsi.triage.training.run import open_triage_model

    check_report(output, paths)
    if triage_model := open_triage_model(model):
        if population or threshold or vitals_every or definition:
            raise InputError(
                "--definition, --population, --threshold and --vitals-every are for hourly scores."
            )
        export_if_asked(export, group, site, paths, output)
        visits = triage.read_visits(paths, load_site(site), labels, columns, outcome)
        write_report(output, *triage.evaluate(triage_model, visits))
        return
    if columns or outcome:
        raise InputError("--columns and --outcome are for a triage model.")
    if threshold is not None and not 0 < threshold < 1:
        raise InputError("--threshold is a probability between 0 and 1.")
    trained, hospital = open_model(model), checked_site(site)
    export_if_asked(export, group, site, paths, output)
    if threshold:
        chosen = {trained.model.card.name: threshold}
        hospital = replace(hospital, thresholds=hospital.thresholds | chosen)
    data = read_dataset(paths, hospital, labels, definition)
    data = at_rounds(data, vitals_every) if vitals_every else data
    ages = population.population if population else None
    results, html = run.evaluate(trained, data, hospital, progress, ages)
    _summarise(results)
    write_report(output, results, html)


def _summarise(results: dict[str, Any]) -> None:
    from sepsi.training.report import in_words, number

    if results["data"]["weighted"]:
        note(results["data"]["sources"][-1])
    if auroc := results["same_hour_auroc"]:
        value, low, high = (number(auroc[key]) for key in ("value", "low", "high"))
        note(f"Same-hour AUROC of {results['model']['name']}: {value} ({low} to {high}).")
    columns = {
        "Septic stays caught": ("septic_stays_high", ".1%"),
        "Other stays paged": ("other_stays_high", ".1%"),
        "Pages per 100 days": ("pages_per_100_days", ".2f"),
        "Pages right": ("predictive_value", ".1%"),
    }
    print_table(
        ["Setting", "Stays", *columns],
        [
            [in_words(name), f"{own['stays']:,}"]
            + [number(own[key]["value"], style) for key, style in columns.values()]
            for name, own in results["policy"]["settings"].items()
        ],
    )
