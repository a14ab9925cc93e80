"""A care bundle as it stands at this moment, for the API, the board and the CDS card."""

from collections.abc import Sequence

from typing_extensions import TypedDict

from sepsi.alerts.bundle.clock import LABELS, Cause, Ending, Item, ItemName, ItemState
from sepsi.alerts.bundle.guidelines import GUIDELINES
from sepsi.runtime.clock import to_iso
from sepsi.store.alerting.bundles import Tracked
from sepsi.views import documented

ASSESS_ONLY = (
    "The record shows no sign of infection, so no care bundle has started. Look for other causes "
    "too, such as bleeding or heart failure."
)
_CURRENT_FOR = 15 * 60  # seconds; after that, a record that has not been read shows nothing


@documented
class NotIndicated(TypedDict):
    by: str
    at: str
    reason: str


@documented
class CareItem(TypedDict):
    name: ItemName
    label: str
    state: ItemState
    """`unknown` where the record cannot say. It never means "not done"."""
    due: str | None
    minutes_left: int | None
    """Of one that is `due` or, below zero, `overdue`."""
    done: str | None
    """It may be before the clock started."""
    late: bool
    """Done or begun after it was due or, of cultures, after the antibiotics."""
    ordered: str | None
    """Of one that was ordered and is not done."""
    note: str
    not_indicated: NotIndicated | None
    version: str
    """Send it with a mark, which is then refused if someone else's has come between."""


@documented
class CareBundle(TypedDict):
    alert: int
    guideline: str
    """`hour_1`, `sep_1` or `children`."""
    label: str
    cause: Cause
    started_at: str
    running: bool
    """It runs for 24 hours, unless it is stopped."""
    stopped_at: str | None
    ending: Ending | None
    confirmed_at: str | None
    escalated_at: str | None
    read_at: str | None
    """When the patient's results and doses were last read."""
    items: list[CareItem]


def latest_bundles(found: Sequence[Tracked]) -> dict[int, Tracked]:
    """Each stay's newest clock."""
    return {each.stay: each for each in found if each.bundle.items}


def care_bundle(tracked: Tracked, now: float) -> CareBundle:
    clock, guideline, items = tracked.bundle
    return {
        "alert": tracked.alert,
        "guideline": guideline,
        "label": GUIDELINES[guideline].label,
        "cause": clock.cause,
        "started_at": to_iso(clock.start),
        "running": clock.runs(int(now)),
        "stopped_at": _iso(clock.stop),
        "ending": clock.ending,
        "confirmed_at": _iso(tracked.confirmed_at),
        "escalated_at": _iso(tracked.escalated_at),
        "read_at": _iso(tracked.read_at),
        "items": [_item(each, tracked, int(now)) for each in items],
    }


def waiting(bundle: CareBundle) -> list[CareItem]:
    """What is left to do, the most pressing first."""
    found = [each for each in bundle["items"] if each["minutes_left"] is not None]
    return sorted(found, key=lambda each: each["minutes_left"] or 0)


def in_words(item: CareItem) -> str:
    """Such as "due in 25 min", of an item that is `waiting`."""
    hours, minutes = divmod(abs(item["minutes_left"] or 0), 60)
    span = f"{hours} h {minutes} min".removeprefix("0 h ").removesuffix(" 0 min")
    return f"{span} overdue" if item["state"] == "overdue" else f"due in {span}"


def _item(item: Item, tracked: Tracked, now: int) -> CareItem:
    state, note, left, mark = item.state, item.note, None, tracked.marks.get(item.name)
    runs = tracked.bundle.clock.runs(now)
    if state == "due" and now > (item.due or now):
        state = "overdue"
        if not runs or now - (tracked.read_at or 0) > _CURRENT_FOR:
            state, note = "unknown", "The record has not been read since this fell due"
    if state in ("due", "overdue") and runs and item.due:
        left = -((now - item.due) // 60) if state == "due" else (item.due - now) // 60
    return {
        "name": item.name,
        "label": LABELS[item.name],
        "state": state,
        "due": _iso(item.due),
        "minutes_left": left,
        "done": _iso(item.done),
        "late": item.late,
        "ordered": _iso(item.ordered),
        "note": note,
        "not_indicated": mark and NotIndicated(by=mark.by, at=to_iso(mark.at), reason=mark.reason),
        "version": tracked.version(item.name),
    }


def _iso(time: int | None) -> str | None:
    return None if time is None else to_iso(time)
