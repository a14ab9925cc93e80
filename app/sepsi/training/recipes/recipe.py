"""What a way of training a model consists of."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xgboost
from numpy.typing import NDArray

from sepsi.clinical.arrays import Bools, Floats, Ints
from sepsi.clinical.scores.rule import Population
from sepsi.risk.card import Calibration
from sepsi.risk.classifier import Classifier
from sepsi.training.cohorts.dataset import Dataset


class Examples(NamedTuple):
    matrix: NDArray[np.float32]  # the recipe's features
    target: Floats
    weight: Floats
    stay: Ints  # index into the dataset's stays, so that copies of a stay share its fold
    names: list[str] | None = None  # of the matrix's columns, if they are not the whole feature set
    offset: Floats | None = None  # the log-odds from which fitting starts

    def of_stays(self, chosen: Bools) -> "Examples":
        rows = chosen[self.stay]
        matrix, target, weight, stay, names, offset = self
        offset = None if offset is None else offset[rows]
        return Examples(matrix[rows], target[rows], weight[rows], stay[rows], names, offset)


def uncalibrated(margin: Floats, label: Bools) -> Calibration:
    return Calibration()


@dataclass(frozen=True, kw_only=True)
class Recipe:
    name: str
    label: str
    predicts: str
    method: str
    feature_set: str  # a key of FEATURE_SETS
    examples: Callable[[Dataset, np.random.Generator], Examples]  # sampling, copies and target
    fit: Callable[[Examples], xgboost.Booster | Classifier]
    # From every hour's raw output, predicted out of fold, and its label.
    calibrate: Callable[[Floats, Bools], Calibration] = uncalibrated
    held_out: float = 0.1  # share of stays kept from all fitting; may be 0
    population: Population = "adults"  # whom the model is served for
    alerts: bool = True  # by default
    limits: tuple[str, ...] = ()
