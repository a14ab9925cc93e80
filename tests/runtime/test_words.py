import numpy as np
import pytest

from sepsi.runtime.words import counted


@pytest.mark.parametrize(
    ("number", "style", "expected"),
    [
        (0, ",", "0 hours"),
        (1, ",", "1 hour"),
        (np.int64(1), ",", "1 hour"),
        (1200, ",", "1,200 hours"),
        (1.0, "g", "1 hour"),
        (1.5, "g", "1.5 hours"),
        (1.0004, ".3g", "1 hour"),
    ],
)
def test_a_noun_agrees_with_its_number_as_shown(number, style, expected):
    assert counted(number, "hour", style) == expected
