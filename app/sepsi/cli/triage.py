"""What `sepsi train` and `sepsi evaluate` do for the triage model, whose rows are visits."""

from pathlib import Path
from typing import Any

from sepsi.cli.console import note, progress
from sepsi.errors import InputError
from sepsi.risk.card import CARD_FILE, read_folder
from sepsi.site import Site
from sepsi.training.cohorts.columns import load_column_map
from sepsi.training.fitting.folder import README_FILE, write_folder
from sepsi.training.report import number, render
from sepsi.triage.model import TRIAGE, TriageModel
from sepsi.triage.training import evaluation, fitting
from sepsi.triage.training.dataset import Visits, load_visits
from sepsi.triage.variables import label_of


def open_triage_model(name: str) -> TriageModel | None:
    """None when the name is not that of a triage model's folder."""
    if not Path(name, CARD_FILE).exists():
        return None
    card, weights = read_folder(Path(name))
    return TriageModel(card, weights) if card.name == TRIAGE else None


def read_visits(
    paths: list[Path], site: Site, labels: Path | None, columns: Path | None, outcome: str | None
) -> Visits:
    visits = load_visits(paths, site, labels, load_column_map(columns, outcome), progress)
    for line in visits.notes:
        note(line)
    note(f"\n{'':32}{'Excluded':>10}{'Visits':>10}{'Adverse':>10}")
    for step in visits.flow:
        note("{reason:32}{excluded:>10,}{visits:>10,}{adverse:>10,}".format(**step))
    note("")
    return visits


def train(visits: Visits, candidates: int | None, folder: Path) -> None:
    model = fitting.train(visits, candidates or fitting.CANDIDATES, progress)
    card = model.card
    readme = render("triage_card.md", card=card).encode()
    write_folder(folder, card, {README_FILE: readme, card.weights_file: model.weights})
    _summarise(card.results["test"])
    if not card.reliable:
        note(f"Warning: {card.limits[0]}")
    note(f"Wrote {card.name} version {card.version}; see {folder / README_FILE}.")


def evaluate(model: TriageModel, visits: Visits) -> tuple[dict[str, Any], str]:
    card = model.card
    if unknown := set(visits.outcome.tolist()) - set(model.classes):
        raise InputError(f"The model has no class {', '.join(sorted(unknown))}.")
    warnings = [] if card.reliable else card.limits[:1]
    if absent := [name for name in card.features if name not in visits.variables]:
        warnings.append(f"These data lack the model's variables {', '.join(absent)}.")
    if visits.fingerprint(card.features) == card.trained_on.get("fingerprint"):
        visits = visits.select(fitting.split(visits, model.classes)[2])
        note(basis := "The model was trained on these data, so only their test part is used.")
    else:
        basis = "These results hold only if the model was trained on none of these visits."
    results, html = evaluation.report(model, visits, basis, warnings)
    _summarise(results)
    return results, html


def _summarise(results: dict[str, Any]) -> None:
    for name, each in results["classes"].items():
        note(
            f"{label_of(name)}, {each['cases']:,} of {results['visits']:,} visits: "
            f"AUROC {number(each['auroc']['value'])}, "
            f"sensitivity {number(each['sensitivity']['value'], '.1%')}, "
            f"specificity {number(each['specificity']['value'], '.1%')}, number needed to "
            f"evaluate {number(each['number_needed_to_evaluate']['value'], '.1f')}."
        )
