"""The paediatric triage model: a probability for each outcome, and the stepwise choice of one."""

from collections.abc import Mapping

import numpy as np

from sepsi.clinical.arrays import Floats, Ints
from sepsi.errors import ModelError
from sepsi.risk.card import Card, check_weights
from sepsi.risk.model import Model
from sepsi.risk.scorer import DECIMALS
from sepsi.triage.variables import NONE

TRIAGE = "triage"  # the model's name, its recipe and its feature set


def choose(probabilities: Floats, classes: Mapping[str, float | None]) -> Ints:
    """The first class to reach its threshold; or else the likeliest of those that have none."""
    thresholds = np.array(list(classes.values()), float)
    reached = probabilities >= thresholds
    likeliest = np.where(np.isnan(thresholds), probabilities, -1).argmax(axis=1)
    chosen: Ints = np.where(reached.any(axis=1), reached.argmax(axis=1), likeliest)
    return chosen


class TriageModel:
    """A matrix has one column for each of the card's features, with NaN for the unknown."""

    def __init__(self, card: Card, weights: bytes) -> None:
        check_weights(card, weights)
        if card.name != TRIAGE or card.feature_set != TRIAGE or NONE not in card.classes:
            raise ModelError(f"Model {card.name} is not a triage model.")
        import xgboost  # slow to import, and most commands never need it

        self.card, self.weights, self.classes = card, weights, list(card.classes)
        try:
            self.booster = xgboost.Booster(model_file=bytearray(weights))
            fits = self.predict(np.zeros((1, len(card.features)))).shape == (1, len(self.classes))
        except ValueError:
            fits = False
        if not fits:
            raise ModelError(f"The weights of model {card.name} do not fit its card.")

    def predict(self, matrix: Floats) -> Floats:
        return np.asarray(self.booster.inplace_predict(matrix), np.float64).round(DECIMALS)

    def shap(self, matrix: Floats) -> Floats:
        """By row, class and feature: exact shares of the log-odds of that class against `none`."""
        import xgboost

        shares = self.booster.predict(xgboost.DMatrix(matrix), pred_contribs=True)[:, :, :-1]
        return np.asarray(shares - shares[:, [self.classes.index(NONE)]], np.float64)


def any_model(card: Card, weights: bytes) -> Model | TriageModel:
    return TriageModel(card, weights) if card.name == TRIAGE else Model(card, weights)
