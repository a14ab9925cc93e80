"""What an alert asks of people. Queries, routes and pages take the priorities from here."""

from enum import IntEnum
from typing import Final, Literal, cast

Priority = Literal["high", "review", "info"]
SeverityLabel = Literal["review", "high", "shock"]

HIGH: Final = "high"  # interrupts someone now: it is sent out, and escalates if nobody answers
REVIEW: Final = "review"  # lists the patient for screening; shown only to clients that ask
INFO: Final = "info"  # recorded and listed; asks nothing of anyone


def shown(review: bool) -> list[Priority]:
    """The priorities that reach an EHR or a pager, by whether it asked for `review`."""
    return [HIGH, REVIEW] if review else [HIGH]


class Severity(IntEnum):
    """The states of a patient's episode, in order."""

    NONE = 0
    REVIEW = 1
    HIGH = 2
    SHOCK = 3

    @property
    def label(self) -> SeverityLabel:
        return cast(SeverityLabel, self.name.lower())

    @property
    def priority(self) -> Priority | None:
        """Outside silent mode."""
        return (None, REVIEW, HIGH, HIGH)[self]
