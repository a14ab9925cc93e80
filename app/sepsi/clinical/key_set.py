"""Hashed keys, for testing and looking up whole columns."""

import numpy as np

from sepsi.clinical.arrays import Bools, Ints, run_starts


def positions_in(known: Ints, keys: Ints) -> Ints:
    """Where each key is among the known ones, which differ; anywhere, if it is not among them.

    A key's low bits find nearly all of them at once, and the rest are searched for.
    """
    mask = (1 << (8 * len(known)).bit_length()) - 1
    slots = np.zeros(mask + 1, np.int32)
    slots[known.view(np.int64) & mask] = np.arange(len(known))
    at = slots.take(keys.view(np.int64) & mask).astype(np.intp)
    if len(missed := np.flatnonzero(known.take(at) != keys)):
        order = np.argsort(known)
        at[missed] = order.take(np.searchsorted(known[order], keys[missed]), mode="clip")
    return at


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
