"""Puts the values behind an alert in a clinician's words."""

from collections.abc import Iterable

from sepsi.alerts.policy.expressions import Evidence
from sepsi.clinical.moments import SAME_READING, Moments
from sepsi.clinical.record.measurements import HOUR
from sepsi.clinical.scores import RULES
from sepsi.clinical.signals import SIGNALS
from sepsi.runtime.words import counted

MOST_VALUES = 8
_PRESSURES = ("systolic_bp", "mean_bp")

_WORDS = {
    "heart_rate": "pulse {:.0f}",
    "respiratory_rate": "respiratory rate {:.0f}",
    "systolic_bp": "systolic BP {:.0f}",
    "spo2": "SpO2 {:.0f}%",
    "fio2": "FiO2 {:.0%}",
    "temperature": "temperature {:.1f}",
    "lactate": "lactate {:.1f}",
    "gcs": "GCS {:.0f}",
    "wbc": "white cells {:.1f} \u00d710⁹/L",
    "neutrophils": "neutrophils {:.2g} \u00d710⁹/L",
    "bands": "bands {:.0f}%",
    "crp": "CRP {:.0f} mg/L",
    "on_oxygen": "on oxygen",
    "postpartum": "recently pregnant",
    "neutropenia": "known neutropenia",
    "suspected_infection": "suspected infection",
}
RESPONSIVENESS = (
    "alert",
    "new confusion",
    "responds to voice",
    "responds to pain",
    "unresponsive",
)


def reason(evidence: Iterable[Evidence], moment: Moments) -> str:
    """The evidence comes worst first. Each thing is said once, with any worse value before it."""
    by_name: dict[str, list[Evidence]] = {}
    for each in evidence:
        by_name.setdefault(each.name, []).append(each)
    risk = [_risk(each) for each in by_name.pop("risk", [])[:1]]
    said = {name: _told(some) for name, some in by_name.items()}
    if (first := next((n for n in said if n in _PRESSURES), None)) and (both := _both(moment)):
        mean = f" ({said['mean_bp']})" if first == "mean_bp" else _worse_before(by_name[first])
        said = {
            n: both + mean if n == first else said[n]
            for n in said
            if n == first or n not in _PRESSURES
        }
    return ", ".join([*list(said.values())[: MOST_VALUES - len(risk)], *risk])


def _risk(evidence: Evidence) -> str:
    """It comes last and with its threshold, since a bare hourly risk reads as reassuringly low."""
    against = f", threshold {min(evidence.compared):.1%}" if evidence.compared else ""
    return f"raised sepsis risk ({evidence.value:.1%}{against})"


def _told(values: list[Evidence]) -> str:
    if latest := next((each for each in values if not each.earlier), None):
        return _words(latest) + _worse_before(values)
    return f"{_words(values[0])} earlier"


def _worse_before(values: list[Evidence]) -> str:
    for before in (each for each in values if each.earlier):
        high = before.compared is None or before.compared[0] >= before.compared[1]
        if all(each.earlier or (before.value > each.value) == high for each in values):
            return f" ({round(before.value, 1):g} earlier)"
    return ""


def _both(moment: Moments) -> str:
    """Empty unless the latest reading has both."""
    ages = [moment.age(f"{of}_bp")[0] * HOUR for of in ("systolic", "diastolic", "mean")]
    upper, lower = moment.last("systolic_bp")[0], moment.last("diastolic_bp")[0]
    together = abs(ages[0] - ages[1]) < SAME_READING and not ages[0] - ages[2] >= SAME_READING
    return f"BP {upper:.0f}/{lower:.0f}" if together and upper > lower else ""


def _words(evidence: Evidence) -> str:
    name, value = evidence.name, evidence.value
    if name in _WORDS:
        return _WORDS[name].format(value)
    if name == "mean_bp":
        return f"MAP {int(value)}"  # 64.7 is under 65
    if name == "acvpu":
        return RESPONSIVENESS[round(value)]
    if name in RULES:
        return f"{RULES[name].label} {value:.3g}"
    if " " in name:  # a score's component
        return f"{name.split()[1].replace('_', ' ')} {counted(value, 'point', '.3g')}"
    if name not in SIGNALS:
        return name.replace("_", " ")
    signal = SIGNALS[name]
    first, *_ = signal.label.split()
    label = signal.label[0].lower() + signal.label[1:] if first.istitle() else signal.label
    if signal.kind == "infusion":
        return f"on {label}"
    return f"{label} {value:.4g} {signal.spoken_unit}".strip()
