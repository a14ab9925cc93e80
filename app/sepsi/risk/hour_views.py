"""Turns an hour's numbers into the scores and inputs that are served.

The numbers are float32, so each is rounded to the decimals that its size leaves it.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import cast

from sepsi.clinical.record.measurements import DECIMALS, Flag
from sepsi.clinical.scores import RULES
from sepsi.clinical.status import STATUSES, WITHHELD
from sepsi.risk.scorer import DECIMALS as SCORE_DECIMALS
from sepsi.risk.scorer import Definition
from sepsi.runtime.clock import to_iso
from sepsi.views.scores import Input, Score, Status

UNUSUAL = 128  # an input flag: unlike anything in the lead model's training data
_FLAG_NAMES = {
    Flag.BOUND: "bound",
    Flag.APPROXIMATE_TIME: "approximate_time",
    Flag.DERIVED: "derived",
    Flag.UNKNOWN_DOSE: "unknown_dose",
    UNUSUAL: "unusual",
}
_FLAG_LISTS = [[name for bit, name in _FLAG_NAMES.items() if bit & bits] for bits in range(256)]
_SCALE = 10**DECIMALS

# Takes the buffer of a score's numbers (as floats, NaNs would defeat a cache), a status, and
# whether the patient is a child.
ScoreViewer = Callable[[bytes, int, bool], Score]


def score_viewer(definition: Definition, components: tuple[str, ...]) -> ScoreViewer:
    """Points repeat from hour to hour, so a rule's views are shared and must not be changed."""
    view = partial(_score, definition, components)
    return lru_cache(4096)(view) if components else view


def input_views(
    names_and_units: Iterable[tuple[str, str]],
    values: list[float],
    ages: list[float],
    flags: list[int],
    time: int,
) -> dict[str, Input]:
    """`ages` are seconds before `time`."""
    inputs: dict[str, Input] = {}
    for (name, unit), value, age, bits in zip(names_and_units, values, ages, flags, strict=True):
        if value == value:
            scale = _SCALE if value < 256 else 100
            inputs[name] = {
                "value": round(value * scale) / scale,
                "unit": unit,
                "measured_at": to_iso(time - age),
                "age_hours": (age + 18) // 36 / 100,
            }
            if bits and _FLAG_LISTS[bits]:
                inputs[name]["flags"] = _FLAG_LISTS[bits]
    return inputs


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
    decimals = SCORE_DECIMALS if abs(value) < 16 else DECIMALS
    value = change = round(value, decimals)
    threshold = definition.threshold
    if not definition.on_rise and reference == reference:
        threshold = round(reference, decimals)
    score: Score = {"value": value, "status": status, "threshold": threshold}
    if definition.on_rise:
        score["rise"] = change = round(value - reference, decimals)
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
