"""Which hours have to be scored again when a stay is described anew."""

from typing import NamedTuple

from msgspec.structs import replace

from sepsi.clinical.record.facts import Records
from sepsi.clinical.record.measurements import DAY, hour_of
from sepsi.clinical.stays.stay import BEFORE_ADMISSION, Stay


class StayChange(NamedTuple):
    first_hour: int
    corrects: bool  # what was known, as opposed to adding to it


def first_hour_of(stay: Stay) -> int:
    return int(hour_of(stay.start - BEFORE_ADMISSION))


def whole_change(old: Stay, new: Stay) -> StayChange:
    same_age = abs((old.age or 0) - (new.age or 0)) <= 0.1
    same_person = (old.patient, old.sex) == (new.patient, new.sex) and same_age
    unmerged = bool(set(old.patients) - set(new.patients))
    return StayChange(min(first_hour_of(old), first_hour_of(new)), unmerged or not same_person)


def first_change(old: Stay, new: Stay, records: Records) -> StayChange | None:
    """None when no score depends on the difference, as after a move to another ward."""
    if _fixed_part(old) != _fixed_part(new) or set(old.parts) - set(new.parts):
        return whole_change(old, new)
    times = [end for end in (old.end, new.end) if end is not None and old.end != new.end]
    times += [since for _, since in set(old.comorbidities) ^ set(new.comorbidities)]
    times += [(records.contacts[name].start or 0) - DAY for name in set(new.parts) - set(old.parts)]
    if (time := _first_context_change(old, new)) is not None:
        times.append(time)
    return StayChange(int(hour_of(min(times))), False) if times else None


def _fixed_part(stay: Stay) -> Stay:
    return replace(stay, end=None, parts=(), comorbidities=(), moves=(), flags=(), held_until=None)


def _first_context_change(old: Stay, new: Stay) -> int | None:
    """The earliest time at which two versions of a stay differ in care setting or in flags."""

    def edges(stay: Stay) -> set[tuple[int | None, str, bool]]:
        periods = [(each.name, each.start, each.end) for each in stay.flags]
        periods += [
            (move.setting, move.start or 0, move.end)
            for move in stay.moves
            if move.setting not in ("ward", "unknown")
        ]
        return {edge for name, a, b in periods for edge in ((a, name, True), (b, name, False))}

    return min((time for time, *_ in edges(old) ^ edges(new) if time is not None), default=None)
