"""The part of a record that a change concerns, so that the rest need not be worked on."""

from sepsi.clinical.record.directory import Directory
from sepsi.clinical.record.facts import Records


def patients_concerned(changed: Records, *versions: tuple[Records, Directory]) -> set[str]:
    """Everyone whom the changed facts are about in any version of the record."""
    first, last = versions[0][0], versions[-1][0]
    if any(first.places.get(name) != last.places.get(name) for name in changed.places):
        changed = Records(
            first.people | last.people,
            first.contacts | last.contacts,
            first.diagnoses | last.diagnoses,
        )
    names: set[str] = set()
    for records, directory in versions:
        for person in filter(None, map(records.people.get, changed.people)):
            names.update(
                filter(None, (person.id, person.replaced_by, *person.replaces, *person.aliases))
            )
        names.update(c.patient for c in map(records.contacts.get, changed.contacts) if c)
        diagnoses = filter(None, map(records.diagnoses.get, changed.diagnoses))
        names.update(directory.patient_of(each.patient, each.encounter) for each in diagnoses)
    for _ in versions:  # a merge in one version may lead on to another in the next
        names |= {directory.survivor(name) for _, directory in versions for name in names}
    return names


def of_patients(records: Records, directory: Directory, patients: set[str]) -> Records:
    """What their stays are built from. `patients` has the ids that survive any merges."""
    survivor, patient_of = directory.survivor, directory.patient_of
    return Records(
        {name: each for name, each in records.people.items() if survivor(name) in patients},
        {n: each for n, each in records.contacts.items() if survivor(each.patient) in patients},
        {
            name: each
            for name, each in records.diagnoses.items()
            if patient_of(each.patient, each.encounter) in patients
        },
        records.places,
    )


def without(records: Records, some: Records) -> Records:
    """Less the people, contacts and diagnoses among `some`."""
    return Records(
        {name: each for name, each in records.people.items() if name not in some.people},
        {name: each for name, each in records.contacts.items() if name not in some.contacts},
        {name: each for name, each in records.diagnoses.items() if name not in some.diagnoses},
        records.places,
    )
