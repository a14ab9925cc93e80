"""`sepsi evaluate`."""

from typing import Annotated

import typer

from sepsi.cli.console import SiteOption, progress
from sepsi.cli.labelled import Ages, LabelsOption, ModelOption, PathsArgument, read_dataset
from sepsi.cli.reports import ColumnsOption, OutcomeOption, ReportOption, check_report, write_report
from sepsi.errors import InputError


def evaluate(
    paths: PathsArgument,
    model: ModelOption,
    output: ReportOption,
    population: Annotated[
        Ages | None, typer.Option(help="Whose stays; by default, those the model is served for.")
    ] = None,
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
) -> None:
    """Report how a model does on labelled stays. The rule-based scores stand beside it."""
    from msgspec.structs import replace

    from sepsi.cli import triage
    from sepsi.site import load_site
    from sepsi.training.cohorts.thinning import at_rounds
    from sepsi.training.evaluation import run
    from sepsi.training.fitting.folder import open_model
    from sepsi.triage.training.run import open_triage_model

    check_report(output, paths)
    if triage_model := open_triage_model(model):
        if population or threshold or vitals_every:
            raise InputError("--population, --threshold and --vitals-every are for hourly scores.")
        visits = triage.read_visits(paths, load_site(site), labels, columns, outcome)
        write_report(output, *triage.evaluate(triage_model, visits))
        return
    if columns or outcome:
        raise InputError("--columns and --outcome are for a triage model.")
    if threshold is not None and not 0 < threshold < 1:
        raise InputError("--threshold is a probability between 0 and 1.")
    trained, hospital = open_model(model), load_site(site)
    if threshold:
        chosen = {trained.model.card.name: threshold}
        hospital = replace(hospital, thresholds=hospital.thresholds | chosen)
    data, ages = (
        read_dataset(paths, hospital, labels),
        population.population if population else None,
    )
    data = at_rounds(data, vitals_every) if vitals_every else data
    results, html = run.evaluate(trained, data, hospital, progress, ages)
    write_report(output, results, html)
