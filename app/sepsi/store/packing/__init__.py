"""The byte formats of what is stored packed. Only `store` may import this package.

Every packed value lies beside a `format` number. A format that has been released never changes:
a change is a new number, and the old ones stay readable.
"""

from collections.abc import Collection, Iterable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepsi.clinical.arrays import Ints
from sepsi.errors import DatabaseError


def require_known(what: str, found: Iterable[int], known: Collection[int]) -> None:
    if unknown := set(found).difference(known):
        raise DatabaseError(
            f"The database holds {what} in format {max(unknown)}, which a later release of Sepsi "
            "wrote. Upgrade."
        )


def split(array: NDArray[Any], starts: Ints) -> list[bytes]:
    """The bytes of a flat array, cut before each of the `starts`."""
    data, bounds = array.tobytes(), (np.append(starts, len(array)) * array.itemsize).tolist()
    return [data[start:end] for start, end in pairwise(bounds)]
