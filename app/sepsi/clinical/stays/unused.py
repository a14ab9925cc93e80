"""Counts the facts that are part of no stay, by reason."""

from collections import Counter
from collections.abc import Collection

from sepsi.clinical.record.directory import Directory
from sepsi.clinical.record.facts import Contact, Records
from sepsi.clinical.stays.stay import Stay


def unused_facts(
    facts: Records, directory: Directory, stays: Collection[Stay], ignored: set[str]
) -> Counter[str]:
    contacts = {stay.id for stay in stays}.union(*(stay.parts for stay in stays if stay.parts))
    patients = {stay.patient for stay in stays}
    unused = Counter(
        _reason(contact, ignored)
        for name, contact in facts.contacts.items()
        if name not in contacts
    )
    about = [directory.survivor(name) for name in facts.people if name not in patients]
    about += [
        directory.patient_of(each.patient, each.encounter)
        for group in (facts.events, facts.diagnoses)
        for each in group.values()
        # A withdrawal is of use to anyone. A flag that an event states is that same resource.
        if each.patient not in patients
        and each.status != "withdrawn"
        and (group is facts.events or each.id not in facts.events)
    ]
    unused["patient_without_stay"] = sum(name not in patients for name in about)
    return +unused


def _reason(contact: Contact, ignored: set[str]) -> str:
    if contact.state == "void":
        return "planned_encounter" if contact.planned else "void_encounter"
    if contact.start is None:
        return "undated_encounter"
    return "ignored_class" if contact.is_of(ignored) else "past_encounter"
