"""Named sets of features. A model's card names a set, and the features of it that it takes.

Sites keep the models that they trained, so a released feature never changes its meaning: a changed
one gets a new name. A set may gain features.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepsi.clinical.arrays import Floats
from sepsi.clinical.hours import Hours


class Feature(NamedTuple):
    name: str
    about: str  # the signal or fact that it describes; explanations are grouped by this
    compute: Callable[[], Floats]  # called only for a model that takes it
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
    charting: list[bool]


def names_of(features: FeatureSet) -> list[str]:
    return [feature.name for feature in features(Hours.none())]


def tabulate(
    features: FeatureSet, hours: Hours, names: Sequence[str] | None = None
) -> FeatureTable:
    """The named features in that order, or else the whole set."""
    offered = {feature.name: feature for feature in features(hours)}
    chosen = [offered[name] for name in (offered if names is None else names)]
    columns = np.empty((len(chosen), len(hours)), np.float32)
    for column, feature in zip(columns, chosen, strict=True):
        column[:] = feature.compute()
    return FeatureTable(
        [feature.name for feature in chosen],
        [feature.about for feature in chosen],
        columns.T,
        [feature.says for feature in chosen],
        [feature.charting for feature in chosen],
    )
