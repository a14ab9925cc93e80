"""Numbers, times and states as a clinician reads them."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from zoneinfo import ZoneInfo

from sepsi.clinical.record.measurements import DAY, HOUR
from sepsi.clinical.signals import SIGNALS
from sepsi.clinical.stays.stay import Stay
from sepsi.risk.scorer import Definition
from sepsi.runtime.clock import to_datetime
from sepsi.runtime.words import counted
from sepsi.views.scores import Problem, Score

YEAR = 365.25 * DAY
FEED = {
    "down": "The data feed is down",
    "late": "The data are late",
    "degraded": "The data feed is incomplete",
    "silent": "No new data are arriving",
    "starting": "Waiting for the first data",
}
WITHHELD = {
    "no_vital_signs": "No vital signs",
    "birth_stay": "Not scored in a birth stay",
    "too_little_data": "Too little data",
    "child": "For adults only",
    "adult": "For children only",
}
FLAGS = {
    "bound": "reported as a limit",
    "approximate_time": "time approximate",
    "derived": "calculated",
    "unknown_dose": "dose unknown",
    "unusual": "unusual",
}
CHANGES = {"snooze_ended": "Snooze ended", "unsilenced": "Left silent mode"}
_ABBREVIATIONS = ("avpu", "acvpu", "gcs")


@dataclass(frozen=True)
class Times:
    """Takes seconds since the epoch or ISO 8601, and writes them in the hospital's zone."""

    zone: ZoneInfo
    now: float
    _measured: dict[float | str, str] = field(default_factory=dict)  # charts share their times

    def local(self, time: float | str) -> datetime:
        moment = datetime.fromisoformat(time) if isinstance(time, str) else to_datetime(time)
        return moment.astimezone(self.zone)

    @cached_property
    def today(self) -> datetime:
        return self.local(self.now)

    def at(self, time: float | str) -> str:
        """With its date, unless that is today."""
        local, today = self.local(time), self.today
        if local.date() == today.date():
            return f"{local.hour:02}:{local.minute:02}"
        year = "" if abs((today - local).days) < 180 else f" {local.year}"
        return f"{local.day} {local:%b}{year} {local:%H:%M}"

    def measured(self, time: float | str) -> str:
        """A running infusion is dated at the end of the hour, which may be still to come."""
        if time not in self._measured:
            self._measured[time] = self.at(min(_seconds(time), self.now))
        return self._measured[time]

    def since(self, time: float | str) -> str:
        seconds = max(int(self.now - _seconds(time)), 0)
        if seconds < 2 * HOUR:
            return f"{seconds // 60} min"
        return f"{seconds // HOUR} h" if seconds < 2 * DAY else f"{seconds // DAY} days"

    def ago(self, time: float | str) -> str:
        return "just now" if self.now - _seconds(time) < 60 else f"{self.since(time)} ago"


def _seconds(time: float | str) -> float:
    return datetime.fromisoformat(time).timestamp() if isinstance(time, str) else time


def number(value: float) -> str:
    decimals = 0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2 if abs(value) >= 0.1 else 3
    return f"{round(value, decimals):g}"


def percent(probability: float) -> str:
    return "<0.1%" if probability < 0.001 else f"{probability:.1%}"


def score(value: float, definition: Definition | None) -> str:
    """Only the lead model reads as a percentage: another's output may be no calibrated risk."""
    if definition is None:
        return number(value)
    if definition.version:
        return percent(value) if definition.leads else f"{value:.3f}"
    return f"{round(value, 1):g}"


def standing(risk: float, threshold: float | None, usual: float | None) -> str:
    """Where a risk lies, since its percentage alone reads as low whatever it is."""
    if threshold is not None and risk >= threshold:
        return "▲ Above the alert threshold"
    if usual and risk >= 2 * usual:
        return f"{int(risk / usual)} times the ward\u2019s usual"
    return "Below the alert threshold" if threshold else "It raises no alerts"


def first_values(reason: str) -> str:
    """An alert's reason has its gravest values first, and a list has room for four."""
    values = re.split(r", (?![^(]*\))", reason[:1].upper() + reason[1:])
    return ", ".join(values[:4]) + ("…" if len(values) > 4 else "")


def name(key: str) -> str:
    """Of a signal, a score's component or a reason."""
    if key in _ABBREVIATIONS:
        return key.upper()
    return SIGNALS[key].label if key in SIGNALS else key.replace("_", " ").capitalize()


def unit(signal: str) -> str:
    return SIGNALS[signal].spoken_unit if signal in SIGNALS else ""


def person(actor: str) -> str:
    return actor.partition(":")[2] or actor


def why_unscored(problems: list[Problem], lead: Score | None) -> str:
    if "scoring_failed" in problems:
        return "Scoring failed"
    if lead:
        return WITHHELD[lead["reason"]]
    return "Encounter not read" if "unreadable_encounter" in problems else "Not scored yet"


def age(years: float) -> str:
    """In the unit that suits it. A birth date has no time of day, so hours are not known."""
    days = int(years * YEAR / DAY + 1e-6)
    if days < 28:
        return f"Newborn, {counted(days, 'day')}" if days else "Newborn"
    if days < 92:
        return f"{days // 7} weeks"
    return f"{int(years * 12)} months" if years < 2 else f"{int(years)} years"


def age_and_sex(stay: Stay, years: float | None = None) -> str:
    """At admission, unless `years` gives a later age."""
    text = "Age unknown" if stay.age is None else age(years or stay.age)
    return f"{text}, {stay.sex}" if stay.sex else text
