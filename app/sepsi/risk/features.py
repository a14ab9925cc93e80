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


FeatureSet = Callable[[Hours], Iterator[Feature]]


class FeatureTable(NamedTuple):
    names: list[str]
    about: list[str]
    matrix: NDArray[np.float32]  # one row per stay-hour


def tabulate(features: FeatureSet, hours: Hours) -> FeatureTable:
    names, about, columns = [], [], []
    for feature in features(hours):
        names.append(feature.name)
        about.append(feature.about)
        columns.append(feature.values.astype(np.float32))
    return FeatureTable(names, about, np.array(columns).T)
