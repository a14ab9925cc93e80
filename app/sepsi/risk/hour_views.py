"""Turns an hour's numbers into the scores and inputs that are served.

The numbers are float32, so each is rounded to the decimals that its size leaves it.
"""

from collections.abc import Callable
from datetime import datetime
from functools import lru_cache, partial
from itertools import islice
from typing import Any, cast

import msgspec
import numpy as np
from numpy.typing import NDArray

from sepsi.clinical.arrays import Ints
from sepsi.clinical.record.measurements import DECIMALS, Flag
from sepsi.clinical.scores import RULES
from sepsi.clinical.status import STATUSES, WITHHELD
from sepsi.risk.scorer import DECIMALS as SCORE_DECIMALS
from sepsi.risk.scorer import Definition
from sepsi.runtime.clock import to_datetime
from sepsi.views.scores import Score, Status

UNUSUAL = 128  # an input flag: unlike anything in the lead model's training data
_FLAG_NAMES = {
    Flag.BOUND: "bound",
    Flag.APPROXIMATE_TIME: "approximate_time",
    Flag.DERIVED: "derived",
    Flag.UNKNOWN_DOSE: "unknown_dose",
    UNUSUAL: "unusual",
}
_FLAG_LISTS = np.fromiter(
    ([name for bit, name in _FLAG_NAMES.items() if bit & bits] or None for bits in range(256)),
    object,
)
_SCALE, _SCORE_SCALE = 10**DECIMALS, 10**SCORE_DECIMALS
_EPOCH = to_datetime(0)


class InputView(msgspec.Struct, omit_defaults=True, gc=False):
    """Encodes as an `Input`. An answer holds hundreds, and dicts take three times as long."""

    value: float
    unit: str
    measured_at: datetime
    age_hours: float
    flags: list[str] | None = None


# Takes the buffer of a score's numbers (as floats, NaNs would defeat a cache), a status, and
# whether the patient is a child.
ScoreViewer = Callable[[bytes, int, bool], Score]


def score_viewer(definition: Definition, components: tuple[str, ...]) -> ScoreViewer:
    """Points repeat from hour to hour, so a rule's views are shared and must not be changed."""
    view = partial(_score, definition, components)
    return lru_cache(4096)(view) if components else view


def input_views(
    names_and_units: NDArray[Any],
    numbers: NDArray[np.float32],
    flags: NDArray[np.uint8],
    times: Ints,
) -> list[dict[str, InputView]]:
    """A row for each of `times`: the inputs' values, and then their ages in seconds."""
    values, ages = numbers.reshape(len(times), 2, -1).swapaxes(0, 1)
    known = values == values
    row, column = known.nonzero()
    value, age = values[known].astype(float), ages[known].astype(np.int64)
    scale = np.where(value < 256, _SCALE, 100)
    names, units = names_and_units[:, column].tolist()
    views = map(
        InputView,
        (np.rint(value * scale) / scale + 0).tolist(),  # adding 0 turns -0.0 into 0.0
        units,
        map(_EPOCH.__add__, (times[row] - age).view("m8[s]").tolist()),
        ((age + 18) // 36 / 100).tolist(),
        _FLAG_LISTS[flags[known]].tolist(),
    )
    named = zip(names, views, strict=True)
    return [dict(islice(named, count)) for count in known.sum(axis=1).tolist()]


def _score(
    definition: Definition, components: tuple[str, ...], numbers: bytes, status: int, child: bool
) -> Score:
    value, reference, *points = memoryview(numbers).cast("f")
    if value != value:
        return _withheld(definition, status, child)
    return _given(definition, cast(Status, STATUSES[status]), value, reference, components, points)


def _withheld(definition: Definition, status: int, child: bool) -> Score:
    score: Score = {"value": None, "status": "withheld", "reason": "too_little_data"}
    if definition.population == ("adults" if child else "children"):
        score["reason"] = "child" if child else "adult"
    elif status == WITHHELD:
        score["reason"] = "no_vital_signs"
    elif definition.name in RULES:  # a rule otherwise always has a value
        score["reason"] = "birth_stay"
    return score


def _given(
    definition: Definition,
    status: Status,
    value: float,
    reference: float,
    components: tuple[str, ...],
    points: list[float],
) -> Score:
    scale = _SCORE_SCALE if -16 < value < 16 else _SCALE
    value = change = round(value * scale) / scale
    threshold = definition.threshold
    if not definition.on_rise and reference == reference:
        threshold = round(reference * scale) / scale
    score: Score = {"value": value, "status": status, "threshold": threshold}
    if definition.on_rise:
        score["rise"] = change = round((value - reference) * scale) / scale
    score["above_threshold"] = threshold is not None and change >= threshold
    if definition.version:
        score["version"] = definition.version
    if definition.shadow:
        score["shadow"] = True
    if components:
        score["components"] = known = {
            name: part if part.is_integer() else round(part * _SCALE) / _SCALE
            for name, part in zip(components, points, strict=True)
            if part == part
        }
        score["missing"] = [name for name in components if name not in known]
    return score
