"""Looking up columns of hashed keys."""

import numpy as np
import pytest

from sepsi.clinical.arrays import positions_in


@pytest.mark.parametrize("step", [1, 2**40], ids=["in slots of their own", "all in one slot"])
def test_each_key_is_found(step):
    random = np.random.default_rng(0)
    known = random.permutation(500) * step
    at = random.integers(0, 500, 2000)
    assert positions_in(known, known[at]).tolist() == at.tolist()
    assert 0 <= positions_in(known, np.array([2**62 + 1]))[0] < 500
