"""A model's card: what it takes, how its output becomes a probability, and where it alerts."""

import hashlib
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np

from sepsi.clinical.arrays import Floats, Ints
from sepsi.clinical.scores.rule import Population
from sepsi.errors import ModelError
from sepsi.risk.arrivals import Arrivals

CARD_FILE, WEIGHTS_FILE, CLASSIFIER_FILE = "card.json", "model.ubj", "classifier.json"
FORMAT = 1  # rises only when an earlier release would misread a card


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


class Thresholds(NamedTuple):
    """None where the model raises no alert of that priority."""

    high: float | None
    review: float | None


class SettingThresholds(msgspec.Struct, frozen=True):
    high: float
    review: float
    basis: str = ""  # how they were chosen
    validated: bool = True  # false when no patients of that setting were there to try them on
    results: dict[str, Any] = {}


class Card(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    name: str  # the score's name, such as "sepsi"
    version: str
    label: str
    predicts: str  # the event whose probability it gives
    population: Population = "adults"
    feature_set: str
    features: list[str]  # of that set, in the order that the weights take them
    kind: Literal["trees", "classifier"] = "trees"  # XGBoost's, or a `Classifier`
    checksum: str  # SHA-256 of the weights
    threshold: float
    threshold_basis: str = ""  # how the threshold was chosen
    # By care setting. Without them, `threshold` is `high` everywhere.
    settings: dict[str, SettingThresholds] = {}
    # "off": only with a threshold from the site file. "unvalidated": never, since it has not been
    # tried on enough labelled stays of its population.
    alerting: Literal["on", "off", "unvalidated"] = "on"
    arrivals: Arrivals | None = None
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

    def thresholds_for(self, setting: str, of_site: float | None) -> Thresholds:
        """For the lead model in a care setting. A site's own threshold is `high` in all of them."""
        high, own = self.threshold_in_force(of_site), self.settings.get(setting)
        if high is None or own is None:
            return Thresholds(high, None)
        high = own.high if of_site is None else of_site
        return Thresholds(high, min(own.review, high))

    def recalibrated(self, calibration: Calibration, threshold: float, basis: str) -> "Card":
        """`threshold` becomes `high` in every setting, and `review` holds for the same hours."""
        margins = np.linspace(-30, 30, 6001)
        old, new = self.calibration.probability(margins), calibration.probability(margins)
        settings = {
            name: SettingThresholds(
                threshold,
                min(round(float(np.interp(own.review, old, new)), 6), threshold),
                f"`high` is the model's threshold; `review` is carried over from {self.version}",
                validated=False,
            )
            for name, own in self.settings.items()
        }
        return msgspec.structs.replace(
            self,
            calibration=calibration,
            threshold=threshold,
            threshold_basis=basis,
            settings=settings,
        )


def read_folder(folder: Path) -> tuple[Card, bytes]:
    try:
        card = msgspec.json.decode((folder / CARD_FILE).read_bytes(), type=Card)
        return card, (folder / card.weights_file).read_bytes()
    except (OSError, msgspec.DecodeError) as error:
        raise ModelError(f"{folder} is not a model folder: {error}") from None


def check_weights(card: Card, weights: bytes) -> None:
    if card.format > FORMAT:
        raise ModelError(f"Model {card.name} is from a later release. Upgrade Sepsi.")
    if hashlib.sha256(weights).hexdigest() != card.checksum:
        raise ModelError(f"The weights of model {card.name} do not match its card's checksum.")
