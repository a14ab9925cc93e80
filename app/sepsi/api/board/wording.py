"""Numbers, times and states as a clinician reads them."""

from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from sepsi.clinical.record.measurements import DAY, HOUR
from sepsi.clinical.signals import SIGNALS
from sepsi.clinical.stays.stay import Stay
from sepsi.risk.scorer import Definition
from sepsi.runtime.clock import to_datetime
from sepsi.views.scores import Problem, Score

FEED = {
    "down": "The data feed is down",
    "degraded": "The data feed is incomplete",
    "silent": "No new data are arriving",
    "starting": "Waiting for the first data",
}
WITHHELD = {
    "no_vital_signs": "No vital signs",
    "birth_stay": "Not for a birth stay",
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

    def local(self, time: float | str) -> datetime:
        moment = datetime.fromisoformat(time) if isinstance(time, str) else to_datetime(time)
        return moment.astimezone(self.zone)

    def at(self, time: float | str) -> str:
        """With its date, unless that is today."""
        local, today = self.local(time), self.local(self.now)
        if local.date() == today.date():
            return f"{local:%H:%M}"
        year = "" if abs((today - local).days) < 180 else f" {local.year}"
        return f"{local.day} {local:%b}{year} {local:%H:%M}"

    def measured(self, time: float | str) -> str:
        """A running infusion is dated at the end of the hour, which may be still to come."""
        return self.at(min(self.local(time).timestamp(), self.now))

    def since(self, time: float | str) -> str:
        seconds = max(int(self.now - self.local(time).timestamp()), 0)
        if seconds < 2 * HOUR:
            return f"{seconds // 60} min"
        return f"{seconds // HOUR} h" if seconds < 2 * DAY else f"{seconds // DAY} days"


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


def age_and_sex(stay: Stay) -> str:
    if stay.age is None:
        age = "Age unknown"
    else:
        age = f"{int(stay.age)} years" if stay.age >= 2 else f"{int(stay.age * 12)} months"
    return f"{age}, {stay.sex}" if stay.sex else age
