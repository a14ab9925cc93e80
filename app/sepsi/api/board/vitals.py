"""A patient's latest values, each with its age and how far it is from normal.

An adult's vital signs are graded by their NEWS2 points, and a child's by the alert policy's limits
for their age, so that the marks agree with the alerts.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from sepsi.alerts.policy.reasons import RESPONSIVENESS
from sepsi.alerts.policy.table import Limit, rows_of
from sepsi.clinical.moments import SAME_READING
from sepsi.clinical.record.measurements import DAY, HOUR
from sepsi.clinical.signals import INFUSIONS
from sepsi.clinical.status import STALE_AFTER_HOURS
from sepsi.views.scores import HourScores

LABELS = {
    "heart_rate": "Pulse",
    "systolic_bp": "BP",
    "respiratory_rate": "Resp",
    "spo2": "SpO₂",
    "temperature": "Temp",
    "lactate": "Lactate",
}
OLD_AFTER = 4 * HOUR
LAGS_SET_BY = 2 * HOUR  # and a value is old beside the rest of its row
NORMAL, SLIGHT, ABNORMAL, GRAVE = range(4)
# Of an abnormal value, which side it is on
_MIDDLE = {
    "heart_rate": 70,
    "systolic_bp": 150,
    "mean_bp": 150,
    "respiratory_rate": 15,
    "spo2": 100,
    "temperature": 37,
    "lactate": 0,
}


class Reading(NamedTuple):
    name: str
    text: str = ""  # empty if there is none
    grade: int = NORMAL
    high: bool = False
    time: float = 0
    old: bool = False  # it needs its own age beside it
    expired: bool = False  # too old to describe the patient


@dataclass(frozen=True)
class Vitals:
    view: HourScores
    years: float  # the patient's age today
    limits: Mapping[str, Limit]
    last_set: float  # when the last set of vital signs was taken
    now: float

    def readings(self) -> list[Reading]:
        return [self._reading(name) for name in LABELS]

    def findings(self) -> list[Reading]:
        """What is put in words, and only when it is abnormal: consciousness, and support."""
        found, name = [], max(("gcs", "acvpu"), key=self._time)
        if self._time(name) and (value := round(self._value(name))) != (15 if name == "gcs" else 0):
            text = f"GCS {value}" if name == "gcs" else RESPONSIVENESS[value].capitalize()
            found.append(self._dated(name, text, GRAVE, False, self._time(name)))
        if self._points("news2").get("oxygen"):
            found.append(Reading("oxygen", "On oxygen", ABNORMAL))
        if any(map(self._time, INFUSIONS)):  # which can make a pressure look normal
            found.append(Reading("infusion", "On a vasoactive drug", GRAVE))
        return found

    def _reading(self, name: str) -> Reading:
        signal, time = name, self._time(name)
        if name == "systolic_bp" and self._time("mean_bp") - time >= SAME_READING:
            signal, time = "mean_bp", self._time("mean_bp")
        if time <= (self.now - DAY if name == "lactate" else 0):
            return Reading(name)
        value = self._value(signal)
        text = f"{value:.1f}" if name in ("temperature", "lactate") else f"{value:.0f}"
        if signal == "mean_bp":
            text = f"MAP {int(value)}"
        elif name == "systolic_bp" and abs(time - self._time("diastolic_bp")) < SAME_READING:
            text += f"/{self._value('diastolic_bp'):.0f}"
        middle = 100 if signal == "heart_rate" and self.years < 1 else _MIDDLE[signal]
        grade, high = self._grade(signal, value), value > middle
        return self._dated(name, text, grade, high, time)

    def _grade(self, signal: str, value: float) -> int:
        points = self._points("news2").get(signal)
        if signal == "lactate":
            return GRAVE if value >= self._limit("high_lactate") else ABNORMAL * (value > 2)
        if signal == "mean_bp":
            low = ABNORMAL * (value < self._limit("low_mean"))
            return GRAVE if value < self._limit("very_low_mean") else low
        if signal == "temperature":
            return max(round(points or 0), ABNORMAL * (not 36 <= value < 38))
        if points is None:
            return self._for_a_child(signal, value)
        # Over 92, NEWS2's scale 2 gives points for too much oxygen. Only scale 1's 2 mean low.
        ambiguous = signal == "spo2" and value > 92 and not (value <= 93 and points == 2)
        return NORMAL if ambiguous else round(points)

    def _for_a_child(self, signal: str, value: float) -> int:
        fast = GRAVE if self.years < 16 else ABNORMAL  # from 16 the limits are mild ones
        if signal == "systolic_bp":
            return GRAVE * (value < self._limit("low_systolic"))
        if signal == "spo2":
            return GRAVE if value < 90 else ABNORMAL * (value < 92)
        if signal == "respiratory_rate":
            return GRAVE if value <= 8 else fast * (value >= self._limit("fast_breathing"))
        if value < 60 if self.years < 12 else value <= 40:
            return GRAVE
        by_sirs = ABNORMAL * round(self._points("sirs").get(signal, 0))
        return fast if value >= self._limit("fast_pulse") else by_sirs

    def _dated(self, name: str, text: str, grade: int, high: bool, time: float) -> Reading:
        old = time <= max(self.now - OLD_AFTER, self.last_set - LAGS_SET_BY)
        expired = time <= self.now - STALE_AFTER_HOURS * HOUR
        return Reading(name, text, grade, high, time, old, expired)

    def _value(self, signal: str) -> float:
        return self.view["inputs"][signal]["value"]

    def _time(self, signal: str) -> float:
        """0 if it was never measured."""
        found = self.view.get("inputs", {}).get(signal)
        return datetime.fromisoformat(found["measured_at"] or "").timestamp() if found else 0

    def _points(self, score: str) -> Mapping[str, float]:
        found = self.view["scores"].get(score)
        return found.get("components", {}) if found else {}

    def _limit(self, name: str) -> float:
        return [limit for age, limit in rows_of(self.limits[name]) if age <= self.years][-1]
