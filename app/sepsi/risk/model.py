"""A trained model: a folder with XGBoost's own JSON and a card that describes it."""

import hashlib
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from sepsi.bundled import bundled
from sepsi.clinical.arrays import Floats
from sepsi.clinical.hours import Hours
from sepsi.clinical.measurements import Measurements
from sepsi.clinical.scores.rule import Population
from sepsi.clinical.stays import Stay
from sepsi.errors import ModelError
from sepsi.risk.features import FeatureSet, tabulate
from sepsi.risk.paper_features import paper_features

FEATURE_SETS: dict[str, FeatureSet] = {"paper": paper_features}
CARD_FILE, WEIGHTS_FILE = "card.json", "model.ubj"


class Card(msgspec.Struct, frozen=True, kw_only=True):
    format: int = 1
    name: str  # the score's name, such as "sepsi"
    version: str
    label: str
    predicts: str  # the event whose probability it gives
    population: Population = "adults"
    feature_set: str
    features: list[str]
    checksum: str  # SHA-256 of the weights
    threshold: float
    trained_on: dict[str, Any] = {}
    never_saw: list[str] = []
    results: dict[str, Any] = {}
    limits: list[str] = []


class Model:
    def __init__(self, card: Card, weights: bytes) -> None:
        if hashlib.sha256(weights).hexdigest() != card.checksum:
            raise ModelError(f"The weights of model {card.name} do not match its card's checksum.")
        if card.feature_set not in FEATURE_SETS:
            raise ModelError(f"Model {card.name} needs unknown features, {card.feature_set}.")
        self.card, self.weights = card, weights
        self._features = FEATURE_SETS[card.feature_set]
        nobody = Hours.of([Stay("", "", 0)], Measurements.join([]))
        if tabulate(self._features, nobody).names != card.features:
            raise ModelError(
                f"Model {card.name} was trained on other features than this release's."
            )
        import xgboost  # slow to import, and most commands never need it

        self._booster = xgboost.Booster(model_file=bytearray(weights))

    @classmethod
    def load(cls, folder: Path) -> "Model":
        try:
            card = msgspec.json.decode((folder / CARD_FILE).read_bytes(), type=Card)
            return cls(card, (folder / WEIGHTS_FILE).read_bytes())
        except (OSError, msgspec.DecodeError) as error:
            raise ModelError(f"{folder} is not a model folder: {error}") from None

    def predict(self, hours: Hours) -> Floats:
        matrix = tabulate(self._features, hours).matrix
        return np.asarray(self._booster.inplace_predict(matrix), dtype=np.float64)


def shipped_models() -> list[Model]:
    return [Model.load(card.parent) for card in sorted(bundled("models").glob(f"*/{CARD_FILE}"))]
