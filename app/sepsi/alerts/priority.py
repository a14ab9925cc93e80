"""What an alert asks of people. Queries, routes and pages take the priorities from here."""

from enum import IntEnum
from typing import Final, Literal

Priority = Literal["high", "info"]

HIGH: Final = "high"  # interrupts someone now: it is sent out, and escalates if nobody answers
INFO: Final = "info"  # recorded and listed; asks nothing of anyone


class Severity(IntEnum):
    """The states of a patient's episode, in order."""

    NONE = 0
    REVIEW = 1
    HIGH = 2
    SHOCK = 3
