"""An alert and a change to it, as they are served."""

from typing import Literal

from typing_extensions import TypedDict

from sepsi.alerts.priority import Priority
from sepsi.views import documented
from sepsi.views.scores import Input, Score, Status, StayHeading

AlertState = Literal[
    "open", "acknowledged", "snoozed", "confirmed", "dismissed", "resolved", "retracted"
]
Action = Literal["acknowledge", "snooze", "confirm", "dismiss"]


@documented
class Evidence(TypedDict):
    """What was known when the alert was raised. It never changes."""

    status: Status
    score: Score
    inputs: dict[str, Input]


@documented
class Answer(TypedDict):
    action: Action
    by: str
    at: str
    reason: str | None


@documented
class Alert(StayHeading):
    id: int
    score: str
    priority: Priority
    state: AlertState
    """Only `open` asks for attention. `resolved` and `retracted` end it; a later
    correction can still retract a resolved alert."""
    silent: bool
    """It would be `high`, but its ward is in silent mode."""
    escalated: bool
    """It has been left unanswered for too long."""
    snoozed_until: str | None
    answer: Answer | None
    """The latest action that anyone took."""
    time: str
    """The end of the hour in which the score crossed its threshold."""
    raised_at: str
    raised_in_ward: str
    """Where the patient was then. `ward` is where they are now."""
    value: float
    threshold: float
    evidence: Evidence


@documented
class AlertEvent(TypedDict):
    cursor: str
    change: str
    """`raised`, `worsened`, `escalated`, `snooze_ended`, `unsilenced`, or the new state."""
    at: str
    detail: dict[str, str | float | None]
    alert: Alert
    """The alert, in the state that this change left it in."""
