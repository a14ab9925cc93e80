"""What `train`, `evaluate` and `calibrate` share: their data, and the folder of a new model."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sepsi.cli.console import note, progress
from sepsi.errors import InputError
from sepsi.runtime.words import counted

if TYPE_CHECKING:
    from sepsi.clinical.scores.rule import Population
    from sepsi.site import Site
    from sepsi.training.cohorts.dataset import Dataset
    from sepsi.training.fitting.folder import Trained


class Ages(StrEnum):
    ADULTS = "adults"
    CHILDREN = "children"

    @property
    def population(self) -> "Population":
        return "adults" if self is Ages.ADULTS else "children"


class Sepsis(StrEnum):
    SEPSIS3 = "sepsis3"
    ASE = "ase"
    ICD = "icd"


DEFINITION_HELP = "Sepsis-3, the CDC's Adult Sepsis Event, or diagnosis codes."
DefinitionOption = Annotated[
    Sepsis | None,
    typer.Option(
        case_sensitive=False,
        help=f"{DEFINITION_HELP} By default a file's own labels, or the codes.",
    ),
]
PathsArgument = Annotated[
    list[Path],
    typer.Argument(help="FHIR, HL7 v2, CSV, Parquet or .psv files, or folders of them."),
]
LabelsOption = Annotated[
    Path | None,
    typer.Option("--labels", help="A CSV of encounter,sepsis,onset that overrides the data's."),
]
ModelOption = Annotated[
    str, typer.Option("--model", metavar="MODEL", help="A model's folder, or a shipped one's name.")
]
FolderOption = Annotated[Path, typer.Option("--output", "-o", help="The new model's folder.")]
ReplaceOption = Annotated[bool, typer.Option("--replace", help="Overwrite a model in that folder.")]


def read_dataset(
    paths: list[Path], site: "Site", labels: Path | None = None, definition: Sepsis | None = None
) -> "Dataset":
    from sepsi.training.cohorts.labels import apply_labels
    from sepsi.training.cohorts.loading import load_dataset

    if labels and not labels.exists():
        raise InputError(f"{labels} does not exist.")
    data, rejected = load_dataset(paths, site, progress, definition.value if definition else None)
    stays, values = counted(len(data.stays), "stay"), counted(len(data.measurements), "value")
    note(f"Read {stays} with {values}.")
    for reason, count in rejected.most_common():
        note(f"  Not used: {count:,} {reason.replace('_', ' ')}.")
    if labels:
        data, unmatched = apply_labels(data, labels, site.named_zone)
        note(data.sources[-1])
        if unmatched:
            note(f"Warning: the data have no encounter for {unmatched:,} of its labels.")
    return data


def save_model(trained: "Trained", folder: Path) -> None:
    from sepsi.training.fitting.folder import README_FILE, save
    from sepsi.training.report import number

    save(trained, folder)
    card = trained.model.card
    note(f"Threshold {card.threshold}, for {card.threshold_basis}.")
    if card.reliable:
        for name, result in card.results.items():
            hourly = result["hourly"]
            note(
                f"{name.replace('_', ' ').capitalize()}, hour by hour: "
                f"same-hour AUROC {number(hourly['same_hour_auroc'])}, "
                f"pooled AUROC {number(hourly['auroc'])}, "
                f"sensitivity {number(hourly['sensitivity'], '.1%')}, "
                f"specificity {number(hourly['specificity'], '.1%')}."
            )
    else:
        note(f"Warning: {card.limits[0]}")
    if card.alerting == "unvalidated":
        note(f"It is unvalidated in {card.population}, so it raises no alerts.")
    note(f"Wrote {card.name} version {card.version}; see {folder / README_FILE}.")
