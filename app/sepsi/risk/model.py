"""A trained model: a folder with weights, never pickled, and a card that describes them."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from sepsi.clinical.arrays import Bools, Floats, Ints
from sepsi.clinical.hours import Hours
from sepsi.clinical.scores.rule import Population
from sepsi.errors import ModelError
from sepsi.risk.classifier import Classifier
from sepsi.risk.features.can_sofa import can_sofa_features
from sepsi.risk.features.feature import FeatureSet, tabulate
from sepsi.risk.features.paper import paper_features
from sepsi.risk.features.plus import plus_features
from sepsi.risk.features.variability import VARIABILITY_SETS
from sepsi.risk.gapless import Gapless
from sepsi.runtime.bundled import bundled

FEATURE_SETS: dict[str, FeatureSet] = {
    "paper": paper_features,
    "plus": plus_features,
    "can_sofa": can_sofa_features,
    **VARIABILITY_SETS,
}
CARD_FILE, WEIGHTS_FILE, CLASSIFIER_FILE = "card.json", "model.ubj", "classifier.json"
_MANY_ROWS = 10_000  # enough to repay rewriting the trees
MOST_CONTRIBUTORS = 5


class Calibration(msgspec.Struct, frozen=True):
    """A rising curve from the trees' raw output to log-odds, so that it keeps their ranking.

    This is beta calibration (Kull et al. 2017). With no bend it is Platt's straight line.
    """

    slope: float = 1.0
    intercept: float = 0.0
    bend: float = 0.0  # the slope turns from `slope` at low outputs to `slope + bend` at high ones

    def log_odds(self, margin: Floats) -> Floats:
        return self.slope * margin + self.bend * np.logaddexp(0, margin) + self.intercept

    def slope_between(self, start: Floats, end: Floats) -> Floats:
        """Scales parts of the raw output, so that they add up to the change in log-odds."""
        end = np.where(np.abs(end - start) < 1e-6, start + 1e-6, end)
        return (self.log_odds(end) - self.log_odds(start)) / (end - start)

    def probability(self, margin: Floats) -> Floats:
        with np.errstate(invalid="ignore"):  # NaN, where a model withholds its score
            probability: Floats = np.exp(-np.logaddexp(0, -self.log_odds(margin)))
        return probability


class InputRange(msgspec.Struct, frozen=True):
    """A signal's carried value over the training hours."""

    deciles: list[float]  # the nine inner edges; they repeat where one value is common
    shares: list[float]  # of known values, in the ten bins that `bin_of` numbers
    low: float  # percentile 0.1
    high: float  # percentile 99.9
    missing: float  # share of hours

    def bin_of(self, values: Floats) -> Ints:
        return np.searchsorted(self.deciles, values)


class Contributor(msgspec.Struct, frozen=True):
    about: str  # a signal's name, or a fact such as "age"
    weight: float  # log-odds: the sum of its features' SHAP values
    says: str = ""  # the wording of the feature that adds most, from `Feature.says`
    value: float = np.nan  # that feature's


class Card(msgspec.Struct, frozen=True, kw_only=True):
    format: int = 1
    name: str  # the score's name, such as "sepsi"
    version: str
    label: str
    predicts: str  # the event whose probability it gives
    population: Population = "adults"
    feature_set: str
    features: list[str]
    kind: Literal["trees", "classifier"] = "trees"  # XGBoost's, or a `Classifier`
    checksum: str  # SHA-256 of the weights
    threshold: float
    threshold_basis: str = ""  # how the threshold was chosen
    # "off": only with a threshold from the site file. "unvalidated": never, since it has not been
    # tried on enough labelled stays of its population.
    alerting: Literal["on", "off", "unvalidated"] = "on"
    calibration: Calibration = Calibration()
    reliable: bool = True  # false when it was fitted or calibrated on too few cases
    method: str = ""
    trained_on: dict[str, Any] = {}
    never_saw: list[str] = []
    results: dict[str, Any] = {}
    limits: list[str] = []
    inputs: dict[str, InputRange] = {}  # by signal
    classes: dict[str, float | None] = {}  # triage only: in order, with any threshold

    @property
    def weights_file(self) -> str:
        return WEIGHTS_FILE if self.kind == "trees" else CLASSIFIER_FILE

    def threshold_in_force(self, of_site: float | None) -> float | None:
        """None when the model raises no alerts."""
        if self.alerting == "unvalidated":
            return None
        return self.threshold if of_site is None and self.alerting == "on" else of_site


def read_folder(folder: Path) -> tuple[Card, bytes]:
    try:
        card = msgspec.json.decode((folder / CARD_FILE).read_bytes(), type=Card)
        return card, (folder / card.weights_file).read_bytes()
    except (OSError, msgspec.DecodeError) as error:
        raise ModelError(f"{folder} is not a model folder: {error}") from None


def check_weights(card: Card, weights: bytes) -> None:
    if hashlib.sha256(weights).hexdigest() != card.checksum:
        raise ModelError(f"The weights of model {card.name} do not match its card's checksum.")


class Model:
    def __init__(self, card: Card, weights: bytes) -> None:
        check_weights(card, weights)
        if card.classes:
            raise ModelError(f"Model {card.name} is not an hourly score, which this needs.")
        if card.feature_set not in FEATURE_SETS:
            raise ModelError(f"Model {card.name} needs unknown features, {card.feature_set}.")
        self.card, self.weights = card, weights
        self._features = FEATURE_SETS[card.feature_set]
        if tabulate(self._features, Hours.none()).names != card.features:
            raise ModelError(
                f"Model {card.name} was trained on other features than this release's."
            )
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
        """The trees' raw output, before calibration."""
        matrix = tabulate(self._features, hours).matrix
        if len(matrix) >= _MANY_ROWS and self._gapless:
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

        table = tabulate(self._features, hours)
        raw = self._booster.predict(
            xgboost.DMatrix(table.matrix, nthread=1), pred_contribs=True
        ).astype(float)
        shap = (
            raw[:, :-1] * self.card.calibration.slope_between(raw[:, -1], raw.sum(axis=1))[:, None]
        )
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


def shipped_folders() -> list[Path]:
    return [card.parent for card in sorted(bundled("models").glob(f"*/{CARD_FILE}"))]


def shipped_models() -> list[Model]:
    return [Model.load(folder) for folder in shipped_folders()]
