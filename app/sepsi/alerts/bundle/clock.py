"""A bundle's clock and its items."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from sepsi.clinical.record.measurements import DAY

RUNS_FOR = DAY  # treatment after this is not the bundle's
GRACE = 15 * 60  # from a confirmation, before an antibiotic that is already late escalates

Cause = Literal["alert", "confirmation"]
Ending = Literal["dismissed", "comfort_care", "recovered", "retracted", "discharged"]
ItemName = Literal[
    "lactate", "cultures", "antibiotics", "fluids", "repeat_lactate", "reassess", "vasopressors"
]
ItemState = Literal["done", "due", "overdue", "not_needed", "not_indicated", "unknown"]

LABELS: dict[ItemName, str] = {
    "lactate": "Lactate",
    "cultures": "Blood cultures",
    "antibiotics": "Antibiotics",
    "fluids": "Fluids",
    "repeat_lactate": "Repeat lactate",
    "reassess": "Reassessment",
    "vasopressors": "Vasopressors",
}


class Clock(NamedTuple):
    start: int
    cause: Cause = "alert"
    stop: int | None = None
    ending: Ending | None = None

    def runs(self, now: int) -> bool:
        return self.stop is None and now < self.start + RUNS_FOR

    def until(self, now: int) -> int:
        """The last time at which anything counts."""
        return min(now, self.start + RUNS_FOR, now if self.stop is None else self.stop)


class Item(NamedTuple):
    name: ItemName
    state: ItemState
    due: int | None = None
    done: int | None = None  # may be before the clock started
    late: bool = False  # done or begun after it was due or, of cultures, after the antibiotics
    ordered: int | None = None  # of one that is not done
    note: str = ""


class Bundle(NamedTuple):
    clock: Clock
    guideline: str
    items: Sequence[Item]

    def item(self, name: ItemName) -> Item:
        return next(each for each in self.items if each.name == name)

    @property
    def met(self) -> bool | None:
        """Whether all that was needed came in time; None if that cannot be said, or not yet."""
        if any(each.late or each.state == "overdue" for each in self.items):
            return False
        cut_short = any(each.state == "not_needed" and each.due for each in self.items)
        if cut_short or any(each.state in ("due", "unknown") for each in self.items):
            return None
        return True
