"""`sepsi evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from sepsi.cli.console import SiteOption, note, output_file, progress
from sepsi.cli.labelled import LabelsOption, ModelOption, PathsArgument, read_dataset
from sepsi.errors import InputError


def evaluate(
    paths: PathsArgument,
    model: ModelOption,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The .html report; a .json goes beside it.")
    ],
    labels: LabelsOption = None,
    site: SiteOption = None,
) -> None:
    """Report how a model does on labelled stays, beside the rule-based scores."""
    from sepsi.risk.model import CARD_FILE
    from sepsi.site import load_site
    from sepsi.training.evaluation import run
    from sepsi.training.folder import open_model
    from sepsi.training.report import as_json

    if output.suffix.lower() != ".html":
        raise InputError("--output must end in .html.")
    figures = output.with_suffix(".json")
    if figures.name == CARD_FILE or figures.resolve() in [path.resolve() for path in paths]:
        raise InputError(f"The report would overwrite {figures}. Choose another name.")
    trained, hospital = open_model(model), load_site(site)
    results, html = run.evaluate(trained, read_dataset(paths, hospital, labels), hospital, progress)
    for path, text in ((output, html), (figures, as_json(results))):
        with output_file(path) as stream:
            stream.write(text)
    for warning in results["warnings"]:
        note(f"Warning: {warning}")
    note(f"Wrote {output} and {figures}.")
