"""An emergency contact and the admission that follows it share an episode, even if the record
does not link them."""

from collections.abc import Sequence

from sepsi.clinical.record.measurements import DAY, HOUR
from sepsi.clinical.stays.stay import Stay

LONGEST_TRANSFER = HOUR  # from the end of the one to the start of the other
_LONGEST_CONTACT = 2 * DAY  # one that is still open after this was probably never closed


def visit_numbers(stays: Sequence[Stay]) -> list[int]:
    """For each stay, the index of the stay with which its visit to the hospital began."""
    numbers = list(range(len(stays)))
    latest: dict[str, int] = {}
    for index in sorted(range(len(stays)), key=lambda at: in_order(stays[at])):
        stay = stays[index]
        if stay.patient in latest and _leads_to(stays[latest[stay.patient]], stay):
            numbers[index] = numbers[latest[stay.patient]]
        latest[stay.patient] = index
    return numbers


def in_order(stay: Stay) -> tuple[int, bool]:
    return stay.start, not _is_emergency(stay)


def _leads_to(contact: Stay, stay: Stay) -> bool:
    end = contact.start + _LONGEST_CONTACT if contact.end is None else contact.end
    return _is_emergency(contact) and stay.start <= end + LONGEST_TRANSFER


def _is_emergency(stay: Stay) -> bool:
    return {move.setting for move in stay.moves} == {"emergency"}
