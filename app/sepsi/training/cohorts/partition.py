"""Stratified splits that keep each patient's rows together."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepsi.clinical.arrays import Floats, Ints

SEED = 2019  # of every random choice in training, so that a rebuild gives the same model


def places(stratum: NDArray[Any], patient: NDArray[Any]) -> Floats:
    """A number in (0, 1) for each row, spread evenly over the patients of each stratum.

    A patient belongs to the lowest stratum among their rows.
    """
    names, person = np.unique(patient, return_inverse=True)
    lowest = np.full(len(names), np.inf)
    np.minimum.at(lowest, person, stratum)
    random, place = np.random.default_rng(0), np.empty(len(names))
    for each in np.unique(lowest):
        people = random.permutation(np.flatnonzero(lowest == each))
        place[people] = (np.arange(len(people)) + 0.5) / len(people)
    return place[person]


def folds(stratum: NDArray[Any], patient: NDArray[Any], count: int) -> list[tuple[Ints, Ints]]:
    """The rows to fit on and the rows to test on, for each fold."""
    fold = (places(stratum, patient) * count).astype(int)
    return [(np.flatnonzero(fold != n), np.flatnonzero(fold == n)) for n in np.unique(fold)]
