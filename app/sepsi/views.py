"""The shapes in which scores and alerts leave the service. They are also its OpenAPI schemas."""

from typing import Literal, NotRequired

from pydantic import ConfigDict, with_config
from typing_extensions import TypedDict

documented = with_config(ConfigDict(use_attribute_docstrings=True))

Status = Literal["ok", "limited", "stale", "withheld"]
StayState = Literal["active", "dormant", "discharged", "cancelled"]
FeedState = Literal["ok", "starting", "degraded", "silent", "down"]
Priority = Literal["high", "info"]
AlertState = Literal[
    "open", "acknowledged", "snoozed", "confirmed", "dismissed", "resolved", "retracted"
]
Action = Literal["acknowledge", "snooze", "confirm", "dismiss"]


@documented
class Input(TypedDict):
    value: float
    unit: str
    measured_at: str | None
    age_hours: float
    """From the measurement to the end of the scored hour."""
    flags: NotRequired[list[str]]
    """Any of `bound`, `approximate_time`, `derived`, `unknown_dose` and `unusual`."""


@documented
class Contributor(TypedDict):
    about: str
    """The signal, or a fact such as `age`."""
    text: str
    """The same in clinical words, with its value."""
    weight: float
    """What it adds to the log-odds (SHAP)."""
    value: NotRequired[float]
    unit: NotRequired[str]
    measured_at: NotRequired[str | None]


@documented
class Score(TypedDict):
    value: float | None
    """A probability for a model and points for a rule; null when withheld."""
    status: Status
    reason: NotRequired[Literal["no_vital_signs", "child", "adult", "too_little_data"]]
    """Why it is withheld."""
    threshold: NotRequired[float | None]
    above_threshold: NotRequired[bool]
    rise: NotRequired[float]
    """Above the lowest value of the last 3 hours. Where present, the threshold applies to this."""
    version: NotRequired[str]
    """The version of the model."""
    shadow: NotRequired[bool]
    """A model on trial, which alerts no one."""
    components: NotRequired[dict[str, float]]
    missing: NotRequired[list[str]]
    """Components that were never measured. They add no points."""
    contributors: NotRequired[list[Contributor]]


@documented
class HourScores(TypedDict):
    time: str | None
    """The end of the hour, which for the hour in progress is still to come."""
    hour: int
    """0 for the stay's first hour."""
    status: Status
    """`limited`: under five vital signs. `stale`: none for 12 hours. `withheld`: none at all."""
    lead: str | None
    """The score whose alerts have high priority: a model, or for a child `phoenix`."""
    scores: dict[str, Score]
    inputs: NotRequired[dict[str, Input]]
    final: NotRequired[bool]
    """The hour was over when the server was last read. Late results can still change it."""


@documented
class StayHeading(TypedDict):
    source: str
    encounter: str
    """The id of the root Encounter."""
    patient: str
    ward: str
    bed: str


@documented
class StayScores(StayHeading, HourScores):
    state: StayState
    """`dormant`: still open on the server, but without data for 7 days."""
    overdue: bool
    """This stay has missed its last cycles, so the scores may be out of date."""


@documented
class SourceHealth(TypedDict):
    name: str
    state: FeedState
    """`degraded`: the last pull was incomplete. `silent`: pulls bring no recent data."""
    last_success: str | None
    newest_data: str | None
    problem: str | None
    unavailable: list[str]
    """Resource types that the server does not let us read."""


@documented
class Feed(TypedDict):
    """Whether data are arriving. Unless this is `ok`, no alert does not mean no sepsis."""

    state: FeedState
    sources: list[SourceHealth]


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
