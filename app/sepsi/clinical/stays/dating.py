"""What measurements say of a contact whose own status or period cannot be taken as it is."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from sepsi.clinical.arrays import Ints
from sepsi.clinical.record.directory import Directory
from sepsi.clinical.record.facts import Contact, Records
from sepsi.clinical.record.measurements import DAY, Measurements, key_of
from sepsi.clinical.signals import SIGNALS, VITAL_SIGNS
from sepsi.clinical.stays.stay import BEFORE_ADMISSION

CLOCK_DRIFT = 15 * 60  # a value dated further ahead than this is in the future
_FAR_AHEAD = 2 * DAY  # an end this late, such as the year 9999, stands for none
_SHIFTED_LASTS = 5 * 365 * DAY  # the same, where dates were shifted into the future
_LONGEST_PAUSE = 2 * DAY  # between the values of one stay
_VITAL = [SIGNALS[name].id for name in VITAL_SIGNS]


def lacks_end(contact: Contact, now: float) -> bool:
    """Whether it is over, and its end is missing or cannot be true."""
    if contact.state != "closed" or not contact.dated:
        return False
    start, end = contact.start or 0, contact.end
    if end is None or (end <= start and not contact.end_guessed):
        return True
    return end > now + _FAR_AHEAD and end > start + _SHIFTED_LASTS


def awaits_patient(contact: Contact) -> bool:
    return contact.planned and contact.state == "void"


class Dating:
    """`values` are resolved, and none is in the future."""

    def __init__(
        self, records: Records, directory: Directory, values: Measurements, ignored: set[str]
    ) -> None:
        self._directory, self._ignored = directory, ignored
        self._values, self._order = values, np.argsort(values.patient, kind="stable")
        self._patients = values.patient[self._order]
        self._contacts: dict[str, list[Contact]] = defaultdict(list)
        for contact in records.contacts.values():
            if contact.state != "void" and contact.start is not None:
                self._contacts[directory.survivor(contact.patient)].append(contact)

    def dated(self, contact: Contact, now: float) -> Contact:
        if awaits_patient(contact):
            return self.begun(contact, now) or contact
        values, others = self._of_patient(contact)
        named = values.time[values.encounter == key_of(contact.id)]
        if contact.start is None:
            if not len(named):
                return contact
            contact = replace(contact, start=int(named.min()))
        if not lacks_end(contact, now):
            return contact
        start = contact.start or 0
        moved = [time for move in contact.moves for time in (move.start, move.end) if time]
        end = max(start, int(named.max(initial=0)), *(time for time in moved if time <= now))
        # Values that name no contact carry it on, up to a pause or the patient's next stay.
        following = min((c.start or 0 for c in others if (c.start or 0) > start), default=np.inf)
        loose = values.time[(values.encounter == 0) & (values.time < following)]
        times = np.append(end, np.sort(loose[loose > end]))
        last = np.argmax(np.append(np.diff(times) > _LONGEST_PAUSE, True))
        return replace(contact, end=int(times[last]), end_guessed=True)

    def begun(self, contact: Contact, now: float) -> Contact | None:
        """A planned contact as an open one, if its patient is evidently there."""
        if contact.is_of(self._ignored):
            return None
        values, others = self._of_patient(contact)
        vitals, start = values[np.isin(values.signal, _VITAL)], contact.start
        times: Ints = vitals.time[vitals.encounter == key_of(contact.id)]
        if start is not None:
            # Earlier ones are from the assessment before a planned admission.
            times = times[times >= start - BEFORE_ADMISSION]
            loose = vitals.time[vitals.encounter == 0]
            loose = loose[(loose >= start) & (loose <= start + _LONGEST_PAUSE)]
            for other in others:
                loose = loose[(loose < (other.start or 0)) | (loose > (other.end or np.inf))]
            times = np.append(times, loose)
            if contact.in_bed and start <= now:
                times = np.append(times, start)
        if not len(times):
            return None
        first = int(times.min())
        return replace(contact, state="open", start=min(first, start or first), end=None)

    def _of_patient(self, contact: Contact) -> tuple[Measurements, list[Contact]]:
        """Their values, and their other contacts that are stays."""
        patient = self._directory.survivor(contact.patient)
        keys: Iterable[int] = map(key_of, (patient, *self._directory.merged_into(patient)))
        spans = (np.searchsorted(self._patients, [key - 1, key], "right") for key in keys)
        rows = np.concatenate([self._order[first:last] for first, last in spans])
        others = [
            each
            for each in self._contacts[patient]
            if each.id != contact.id and not each.is_of(self._ignored)
        ]
        return self._values[rows], others
