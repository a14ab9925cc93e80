"""The same trees for input without missing values, which XGBoost walks much faster.

At each split a missing value goes either left or right. Here the split reads a copy of its feature
in which gaps are filled with the lowest or the highest number, so every row takes the same path.
"""

from typing import TYPE_CHECKING

import msgspec
import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from xgboost import Booster

_FAR = np.finfo(np.float32).max
_ROWS_AT_A_TIME = 2000  # so that the copies stay in the processor's cache


class Gapless:
    def __init__(self, booster: "Booster") -> None:
        document = msgspec.json.decode(booster.save_raw("json"))
        learner = document["learner"]
        trees = learner["gradient_booster"]["model"]["trees"]
        width = booster.num_features()
        reads = [
            np.add(each["split_indices"], width * np.array(each["default_left"])) for each in trees
        ]
        copies = np.unique(np.concatenate(reads))
        self._feature, self._first_low = copies % width, np.searchsorted(copies, width)
        for tree, read in zip(trees, reads, strict=True):
            tree["split_indices"] = np.searchsorted(copies, read).tolist()
            tree["tree_param"]["num_feature"] = str(len(copies))
        learner["learner_model_param"]["num_feature"] = str(len(copies))
        learner["feature_names"] = learner["feature_types"] = []
        self._booster = type(booster)(
            {"nthread": 1}, model_file=bytearray(msgspec.json.encode(document))
        )

    def margin(self, matrix: NDArray[np.float32]) -> NDArray[np.float32]:
        margin = np.empty(len(matrix), np.float32)
        for start in range(0, len(matrix), _ROWS_AT_A_TIME):
            rows = slice(start, start + _ROWS_AT_A_TIME)
            columns = matrix.T[self._feature, rows]
            high, low = columns[: self._first_low], columns[self._first_low :]
            np.fmin(high, _FAR, out=high)
            np.fmax(low, -_FAR, out=low)
            margin[rows] = self._booster.inplace_predict(columns.T, predict_type="margin")
        return margin
