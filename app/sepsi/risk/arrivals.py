"""What vital signs, age and sex add to the trees' output outside intensive care.

A fever or a fast pulse says little where everyone is ill, and much at the hospital's door. The
difference is a curve for each sign. It is applied to the latest values in every hour, so nothing is
handed over as a stay goes on: results and history act through the trees.
"""

import msgspec
import numpy as np
from numpy.typing import NDArray

from sepsi.clinical.arrays import Floats
from sepsi.risk.features.feature import FeatureTable


class Curve(msgspec.Struct, frozen=True):
    """Straight between its points, and level beyond them."""

    at: list[float]
    adds: list[float]
    if_missing: float

    def __post_init__(self) -> None:
        if not self.at or len(self.at) != len(self.adds):
            raise ValueError("a curve needs one value for each of its points")

    def __call__(self, values: NDArray[np.floating]) -> Floats:
        return np.where(np.isnan(values), self.if_missing, np.interp(values, self.at, self.adds))


class Arrivals(msgspec.Struct, frozen=True):
    curves: dict[str, Curve]  # by feature; each adds 0 to the average arrival
    intercept: float
    shares: dict[str, float]  # of all this, by care setting; 0 in any other

    def margin(self, table: FeatureTable, setting: NDArray[np.str_]) -> Floats:
        share = self._share(setting)
        if not share.any():
            return share
        return sum(self.parts(table, setting).values(), self.intercept * share)

    def parts(self, table: FeatureTable, setting: NDArray[np.str_]) -> dict[int, Floats]:
        """By column of the table."""
        share, columns = self._share(setting), map(table.names.index, self.curves)
        return {
            column: share * curve(table.matrix[:, column])
            for column, curve in zip(columns, self.curves.values(), strict=True)
        }

    def _share(self, setting: NDArray[np.str_]) -> Floats:
        share = np.zeros(len(setting))
        for name, own in self.shares.items():
            share[setting == name] = own
        return share
