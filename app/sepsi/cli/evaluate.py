"""`sepsi evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from sepsi.cli.console import SiteOption, note, output_file, progress
from sepsi.cli.labelled import Ages, LabelsOption, ModelOption, PathsArgument, read_dataset
from sepsi.errors import InputError


def evaluate(
    paths: PathsArgument,
    model: ModelOption,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The .html report; a .json goes beside it.")
    ],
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
) -> None:
    """Report how a model does on labelled stays, beside the rule-based scores."""
    from msgspec.structs import replace

    from sepsi.risk.model import CARD_FILE
    from sepsi.site import load_site
    from sepsi.training.evaluation import run
    from sepsi.training.folder import open_model
    from sepsi.training.report import as_json
    from sepsi.training.thinning import at_rounds

    if output.suffix.lower() != ".html":
        raise InputError("--output must end in .html.")
    figures = output.with_suffix(".json")
    if figures.name == CARD_FILE or figures.resolve() in [path.resolve() for path in paths]:
        raise InputError(f"The report would overwrite {figures}. Choose another name.")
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
    for path, text in ((output, html), (figures, as_json(results))):
        with output_file(path) as stream:
            stream.write(text)
    for warning in results["warnings"]:
        note(f"Warning: {warning}")
    note(f"Wrote {output} and {figures}.")
