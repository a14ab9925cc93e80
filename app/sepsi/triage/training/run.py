"""Training a triage model into a folder, and evaluating the one in a folder."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from sepsi.errors import InputError
from sepsi.risk.card import CARD_FILE, Card, read_folder
from sepsi.training.cohorts.dataset import Progress
from sepsi.training.fitting.folder import README_FILE, write_folder
from sepsi.training.report import render
from sepsi.triage.model import TRIAGE, TriageModel
from sepsi.triage.training import evaluation, fitting
from sepsi.triage.training.dataset import Visits


def open_triage_model(name: str) -> TriageModel | None:
    """None when the name is not that of a triage model's folder."""
    if not Path(name, CARD_FILE).exists():
        return None
    card, weights = read_folder(Path(name))
    return TriageModel(card, weights) if card.name == TRIAGE else None


def train(visits: Visits, candidates: int | None, folder: Path, progress: Progress) -> Card:
    model = fitting.train(visits, candidates or fitting.CANDIDATES, progress)
    card = model.card
    readme = render("triage_card.md", "sepsi.triage.training", card=card).encode()
    write_folder(folder, card, {README_FILE: readme, card.weights_file: model.weights})
    return card


def evaluate(
    model: TriageModel, visits: Visits, note: Callable[[str], None]
) -> tuple[dict[str, Any], str]:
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
    return evaluation.report(model, visits, basis, warnings)
