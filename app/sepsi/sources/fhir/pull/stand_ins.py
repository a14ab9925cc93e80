"""Contacts in place of Encounters that cannot be read, so that their patients are not missed."""

from collections.abc import Collection, Iterable, Iterator

from msgspec.structs import replace

from sepsi.clinical.record.facts import STAND_IN_PREFIX, Contact, Records


def for_subjectless(contacts: Iterable[Contact], known: Records, since: float) -> Iterator[Contact]:
    """Nothing can be pulled for these, unless an earlier version said whose they are."""
    for contact in contacts:
        before = known.contacts.get(contact.id)
        if before and before.patient:
            yield replace(contact, patient=before.patient)
        else:
            current = contact.state == "open" and (contact.start or since) >= since
            if current or before:
                yield replace(contact, stands_in=True, state="open" if current else "void")


def for_members(
    encounters: Collection[str], patients: Collection[str], seen: Records, known: Records
) -> Iterator[Contact]:
    """For a list's members whose Encounters were not read; and the end of those that now were."""
    contacts = known.contacts | seen.contacts
    admitted = {c.patient for c in contacts.values() if c.state != "void" and not c.stands_in}
    wanted = {STAND_IN_PREFIX + name: name for name in patients if name not in admitted}
    wanted |= {name: "" for name in encounters if name not in seen.contacts}
    for name, patient in wanted.items():
        if name not in contacts or contacts[name].stands_in:
            yield Contact(name, patient, "open", stands_in=True)
    for name, contact in known.contacts.items():
        if contact.stands_in and name not in wanted and name not in seen.contacts:
            yield replace(contact, state="void")
