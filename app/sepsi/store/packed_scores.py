"""One scored hour as a compact row of bytes, and back as the view that the API serves.

A layout names a row's fields, with the thresholds and model versions then in force, so that a
stored row stays readable when scores, signals or models change. The bytes are a stored format.
"""

from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from struct import Struct as Packing
from struct import unpack
from typing import Any, cast

import msgspec
import numpy as np
from numpy.typing import NDArray

from sepsi.clinical.record.measurements import DECIMALS, HOUR, Flag
from sepsi.clinical.scores import RULES
from sepsi.clinical.signals import INPUTS, SIGNALS
from sepsi.clinical.status import STALE, STATUSES, WITHHELD
from sepsi.risk.scorer import DECIMALS as SCORE_DECIMALS
from sepsi.risk.scorer import Definition, Scorer, Scores
from sepsi.runtime.clock import to_iso
from sepsi.views.scores import HourScores, Input, Score, Status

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


class Layout(msgspec.Struct, frozen=True, dict=True):
    """A row is little-endian float32s, then bytes.

    Floats: each score's value, baseline and components; each input's value; each input's age in
    seconds. Bytes: each input's flags; the status; whether the patient is a child.
    """

    scores: tuple[tuple[Definition, tuple[str, ...]], ...]  # each with its components' names
    inputs: tuple[tuple[str, str], ...]  # name and unit

    @classmethod
    def of(cls, scorer: Scorer) -> "Layout":
        return cls(
            tuple(
                (definition, tuple(RULES[name].component_names) if name in RULES else ())
                for name, definition in scorer.definitions.items()
            ),
            tuple((name, SIGNALS[name].unit) for name in INPUTS),
        )

    @cached_property
    def _leads(self) -> dict[str, str]:
        return {each.population: each.name for each, _ in self.scores if each.leads}

    @property
    def lead(self) -> str | None:
        """The adults' lead model, whose probability is a stay's risk."""
        return self._leads.get("adults")

    @cached_property
    def _first_input(self) -> int:
        return sum(2 + len(components) for _, components in self.scores)

    @cached_property
    def _floats(self) -> Packing:
        return Packing(f"<{self._first_input + 2 * len(self.inputs)}f")

    def columns(self, rows: list[bytes]) -> tuple[dict[str, NDArray[Any]], ...]:
        """Many rows as three tables by name: scores, inputs, and the inputs' ages in hours."""
        size = self._floats.size
        floats = np.frombuffer(b"".join(row[:size] for row in rows), "<f4").reshape(-1, size // 4).T
        offsets = np.cumsum([0] + [2 + len(components) for _, components in self.scores])
        names = [name for name, _ in self.inputs]
        return (
            {each.name: floats[at] for (each, _), at in zip(self.scores, offsets, strict=False)},
            dict(zip(names, floats[self._first_input :], strict=False)),
            dict(zip(names, floats[self._first_input + len(names) :] / HOUR, strict=True)),
        )

    def view(
        self, row: bytes, hour: int, admission_hour: int, inputs: bool, stale: bool = False
    ) -> HourScores:
        """`stale` says that the vital signs have grown too old since the row was scored."""
        status = STALE if stale else row[-2]
        scores = {name: read(row[part], status, row[-1]) for name, part, read in self._readers}
        view: HourScores = {
            "time": to_iso(hour * HOUR),
            "hour": hour - admission_hour,
            "status": cast(Status, STATUSES[status]),
            "lead": self._leads.get("children" if row[-1] else "adults"),
            "scores": scores,
        }
        if inputs:
            view["inputs"] = self._inputs(row, hour * HOUR)
        return view

    @cached_property
    def _readers(self) -> list[tuple[str, slice, Callable[[bytes, int, int], Score]]]:
        """Points repeat from row to row, so a rule's views are shared and must not be changed."""
        readers, start = [], 0
        for definition, components in self.scores:
            read: Callable[[bytes, int, int], Score] = partial(_score, definition, components)
            part = slice(start, start := start + 4 * (2 + len(components)))
            readers.append((definition.name, part, lru_cache(4096)(read) if components else read))
        return readers

    def _inputs(self, row: bytes, time: int) -> dict[str, Input]:
        floats, flags = self._floats.unpack_from(row), row[self._floats.size :]
        values, ages = floats[self._first_input :], floats[-len(self.inputs) :]
        inputs: dict[str, Input] = {}
        for (name, unit), value, age, bits in zip(self.inputs, values, ages, flags, strict=False):
            if value == value:
                scale = _SCALE if value < 256 else 100  # float32's precision
                inputs[name] = {
                    "value": round(value * scale) / scale,
                    "unit": unit,
                    "measured_at": to_iso(time - age),
                    "age_hours": (age + 18) // 36 / 100,
                }
                if bits and _FLAG_LISTS[bits]:
                    inputs[name]["flags"] = _FLAG_LISTS[bits]
        return inputs


def pack(scores: Scores) -> list[bytes]:
    """One row per stay-hour, in the layout of the scorer that made them."""
    hours, nothing = scores.hours, np.full(len(scores.hours), np.nan)
    floats: list[NDArray[Any]] = []
    for result in scores.results.values():
        baseline = nothing if result.baseline is None else result.baseline
        floats += [result.value, baseline, *result.components.values()]
    floats += [hours.last(name) for name in INPUTS]
    floats += [np.round(hours.age(name) * HOUR) for name in INPUTS]
    small = [hours.flags(name) | scores.unusual.get(name, 0) * UNUSUAL for name in INPUTS]
    table = np.hstack(
        [
            np.ascontiguousarray(np.array(floats, "<f4").T).view(np.uint8),
            np.array([*small, scores.status, hours.child]).astype(np.uint8).T,
        ]
    )
    data, size = table.tobytes(), table.shape[1]
    return [data[start : start + size] for start in range(0, len(data), size)]


def _score(
    definition: Definition, components: tuple[str, ...], data: bytes, status: int, child: int
) -> Score:
    value, baseline, *points = unpack(f"<{len(data) // 4}f", data)
    if value != value:
        return _withheld(definition, status, bool(child))
    return _given(definition, cast(Status, STATUSES[status]), value, baseline, components, points)


def _withheld(definition: Definition, status: int, child: bool) -> Score:
    score: Score = {"value": None, "status": "withheld", "reason": "too_little_data"}
    if definition.population == ("adults" if child else "children"):
        score["reason"] = "child" if child else "adult"
    elif status == WITHHELD:
        score["reason"] = "no_vital_signs"
    return score


def _given(
    definition: Definition,
    status: Status,
    value: float,
    baseline: float,
    components: tuple[str, ...],
    points: list[float],
) -> Score:
    decimals = SCORE_DECIMALS if abs(value) < 16 else DECIMALS  # float32's precision
    value = change = round(value, decimals)
    score: Score = {"value": value, "status": status, "threshold": definition.threshold}
    if definition.on_rise:
        score["rise"] = change = round(value - baseline, decimals)
    score["above_threshold"] = definition.threshold is not None and change >= definition.threshold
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
