"""An alert and a change to it, as they are served."""

from typing import Literal

from typing_extensions import TypedDict

from sepsi.alerts.priority import Priority, SeverityLabel
from sepsi.views import documented
from sepsi.views.scores import Input, Score, Status, StayHeading

AlertState = Literal[
    "open", "acknowledged", "snoozed", "confirmed", "dismissed", "resolved", "retracted"
]
Action = Literal["acknowledge", "snooze", "confirm", "dismiss"]


@documented
class Evidence(TypedDict):
    """What was known when the alert was raised. It changes only when `review` becomes more."""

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
    version: str
    """The `cursor` of its latest change. Send it with an answer, which is then refused if the
    alert has since been answered or has worsened."""
    score: str
    """The score that crossed its threshold or, in the policy's alerts, the patient's lead score."""
    priority: Priority
    severity: SeverityLabel | None
    """The state of the patient's episode. Null in a score's `info` alert, as are `reason` and
    `trigger`."""
    triggers: list[str]
    """Those that held when the episode reached that state, the leading one first."""
    reason: str | None
    """Why, in a clinician's words."""
    comfort_care: bool
    """A comfort-care order is in force, so it interrupts no one."""
    state: AlertState
    """Only `open` asks for attention. `resolved` and `retracted` end it; a later
    correction can still retract a resolved alert."""
    silent: bool
    """Its ward is in silent mode, where what would be `high` is `info`."""
    escalated: bool
    """It has been left unanswered for too long."""
    snoozed_until: str | None
    answer: Answer | None
    """The latest action that anyone took. Of several confirmations in a row, the first."""
    time: str
    """The end of the hour that raised it."""
    raised_at: str
    raised_in_ward: str
    """Where the patient was then. `ward` is where they are now."""
    trigger: str | None
    """The trigger that raised it. `value` and `threshold` are then that trigger's."""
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
