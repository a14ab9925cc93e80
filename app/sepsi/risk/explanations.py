"""Why a model gave a risk, in clinical words."""

from collections.abc import Sequence
from functools import cache
from math import isnan

import numpy as np

from sepsi.clinical.hours import Hours
from sepsi.clinical.record.measurements import HOUR
from sepsi.clinical.signals import SIGNALS, VITAL_SIGNS
from sepsi.risk import model
from sepsi.risk.features.plus import ABNORMAL
from sepsi.risk.features.recent import MEMORY
from sepsi.risk.scorer import Scorer
from sepsi.runtime.clock import to_iso
from sepsi.views.scores import Contributor

_FACTS = {
    "history": "Earlier diagnoses",
    "admission_month": "Month of admission",
    "ventilation": "Ventilation or high FiO2",
    "blood_gases": "Blood gases or lactate",
}
_SIGNS = {
    "temperature": "temperature",
    "heart_rate": "pulse",
    "respiratory_rate": "respiratory rate",
    "systolic_bp": "systolic BP",
    "wbc": "white cells",
}


def explain(
    scorer: Scorer, hours: Hours, wanted: Sequence[tuple[str, int]]
) -> list[list[Contributor]]:
    """The main contributors for each (score, row); none for a rule, which has its components."""
    found: dict[tuple[str, int], list[Contributor]] = {}
    for name in {name for name, _ in wanted} & scorer.models.keys():
        rows = sorted({int(row) for score, row in wanted if score == name})
        some = hours[np.array(rows)]
        worded = in_words(scorer.models[name].explain(some), some)
        found |= {(name, row): words for row, words in zip(rows, worded, strict=True)}
    return [found.get((name, int(row)), []) for name, row in wanted]


def in_words(explained: list[list[model.Contributor]], hours: Hours) -> list[list[Contributor]]:
    """Each names its latest value and, where something else about it counts most, that too."""

    @cache
    def latest(signal: str) -> list[list[float]]:
        both: list[list[float]] = np.stack([hours.last(signal), hours.age(signal)], 1).tolist()
        return both

    def worded(contributor: model.Contributor, row: int) -> Contributor:
        about, stay = contributor.about, hours.timeline.stays[int(hours.stay[row])]
        text = _FACTS.get(about, about.replace("_", " ").capitalize())
        words: Contributor = {"about": about, "text": text, "weight": contributor.weight}
        unit, joint = "", ": "
        if about == "age":
            text = "Age unknown" if stay.age is None else f"Age {int(stay.age)}"
        elif about == "sex":
            text = f"Sex {stay.sex or 'unknown'}"
        elif about == "combined_signs":
            return {**words, "text": _signs({name: latest(name)[row] for name in _SIGNS})}
        elif signal := SIGNALS.get(about):
            value, age = latest(about)[row]
            text, unit = signal.label, signal.spoken_unit
            if not isnan(value):
                text, joint = f"{text} {_amount(value, unit, decimals=3)}", "; "
                words["value"], words["unit"] = value, signal.unit
                words["measured_at"] = to_iso(round((int(hours.hour[row]) - age) * HOUR))
            elif isnan(age):
                return {**words, "text": f"{text} not measured"}
        reason = _reason(contributor, unit)
        return {**words, "text": text + joint + reason if reason else text}

    return [[worded(each, row) for each in reasons] for row, reasons in enumerate(explained)]


def _signs(latest: dict[str, list[float]]) -> str:
    """Names the signs behind a feature that adds up how far several are from normal.

    Each comes with its age. A result lapses, unlike a vital sign.
    """
    abnormal = [
        f"{_SIGNS[name]} {_amount(value)}"
        for name, edge, step in ABNORMAL
        for value, age in [latest[name]]
        if (value - edge) / step > 0 and (name in VITAL_SIGNS or age < MEMORY)
    ]
    if not abnormal:
        return "Slight or earlier changes in the vital signs, white cells or urea"
    return f"Abnormal signs: {', '.join(abnormal)}"


def _reason(contributor: model.Contributor, unit: str) -> str:
    value = contributor.value
    if not contributor.says:
        return ""
    if isnan(value):
        return "no recent value"
    change = f"{'up' if value > 0 else 'down'} {_amount(abs(value), unit)}" if value else "level"
    return contributor.says.format(value=_amount(value, unit), number=_amount(value), change=change)


def _amount(value: float, unit: str = "", decimals: int = 2) -> str:
    number = f"{value:.0f}" if abs(value) >= 100 else f"{round(value, decimals):.3g}"
    return f"{number} {unit}".replace(" /", "/").replace(" %", "%").strip()
