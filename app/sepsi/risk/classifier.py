"""A small classifier as plain JSON, evaluated in numpy, so that no model needs a pickle."""

from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from sepsi.clinical.arrays import Floats

_ROWS_AT_ONCE = 2000  # bounds the table of rows by support vectors


class Classifier(msgspec.Struct, frozen=True, kw_only=True):
    """A weighted sum of one layer's outputs. It answers the calls that an XGBoost booster does."""

    layer: Literal["none", "radial", "polynomial", "logistic"]
    width: int  # of the feature set
    columns: list[int]  # the features that it uses
    centre: list[float]
    scale: list[float]
    units: list[list[float]] = []  # support vectors, or the hidden units' weights
    biases: list[float] = []  # of the hidden units
    gamma: float = 1.0
    degree: int = 1
    weights: list[float]
    intercept: float

    @classmethod
    def load(cls, weights: bytes) -> "Classifier":
        """Raises ValueError unless the parts fit each other."""
        try:
            classifier = msgspec.json.decode(weights, type=cls)
            classifier.inplace_predict(np.zeros((1, classifier.width)))
        except (msgspec.DecodeError, IndexError) as error:
            raise ValueError from error
        return classifier

    def save_raw(self, raw_format: str) -> bytes:
        return msgspec.json.encode(self)

    def num_features(self) -> int:
        return self.width

    def inplace_predict(self, matrix: NDArray[Any], predict_type: str = "margin") -> Floats:
        """The raw output; NaN for a row that lacks a feature."""
        standard = (matrix[:, self.columns].astype(np.float64) - self.centre) / self.scale
        margin, units = np.full(len(matrix), np.nan), np.array(self.units)
        known = np.flatnonzero(~np.isnan(standard).any(axis=1))
        for rows in np.array_split(known, len(known) // _ROWS_AT_ONCE + 1):
            margin[rows] = self._outputs(standard[rows], units) @ self.weights + self.intercept
        return margin

    def _outputs(self, rows: Floats, units: Floats) -> Floats:
        outputs = rows if self.layer == "none" else rows @ units.T
        match self.layer:
            case "radial":
                distance = (rows**2).sum(axis=1)[:, None] - 2 * outputs + (units**2).sum(axis=1)
                outputs = np.exp(-self.gamma * distance)
            case "polynomial":
                outputs = (self.gamma * outputs + 1) ** self.degree
            case "logistic":
                outputs = (1 + np.tanh((outputs + self.biases) / 2)) / 2
        return outputs
