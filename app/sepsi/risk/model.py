"""A trained model: a folder with weights, never pickled, and a card that describes them."""

from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from sepsi.clinical.arrays import Bools, Floats
from sepsi.clinical.hours import Hours
from sepsi.errors import ModelError
from sepsi.risk.card import CARD_FILE, Card, check_weights, read_folder
from sepsi.risk.classifier import Classifier
from sepsi.risk.features.can_sofa import can_sofa_features
from sepsi.risk.features.feature import FeatureSet, names_of, tabulate
from sepsi.risk.features.paper import paper_features
from sepsi.risk.features.plus import plus_features
from sepsi.risk.features.plus_2 import plus_2_features
from sepsi.risk.features.variability import VARIABILITY_SETS
from sepsi.risk.gapless import Gapless
from sepsi.runtime.bundled import bundled

FEATURE_SETS: dict[str, FeatureSet] = {
    "paper": paper_features,
    "plus": plus_features,
    "plus_2": plus_2_features,
    "can_sofa": can_sofa_features,
    **VARIABILITY_SETS,
}
_MANY_ROWS = 60_000  # so many so far, and rewriting the trees is likely to be repaid
_FEW_ROWS = 200  # below which filling the gaps costs more than it saves
_WORTH_A_COPY = 0.97  # of the rows that differ from the one before
MOST_CONTRIBUTORS = 5


class Contributor(msgspec.Struct, frozen=True):
    about: str  # a signal's name, or a fact such as "age"
    weight: float  # log-odds: the sum of its features' SHAP values
    says: str = ""  # the wording of the feature that adds most, from `Feature.says`
    value: float = np.nan  # that feature's


class Model:
    def __init__(self, card: Card, weights: bytes) -> None:
        check_weights(card, weights)
        if card.classes:
            raise ModelError(f"Model {card.name} is not an hourly score, which this needs.")
        if card.feature_set not in FEATURE_SETS:
            raise _from_a_later_release(card, f"the feature set {card.feature_set}")
        self.card, self.weights = card, weights
        self._rows_so_far = 0
        self._features = FEATURE_SETS[card.feature_set]
        if unknown := sorted({*card.features} - {*names_of(self._features)}):
            raise _from_a_later_release(card, f"the features {', '.join(unknown)}")
        if card.arrivals and not card.arrivals.curves.keys() <= {*card.features}:
            raise ModelError(f"Model {card.name} has a curve for a feature that it does not take.")
        import xgboost  # slow to import, and most commands never need it

        try:
            self._booster = (
                xgboost.Booster(model_file=bytearray(weights))
                if card.kind == "trees"
                else Classifier.load(weights)
            )
        except ValueError:
            raise ModelError(f"The weights of model {card.name} cannot be read.") from None
        if isinstance(self._booster, xgboost.Booster):
            # Callers run batches side by side. OpenMP's own threads stall on a busy machine.
            self._booster.set_param({"nthread": 1})
        if self._booster.num_features() != len(card.features):
            raise ModelError(f"The weights of model {card.name} do not fit its card's features.")

    @classmethod
    def load(cls, folder: Path) -> "Model":
        return cls(*read_folder(folder))

    def predict(self, hours: Hours) -> Floats:
        return self.card.calibration.probability(self.margin(hours))

    def margin(self, hours: Hours) -> Floats:
        """The raw output, before calibration."""
        table, arrivals = tabulate(self._features, hours, self.card.features), self.card.arrivals
        margin = self._of_changed_rows(table.matrix)
        return margin + arrivals.margin(table, hours.setting) if arrivals else margin

    def _of_changed_rows(self, matrix: NDArray[np.float32]) -> Floats:
        """Between a ward's rounds, most hours have the very features of the hour before."""
        bits, changed = matrix.T.view(np.uint32), np.ones(len(matrix), bool)
        changed[1:] = (bits[:, 1:] != bits[:, :-1]).any(axis=0)
        if changed.sum() >= _WORTH_A_COPY * len(matrix):
            return self._of_weights(matrix)
        margin = self._of_weights(matrix.T.compress(changed, axis=1).T)
        return np.asarray(margin.take(changed.cumsum() - 1))

    def _of_weights(self, matrix: NDArray[np.float32]) -> Floats:
        self._rows_so_far += len(matrix)
        if self._rows_so_far >= _MANY_ROWS and len(matrix) >= _FEW_ROWS and self._gapless:
            return self._gapless.margin(matrix).astype(np.float64)
        return np.asarray(self._booster.inplace_predict(matrix, predict_type="margin"), np.float64)

    @cached_property
    def _gapless(self) -> Gapless | None:
        return None if isinstance(self._booster, Classifier) else Gapless(self._booster)

    def explain(self, hours: Hours) -> list[list[Contributor]]:
        """For each row, what raises its risk most, largest first. Far slower than `predict`."""
        if not len(hours) or isinstance(self._booster, Classifier):
            return [[] for _ in range(len(hours))]
        import xgboost

        table = tabulate(self._features, hours, self.card.features)
        raw = self._booster.predict(
            xgboost.DMatrix(table.matrix, nthread=1), pred_contribs=True
        ).astype(float)
        if arrivals := self.card.arrivals:
            parts = arrivals.parts(table, hours.setting)
            raw[:, -1] += arrivals.margin(table, hours.setting) - sum(parts.values())
            for column, part in parts.items():
                raw[:, column] += part
        shap = (
            raw[:, :-1] * self.card.calibration.slope_between(raw[:, -1], raw.sum(axis=1))[:, None]
        )
        shap[np.isnan(table.matrix) & table.charting] = 0  # a timing that is unknown is no reason
        groups = list(dict.fromkeys(table.about))
        member = np.equal.outer(groups, table.about)
        weights = (shap @ member.T).round(4)
        largest = np.argsort(-weights, axis=1, kind="stable")[:, :MOST_CONTRIBUTORS]
        leading = np.where(member[largest], shap[:, None], -np.inf).argmax(axis=2)
        return [
            [
                Contributor(groups[at], row[at], table.says[feature], float(values[feature]))
                for at, feature in zip(order, features, strict=True)
                if row[at] > 0
            ]
            for row, order, features, values in zip(
                weights.tolist(), largest, leading, table.matrix, strict=True
            )
        ]

    def unusual(self, hours: Hours) -> dict[str, Bools]:
        """By signal, the rows whose value lies outside nearly all of the training data."""
        marks = {}
        for name, usual in self.card.inputs.items():
            value = hours.last(name)
            marks[name] = (value < usual.low) | (value > usual.high)
        return marks


def _from_a_later_release(card: Card, needs: str) -> ModelError:
    return ModelError(f"Model {card.name} needs {needs}, which this release lacks. Upgrade Sepsi.")


def shipped_folders() -> list[Path]:
    return [card.parent for card in sorted(bundled("models").glob(f"*/{CARD_FILE}"))]


def shipped_models() -> list[Model]:
    return [Model.load(folder) for folder in shipped_folders()]
