"""`sepsi train`."""

from dataclasses import replace as changed
from pathlib import Path
from typing import Annotated

import typer

from sepsi.cli.console import SiteOption, note, progress
from sepsi.cli.export import ExportOption, GroupOption, export_if_asked
from sepsi.cli.labelled import (
    Ages,
    DefinitionOption,
    FolderOption,
    LabelsOption,
    PathsArgument,
    ReplaceOption,
    read_dataset,
    save_model,
)
from sepsi.cli.reports import ColumnsOption, OutcomeOption
from sepsi.errors import InputError


def train(
    paths: PathsArgument,
    output: FolderOption,
    recipe: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="sepsi_plus, sepsi, can_sofa_model, variability or triage."
        ),
    ] = "sepsi_plus",
    population: Annotated[
        Ages,
        typer.Option(
            help="Whose stays to train on; children are under 18. A model trained on other "
            "ages than it is served for raises no alerts."
        ),
    ] = Ages.ADULTS,
    definition: DefinitionOption = None,
    labels: LabelsOption = None,
    site: SiteOption = None,
    test: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="Other stays, only to put results on the card."),
    ] = None,
    arrivals: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Emergency visits with their first vital signs. They carry a sepsi_plus from "
            "intensive care to other settings, with thresholds for each. It needs 100 adults of "
            "either outcome.",
        ),
    ] = None,
    export: ExportOption = None,
    group: GroupOption = None,
    folds: Annotated[bool, typer.Option(help="Keep the fold models, for `evaluate`.")] = True,
    columns: ColumnsOption = None,
    outcome: OutcomeOption = None,
    search: Annotated[
        int | None, typer.Option(min=1, max=320, help="For triage: settings to try (default 8).")
    ] = None,
    replace: ReplaceOption = False,
) -> None:
    """Train a model on your stays or triage visits. Prints how many each criterion excludes."""
    from sepsi.cli import triage
    from sepsi.site import load_site
    from sepsi.training.arrivals.settings import check_stays, with_arrivals
    from sepsi.training.arrivals.visits import read_visits
    from sepsi.training.cohorts.criteria import labelled_stays, paper_cohort
    from sepsi.training.fitting import fit
    from sepsi.training.fitting.folder import check_destination
    from sepsi.training.recipes import RECIPES, STUDIES
    from sepsi.triage.model import TRIAGE

    if recipe not in (offered := [*RECIPES, *STUDIES, TRIAGE]):
        raise InputError(f"There is no recipe {recipe}. Choose from {', '.join(offered)}.")
    if recipe == TRIAGE and test:
        raise InputError("Triage keeps its own test part. For other visits, use `sepsi evaluate`.")
    if recipe == TRIAGE and definition:
        raise InputError("--definition is for hourly models. Triage has its own outcomes.")
    if recipe != TRIAGE and (columns or outcome or search):
        raise InputError("--columns, --outcome and --search need --recipe triage.")
    if arrivals and (recipe, population) != ("sepsi_plus", Ages.ADULTS):
        raise InputError("--arrivals needs the recipe sepsi_plus, for adults.")
    check_destination(output, replace)
    visits = read_visits(arrivals) if arrivals else None
    hospital = load_site(site)
    export_if_asked(export, group, site, paths, output)
    if recipe == TRIAGE:
        triage.train(triage.read_visits(paths, hospital, labels, columns, outcome), search, output)
        return
    data = read_dataset(paths, hospital, labels, definition)
    test_data = (
        labelled_stays(read_dataset(test, hospital, None, definition), population.population)
        if test
        else None
    )
    if test_data and {stay.id for stay in data.stays} & {stay.id for stay in test_data.stays}:
        raise InputError("Some of the --test stays are also in the training data.")

    eligible, flow = paper_cohort(data, population.population)
    note(f"\n{'':42}{'Excluded':>10}{'Stays':>10}{'Septic':>10}")
    for reason, *counts in flow:
        note(f"{reason:42}" + "".join(f"{count:>10,}" for count in counts))
    note("")
    data = data.select(eligible)
    if visits:
        check_stays(data)
    chosen, report = (
        STUDIES[recipe](data, progress) if recipe in STUDIES else (RECIPES[recipe], None)
    )
    trained = fit.train(data, chosen, flow, progress)
    if visits:
        trained = with_arrivals(trained, data, fit.split(data, chosen.held_out), visits, test_data)
    if test_data:
        trained = fit.with_test_results(trained, test_data)
    trained = changed(trained, report=report)
    save_model(trained if folds else changed(trained, fold_weights=[]), output)
