"""`sepsi score`."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sepsi.cli.console import SiteOption, note, output_file, progress
from sepsi.errors import InputError, ModelError

if TYPE_CHECKING:
    from sepsi.clinical.stays.cohort import Cohort
    from sepsi.risk.scorer import Scorer
    from sepsi.site import Site


def score(
    paths: Annotated[
        list[Path],
        typer.Argument(
            help="FHIR Bundles, NDJSON (plain or gzip), .psv files, or folders of them."
        ),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The CSV file; - for stdout.")],
    inputs: Annotated[
        bool, typer.Option("--inputs", help="Add each signal's value as carried to the hour.")
    ] = False,
    model: Annotated[
        Path | None,
        typer.Option("--model", metavar="FOLDER", help="Score with a trained model as the lead."),
    ] = None,
    site: SiteOption = None,
) -> None:
    """Score every hour of the stays in some files. Needs no server or database."""
    from sepsi.alerts.decisions import decide
    from sepsi.alerts.policy import Policy
    from sepsi.clinical.hours import LONGEST_STAY, Hours
    from sepsi.reports.score_table import write_scores
    from sepsi.runtime.parallel import in_parallel
    from sepsi.site import load_site

    hospital = load_site(site)
    scorer, policy = _scorer(model, hospital), Policy(hospital)
    cohorts = read_cohorts(paths, output, hospital)

    def batches() -> Iterator[Hours]:
        for cohort in cohorts:
            for hours in Hours.batches(cohort.stays, cohort.measurements):
                if cut := (hours.timeline.first_hour > hours.timeline.admission_hour).sum():
                    note(
                        f"Stays longer than {LONGEST_STAY // 24} days: {cut:,}. Only their end is "
                        "scored; look for a mistyped date."
                    )
                yield hours

    with output_file(output) as stream:
        decided = in_parallel(partial(decide, scorer, policy), batches())
        rows = write_scores(stream, scorer, decided, inputs)
    stays = sum(len(cohort.stays) for cohort in cohorts)
    values = sum(len(cohort.measurements) - cohort.rejected["no_stay"] for cohort in cohorts)
    note(f"Scored {rows:,} hours of {stays:,} stays from {values:,} values.")


def read_cohorts(paths: list[Path], output: Path, site: "Site") -> list["Cohort"]:
    """Says what could not be used."""
    from sepsi.sources.files import is_input, load

    if is_input(output, paths):
        raise InputError(f"{output} is both an input and the output.")
    cohorts = load(paths, site, progress)
    rejected = sum((cohort.rejected for cohort in cohorts), Counter[str]())
    if rejected:
        reasons = (
            f"{count:,} {reason.replace('_', ' ')}" for reason, count in rejected.most_common()
        )
        note(f"Not used: {', '.join(reasons)}.")
    for cohort in cohorts:
        for line in cohort.notes:
            note(line)
    if ageless := sum(cohort.counts["unknown_age"] for cohort in cohorts):
        note(f"Stays of unknown age, which are scored as adults': {ageless:,}.")
    if not any(cohort.stays for cohort in cohorts):
        raise InputError(
            "No hospital stay was found. The files need an Encounter with a subject, of a class "
            "that the site file does not ignore (by default: "
            f"{', '.join(type(site.encounters)().ignored_classes)})."
        )
    return cohorts


def _scorer(folder: Path | None, site: "Site") -> "Scorer":
    """A trained model takes the column of the shipped one of its name."""
    from sepsi.clinical.scores import RULES
    from sepsi.risk.card import read_folder
    from sepsi.risk.model import Model, shipped_models
    from sepsi.risk.scorer import Scorer

    if folder is None:
        return Scorer(shipped_models(), site)
    card, weights = read_folder(folder)
    if card.classes or card.population != "adults" or card.name in RULES:
        raise ModelError(f"{card.name} cannot lead: the lead is an hourly model for adults.")
    return Scorer([*shipped_models(), Model(card, weights)], site, lead=card.name)
