"""Finds the patients who lie on a ward while their Encounter is still `planned`."""

from msgspec.structs import replace

from sepsi.clinical.record.directory import Directory
from sepsi.clinical.record.facts import Contact, Records
from sepsi.clinical.record.measurements import DAY
from sepsi.clinical.stays.dating import CLOCK_DRIFT, Dating, awaits_patient
from sepsi.clinical.stays.stay import BEFORE_ADMISSION
from sepsi.runtime.clock import to_iso
from sepsi.sources.fhir.pull.fetcher import Fetcher, Query
from sepsi.sources.fhir.reading.reader import Reader

_OVERDUE_FOR = 14 * DAY  # an admission planned for earlier than this did not take place
_LATELY = 2 * DAY


def planned_search(now: int, full: bool) -> Query:
    """Only those that are due, since a hospital plans months ahead."""
    since = now - (_OVERDUE_FOR if full else _LATELY)
    return {"status": "planned", "date": ["ge" + to_iso(since), "le" + to_iso(now + DAY)]}


def begun(fetcher: Fetcher, seen: Records, known: Records, now: int) -> list[Contact]:
    """As open contacts, those in `seen` whose patients are in a bed or had vital signs lately."""
    ignored, due, found = fetcher.site.encounters.ignored, [], []
    for contact in filter(awaits_patient, seen.contacts.values()):
        if contact.is_of(ignored):
            continue
        before = known.contacts.get(contact.id)
        if before and before.planned and before.state == "open":
            found.append(replace(contact, state="open", start=before.start, end=None))
        elif now - _OVERDUE_FOR <= (contact.start or now) <= now + BEFORE_ADMISSION:
            due.append(contact)
    if not due:
        return found
    reader, window = Reader(fetcher.site, fetcher.zone), {"date": "ge" + to_iso(now - DAY)}
    patients = sorted({each.patient for each in due if "|" not in each.patient})
    fetcher.by_patient(reader, "Observation", patients, lambda _: window)
    records = Records(known.people | seen.people, known.contacts | seen.contacts)
    directory = Directory(records)
    values = directory.resolve(reader.batch().measurements)
    dating = Dating(records, directory, values[values.time <= now + CLOCK_DRIFT], ignored)
    return [*found, *filter(None, (dating.begun(contact, now) for contact in due))]
