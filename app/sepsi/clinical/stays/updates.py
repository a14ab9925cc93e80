"""Brings the facts that stays are built from up to date, as a live source reports them."""

from collections.abc import Iterable

from msgspec.structs import replace

from sepsi.clinical.hours import LOOK_BACK
from sepsi.clinical.record.facts import Contact, Record, Records
from sepsi.clinical.record.measurements import DAY, HOUR
from sepsi.clinical.stays.dating import lacks_end
from sepsi.clinical.stays.moves import with_earlier_moves


def updated(known: Records, new: Records, withdrawn: Iterable[Record], now: int) -> Records:
    gone = set(withdrawn)
    dated = {name: _dated(c, known.contacts.get(name), now) for name, c in new.contacts.items()}
    merged = Records(
        people=known.people | new.people,
        contacts=known.contacts | dated,
        diagnoses=known.diagnoses | new.diagnoses,
        places=known.places | new.places,
    )
    if not gone:
        return merged
    remaining = Records()
    remaining.add(record for record in merged.all() if record not in gone)
    return remaining


def _dated(contact: Contact, before: Contact | None, now: int) -> Contact:
    """A missing start or end is put at about when it was noticed, and then stays put."""
    if contact == before and contact.state == "open" and contact.start is not None:
        return before  # as nearly all are, in every census
    if contact.start is None and (before or contact.state == "open"):
        start = before and before.start
        contact = replace(contact, start=start or now - LOOK_BACK * HOUR)
    if lacks_end(contact, now):
        if before and before.state != "void":
            end = now if before.end is None or lacks_end(before, now) else before.end
        else:  # first seen when it was over, perhaps long ago
            end = min(now, (contact.start or 0) + DAY)
        contact = replace(contact, end=max(end, contact.start or 0), end_guessed=True)
    return with_earlier_moves(contact, before, now)
