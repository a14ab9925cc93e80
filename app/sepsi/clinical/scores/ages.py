"""Picks each hour's row from a table of limits by age."""

from collections.abc import Mapping, Sequence

import numpy as np

from sepsi.clinical.arrays import Floats, Ints
from sepsi.clinical.hours import ADULT_AGE, Hours

ADULT = 12 * ADULT_AGE
AgeTable = Mapping[float, Sequence[float]]  # each row under its first age in months, ascending


def row_by_age(hours: Hours, table: AgeTable) -> Ints:
    """A child who turns 18 during the stay keeps the oldest children's row."""
    rows = np.full(len(hours), len(table) - 1)
    if hours.child.any():
        months = np.clip(hours.age_in_months[hours.child].round(6), 0, ADULT - 1)
        rows[hours.child] = np.searchsorted(list(table), months, side="right") - 1
    return rows


def by_age(hours: Hours, table: AgeTable) -> Floats:
    """One array of limits for each of the table's columns."""
    return np.array(list(table.values()), np.float64).T.take(row_by_age(hours, table), axis=1)
