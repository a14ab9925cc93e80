"""Joins what a feed pushes to what is pulled from a server about the same patients."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from msgspec.structs import replace

from sepsi.clinical.record.directory import Directory
from sepsi.clinical.record.facts import Contact, Person, Records
from sepsi.clinical.record.measurements import DAY, HOUR

PUSHED = "feed:"  # begins each id of a feed that shares its source with a server


def is_pushed(name: str) -> bool:
    return name.startswith(PUSHED)


def pushed_among(names: Collection[str]) -> set[str]:
    # Mostly there is none among thousands, which one search shows.
    return set(filter(is_pushed, names)) if PUSHED in "".join(names) else set()


def pulled_part(records: Records) -> Records:
    """What the server may be asked about."""
    if not pushed_among(records.people):
        return records
    pulled = Records()
    pulled.add(
        each
        for each in records.all()
        if not is_pushed(each.id) and not is_pushed(getattr(each, "patient", ""))
    )
    return pulled


def link(records: Records) -> list[Person | Contact]:
    """Merges a feed's patients into the server's, and makes their visits part of its Encounters.

    Changes the records in place, and returns those that changed.
    """
    if not pushed_among(records.people):
        return []
    records.add(people := list(_people(records)))
    records.add(contacts := list(_contacts(records)))
    return [*people, *contacts]


def _numbers(record: Person | Contact) -> set[str]:
    """Identifiers without their systems, which a feed and a server name differently."""
    return {alias.rpartition("|")[2] for alias in record.aliases if "|" in alias}


def _people(records: Records) -> Iterator[Person]:
    by_number = defaultdict(list)
    for person in records.people.values():
        if not is_pushed(person.id):
            for number in _numbers(person):
                by_number[number].append(person)
    directory = Directory(records)
    for person in records.people.values():
        if is_pushed(person.id) and not is_pushed(person.replaced_by):
            same = [each for each in by_number[person.number] if _are_one(person, each)]
            is_one = len({directory.survivor(each.id) for each in same}) == 1
            if (other := min(each.id for each in same) if is_one else "") != person.replaced_by:
                yield replace(person, replaced_by=other)


def _are_one(pushed: Person, pulled: Person) -> bool:
    """Without both birth dates, only the server's own medical record number will do."""
    if pushed.birth is None or pulled.birth is None:
        return pushed.number == pulled.number
    return abs(pushed.birth - pulled.birth) < DAY


def _contacts(records: Records) -> Iterator[Contact]:
    survivor, by_patient = Directory(records).survivor, defaultdict(list)
    for contact in records.contacts.values():
        if not is_pushed(contact.id) and contact.state != "void" and contact.start is not None:
            by_patient[survivor(contact.patient)].append(contact)
    for visit in records.contacts.values():
        if is_pushed(visit.id) and not is_pushed(visit.part_of):
            own, number = by_patient[survivor(visit.patient)], visit.id.removeprefix(PUSHED)
            same = [each for each in own if number in _numbers(each)] or [
                each
                for each in own
                if each.care == visit.care and abs((each.start or 0) - (visit.start or 0)) <= HOUR
            ]
            # The end of an emergency visit must not end the admission that the feed tells of.
            same = [each for each in same if each.care != "EMER" or visit.care == "EMER"]
            whole = min(same, key=lambda each: (bool(each.part_of), each.id), default=None)
            if (parent := whole.id if whole else "") != visit.part_of:
                yield replace(visit, part_of=parent)
