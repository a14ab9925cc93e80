"""`sepsi calibrate`."""

from typing import Annotated, Any

import typer

from sepsi.cli.console import SiteOption, note, print_table, progress
from sepsi.cli.environment import checked_site
from sepsi.cli.export import ExportOption, GroupOption, export_if_asked
from sepsi.cli.labelled import (
    DefinitionOption,
    FolderOption,
    LabelsOption,
    ModelOption,
    PathsArgument,
    ReplaceOption,
    read_dataset,
    save_model,
)
from sepsi.errors import InputError


def calibrate(
    paths: PathsArgument,
    model: ModelOption,
    output: FolderOption,
    specificity: Annotated[
        float | None, typer.Option(help="Share of non-septic hours to leave unflagged.")
    ] = None,
    sensitivity: Annotated[
        float | None, typer.Option(help="Share of septic hours to flag.")
    ] = None,
    budget: Annotated[
        float | None,
        typer.Option(
            "--alerts-per-100-days",
            help="The most pages per 100 patient-days, from rules and model together; needs no "
            "labels.",
        ),
    ] = None,
    definition: DefinitionOption = None,
    labels: LabelsOption = None,
    site: SiteOption = None,
    export: ExportOption = None,
    group: GroupOption = None,
    replace: ReplaceOption = False,
) -> None:
    """Fit a model's probabilities and threshold to your stays. By default, specificity 0.987."""
    from sepsi.training.fitting import calibration
    from sepsi.training.fitting.calibration import Goal
    from sepsi.training.fitting.folder import check_destination, open_model
    from sepsi.training.fitting.thresholds import PAPER_SPECIFICITY

    if [specificity, sensitivity, budget].count(None) < 2:
        raise InputError("Give only one of --specificity, --sensitivity and --alerts-per-100-days.")
    if budget is not None:
        goal = Goal("budget", budget)
    elif sensitivity is not None:
        goal = Goal("sensitivity", sensitivity)
    else:
        goal = Goal("specificity", PAPER_SPECIFICITY if specificity is None else specificity)
    check_destination(output, replace)
    trained, hospital = open_model(model), checked_site(site)
    export_if_asked(export, group, site, paths, output)
    data = read_dataset(paths, hospital, labels, definition)
    calibrated = calibration.calibrate(trained, data, goal, hospital, progress)
    if not calibrated.model.card.results:
        note("The probabilities are unchanged: fitting them needs more labelled stays.")
    save_model(calibrated, output)
    if budgets := calibrated.model.card.trained_on["calibration"].get("budgets"):
        _print_budgets(budgets)
    if trained.model.card.name in hospital.thresholds:
        note("Warning: the site file sets this model's threshold. Remove it to use the new one.")


def _print_budgets(rows: list[dict[str, Any]]) -> None:
    from sepsi.training.report import budget_table

    note("\nWhat each budget of pages catches, with the rules and the model together:")
    header, *cells = budget_table(rows)
    print_table(header, cells)
    if not rows[0]["septic_stays"]:
        note("No stay is known to be septic, so what a budget misses is unknown.")
