"""The paper's protocol: each stay is represented by one window."""

import numpy as np

from sepsi.clinical.arrays import Ints
from sepsi.training.cohorts.dataset import Dataset

PARETO_SHAPE = 20  # type II with scale 1; the draw is read as a fraction of the stay


def window_rows(data: Dataset, random: np.random.Generator) -> Ints:
    """The row of `data.hours` that ends each stay's window: the onset, or a random early hour."""
    drawn = np.floor(random.pareto(PARETO_SHAPE, len(data.stays)) * data.row_count)
    offset = np.where(data.septic, data.to_onset[data.first_row], drawn)
    rows: Ints = data.first_row + np.clip(offset, 0, data.row_count - 1).astype(int)
    return rows


def evaluation_rows(data: Dataset) -> Ints:
    """The same windows for every model and run."""
    return window_rows(data, np.random.default_rng(0))
