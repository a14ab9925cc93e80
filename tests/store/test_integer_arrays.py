import numpy as np
import pytest

from sepsi.store.database import connect, one


@pytest.mark.parametrize("numbers", [[], [0], [-(2**63), 2**63 - 1, 7]])
def test_an_array_arrives_as_it_was(new_database, numbers):
    with connect(new_database()) as db:
        assert one(db, "SELECT %b::bigint[]", [np.array(numbers, np.int64)]) == numbers


def test_fractions_are_refused_rather_than_cut(new_database):
    with connect(new_database()) as db, pytest.raises(TypeError):
        one(db, "SELECT %b::bigint[]", [np.array([1.5])])
