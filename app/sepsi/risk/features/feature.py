"""Named sets of features. A model's card says which set it was trained on."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepsi.clinical.arrays import Floats
from sepsi.clinical.hours import Hours


class Feature(NamedTuple):
    name: str
    about: str  # the signal or fact that it describes; explanations are grouped by this
    values: Floats
    direction: int = 0  # 1: a higher value may only raise the risk; -1: only lower it
    # How an explanation words it: {value} is in the unit of `about`, {number} has no unit.
    says: str = ""
    charting: bool = False  # it tells when or how often something was measured


FeatureSet = Callable[[Hours], Iterator[Feature]]


class FeatureTable(NamedTuple):
    names: list[str]
    about: list[str]
    matrix: NDArray[np.float32]  # one row per stay-hour
    says: list[str]


def tabulate(features: FeatureSet, hours: Hours) -> FeatureTable:
    names, about, says, columns = [], [], [], []
    for feature in features(hours):
        names.append(feature.name)
        about.append(feature.about)
        says.append(feature.says)
        columns.append(feature.values.astype(np.float32))
    return FeatureTable(names, about, np.array(columns).T, says)
