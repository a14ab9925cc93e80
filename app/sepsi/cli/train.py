"""`sepsi train`."""

from pathlib import Path
from typing import Annotated

import typer

from sepsi.cli.console import SiteOption, note, progress


def train(
    paths: list[Path],
    output: Annotated[Path, typer.Option("--output", "-o", help="The model's folder.")],
    recipe: str = "sepsi",
    test: Annotated[list[Path] | None, typer.Option()] = None,
    site: SiteOption = None,
    replace: Annotated[bool, typer.Option("--replace")] = False,
) -> None:
    """Train a model on labelled stays."""
    from sepsi.site import load_site
    from sepsi.training import fitting
    from sepsi.training.cohort import paper_cohort
    from sepsi.training.folder import check_destination, save
    from sepsi.training.recipes import RECIPES
    from sepsi.training.sources import load_dataset

    check_destination(output, replace)
    data, _ = load_dataset(paths, load_site(site), progress)
    eligible, flow = paper_cohort(data)
    trained = fitting.train(data.select(eligible), RECIPES[recipe], flow, progress)
    if test:
        trained = fitting.with_test_results(trained, load_dataset(test, load_site(site))[0])
    save(trained, output)
    note(f"Wrote {output}.")
