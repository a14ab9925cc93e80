"""A model's folder: card, weights, a readable card, and the fold models for `sepsi evaluate`."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from msgspec.structs import replace

from sepsi.errors import InputError, ModelError
from sepsi.risk.card import CARD_FILE, CLASSIFIER_FILE, WEIGHTS_FILE, Card
from sepsi.risk.model import Model, shipped_folders
from sepsi.training.report import render

README_FILE, REPORT_FILE = "README.md", "report.html"
_FOLD_FILES = "fold-?.ubj"


@dataclass(frozen=True)
class Trained:
    model: Model
    fold_weights: list[bytes]
    report: str | None = None  # of the study that chose its recipe

    def fold_models(self) -> list[Model]:
        """They share the model's calibration and threshold."""
        return [
            Model(replace(self.model.card, checksum=hashlib.sha256(weights).hexdigest()), weights)
            for weights in self.fold_weights
        ]


def versioned(card: Card) -> Card:
    """The version follows from all that decides a score or an alert, so a rebuild keeps it."""
    parts: list[object] = [card.checksum, card.calibration, card.threshold]
    if card.arrivals or card.settings:
        parts += [card.arrivals, {name: (s.high, s.review) for name, s in card.settings.items()}]
    decisive = msgspec.json.encode(parts)
    return replace(card, version=hashlib.sha256(decisive).hexdigest()[:12])


def open_model(name: str) -> Trained:
    """A model by its folder, or a shipped one by its name."""
    shipped = {folder.name: folder for folder in shipped_folders()}
    folder = Path(name)
    if not (folder / CARD_FILE).exists():
        if name not in shipped:
            raise ModelError(
                f"{name} is neither a model folder nor a shipped model ({', '.join(shipped)})."
            )
        folder = shipped[name]
    folds = sorted(folder.glob(_FOLD_FILES))
    return Trained(Model.load(folder), [path.read_bytes() for path in folds])


def check_destination(folder: Path, overwrite: bool) -> None:
    """Called before the long work, so that none of it is wasted."""
    if (folder / CARD_FILE).exists():
        if not overwrite:
            raise InputError(f"{folder} holds a model. Choose another folder, or add --replace.")
    elif folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder.")


def save(trained: Trained, folder: Path) -> None:
    card = trained.model.card
    files = {
        **{f"fold-{n}.ubj": weights for n, weights in enumerate(trained.fold_weights, 1)},
        README_FILE: render("card.md", card=card).encode(),
        **({REPORT_FILE: trained.report.encode()} if trained.report else {}),
        card.weights_file: trained.model.weights,
    }
    write_folder(folder, card, files)


def write_folder(folder: Path, card: Card, files: dict[str, bytes]) -> None:
    files = files | {CARD_FILE: msgspec.json.format(msgspec.json.encode(card), indent=1) + b"\n"}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".", dir=folder) as drafts:
            for name, content in files.items():
                Path(drafts, name).write_bytes(content)
            optional = {WEIGHTS_FILE, CLASSIFIER_FILE, REPORT_FILE} - files.keys()
            for stale in [*folder.glob(_FOLD_FILES), *(folder / name for name in optional)]:
                stale.unlink(missing_ok=True)
            for name in files:
                Path(drafts, name).replace(folder / name)
    except OSError as error:
        raise InputError(f"Cannot write {folder}: {error.strerror}.") from None
