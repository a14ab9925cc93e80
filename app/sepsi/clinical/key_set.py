"""A set of hashed keys, for testing whole columns against."""

import numpy as np

from sepsi.clinical.arrays import Bools, Ints, run_starts


class KeySet:
    """`np.isin` for random keys of which few match: a sieve spares most of the searching."""

    def __init__(self, keys: Ints) -> None:
        self._keys = np.sort(keys)
        self._mask = (1 << (32 * len(keys)).bit_length()) - 1
        self._sieve = np.zeros(self._mask + 1, dtype=bool)
        self._sieve[keys & self._mask] = True

    def holds(self, keys: Ints) -> Bools:
        runs = run_starts(keys)
        distinct = keys[runs]
        found: Bools = self._sieve[distinct & self._mask]
        candidates = distinct[found]
        at = np.minimum(np.searchsorted(self._keys, candidates), len(self._keys) - 1)
        found[found] = self._keys[at] == candidates
        return np.repeat(found, np.diff(runs, append=len(keys)))
