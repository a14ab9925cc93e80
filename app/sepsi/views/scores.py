"""A scored hour, as it is served."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from sepsi.views import documented

Status = Literal["ok", "limited", "stale", "withheld"]
Problem = Literal["unreadable_encounter", "scoring_failed", "no_vital_signs", "unknown_age"]
StayState = Literal["active", "dormant", "discharged", "cancelled"]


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
    reason: NotRequired[
        Literal["no_vital_signs", "child", "adult", "too_little_data", "birth_stay"]
    ]
    """Why it is withheld."""
    threshold: NotRequired[float | None]
    """For the lead model, the `high` threshold of the hour's care setting."""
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
    """`limited`: under five vital signs. `stale`: no set for 12 hours. `withheld`: none."""
    lead: str | None
    """The score that the patient's alert is listed under: a model, or for a child `phoenix`."""
    scores: dict[str, Score]
    suspected_infection: bool | None
    """True for 72 hours after a culture and an antimicrobial. Otherwise null: it is not known."""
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
    age: float | None
    """Years at admission. Null when unknown or impossible: the patient is scored as an adult."""
    problems: list[Problem]
    """Why the stay has no score, or one that may be wrong."""
