"""Finds out who is in hospital, and brings their Patients, Encounters and Conditions up to date."""

from collections import Counter

from msgspec.structs import replace

from sepsi.clinical.hours import LONGEST_STAY
from sepsi.clinical.record.directory import Directory
from sepsi.clinical.record.facts import Contact, Diagnosis, Person, Place
from sepsi.clinical.record.measurements import DAY, HOUR, key_of
from sepsi.clinical.status import DORMANT_AFTER
from sepsi.runtime.clock import to_iso
from sepsi.runtime.parallel import batches
from sepsi.sources.batch import Batch
from sepsi.sources.fhir.pull.fetcher import Fetcher, Query
from sepsi.sources.fhir.pull.members import members
from sepsi.sources.fhir.pull.planned import begun, planned_search
from sepsi.sources.fhir.pull.searches import Parameters
from sepsi.sources.fhir.pull.stand_ins import for_members, for_subjectless
from sepsi.sources.fhir.reading.reader import Reader
from sepsi.sources.fhir.reading.records import OPEN_STATUSES
from sepsi.sources.source import PATIENTS_PER_PAUSE, Census, CensusQuery

_LONGEST_CHAIN = 4  # of merges, of parent Encounters and of parent Locations


def take_census(fetcher: Fetcher, reader: Reader, query: CensusQuery) -> Census:
    return _Listing(fetcher, reader, query).take()


class _Listing:
    def __init__(self, fetcher: Fetcher, reader: Reader, query: CensusQuery) -> None:
        self.fetcher, self.query, self.known = fetcher, query, query.known
        self._reader = reader
        self._seen = self._reader.records
        self._ignored = fetcher.site.encounters.ignored
        self._reviewed: set[str] = set()  # patients whose Conditions were all read again
        self._unsearched: set[str] = set()  # patients whose Encounters were not read
        self._missing: set[str] = set()  # listed Encounters that do not exist
        self._members: tuple[set[str], set[str]] | None = None  # that may need a stand-in
        self._unfinished: set[str] = set()
        self._without_history: set[str] = set()

    def take(self) -> Census:
        due, unread = self.query.due, self.query.unread
        source = self.fetcher.client.connection.census
        follows_changes = self.query.last_census is not None and self.fetcher.sees_all_changes(
            "Encounter"
        )
        lists_all = self.query.full or not follows_changes or source != "search"
        if source != "search":
            complete = self._list_members(source, self.query.pushed)
        else:
            complete = not lists_all or self._search(
                "Encounter", {"status": ",".join(OPEN_STATUSES)}
            )
            self._search("Encounter", planned_search(self.query.now, self.query.full))
        if self.query.last_census is not None:
            for kind in ("Encounter", "Patient", "Condition"):
                # With a list, the hospital has chosen who is watched.
                wanted = kind != "Encounter" or source == "search"
                if wanted and self.fetcher.sees_all_changes(kind):
                    whole = self._search(kind, self.fetcher.since(self.query.last_census))
                    # After a long outage they may never fit, and the full list has to do.
                    if lists_all and kind in self.fetcher.too_large:
                        follows_changes, due = False, due | self.known.people.keys()
                    else:
                        complete &= whole
        if complete and lists_all:
            self._confirm_absent(due, sees_changes=source == "search" and follows_changes)
        self._seen.add(arrived := begun(self.fetcher, self._seen, self.known, self.query.now))
        self._stand_in()
        self._pass_over_abandoned()
        self._read_former_owners()
        introduced = self.known.people.keys() - unread if follows_changes else set()
        self._introduce(due | unread, introduced, has_encounters=source != "search")
        self._seen.add(arrived)  # their history has brought them again, as planned
        self._locate(due)
        withdrawn = self._deleted_diagnoses()
        rejected = self._reader.unused + Counter(missing_encounter=len(self._missing))
        batch = Batch(self._seen, rejected=rejected, withdrawn=withdrawn)
        return Census(batch, complete, self._unfinished, self._without_history)

    def _search(self, kind: str, parameters: Query) -> bool:
        return self.fetcher.search(self._reader.add_json, kind, parameters)

    def _list_members(self, source: str, references: list[str]) -> bool:
        complete = True
        if source != "pushed":
            body = self.fetcher.read(*source.split("/"))
            if body == b"":
                self.fetcher.problems.append(f"The census, {source}, does not exist on the server.")
            listed = members(body) if body else None
            if body and listed is None:
                self.fetcher.problems.append(f"The census, {source}, is not a Group or a List.")
            references, complete = listed or [], listed is not None
        named: dict[str, set[str]] = {"Patient": set(), "Encounter": set()}
        for reference in references:
            kind, _, name = reference.partition("/")
            named[kind].add(name)
        read = {name: each for name, each in self.known.contacts.items() if not each.stands_in}
        strangers = named["Encounter"] - read.keys()
        self._missing = self.fetcher.by_id(self._reader, "Encounter", strangers)
        # A patient who has left the list stays watched until the server says they are discharged.
        began: dict[str, float] = {}
        for contact in filter(self._is_current, read.values()):
            began[contact.patient] = min(
                began.get(contact.patient, self.query.closed_since), contact.start or 0
            )
        on_list = {read[name].patient for name in named["Encounter"] - strangers} | named["Patient"]
        present = {each.patient for each in read.values() if each.state == "open"}
        arrived = {each.patient for each in self._seen.contacts.values()}
        skipped = self.query.skippable - (on_list ^ present) - arrived
        patients = (named["Patient"] | began.keys() | arrived) - skipped

        def recent(chunk: list[str]) -> Parameters:
            if all(name in began for name in chunk):
                since = max(
                    min(began[name] for name in chunk), self.query.now - LONGEST_STAY * HOUR
                )
                return {"date": "ge" + to_iso(since - DAY)}
            return {}

        found, pause = set[str](), self.query.pause
        for some in batches(sorted(patients), PATIENTS_PER_PAUSE) if pause else [sorted(patients)]:
            found |= self.fetcher.by_patient(self._reader, "Encounter", some, recent)
            if pause:
                pause()
        self._unsearched = (patients - found) | skipped
        if complete:
            self._members = strangers - self._missing, named["Patient"] - found - skipped
        return complete and bool(found or not patients)

    def _stand_in(self) -> None:
        seen, long_ago = self._seen, self.query.abandoned_before
        subjectless = [each for each in self._reader.subjectless if each.id not in seen.contacts]
        seen.add(for_subjectless(subjectless, self.known, long_ago))
        if self._members:
            seen.add(list(for_members(*self._members, seen, self.known)))

    def _is_current(self, contact: Contact) -> bool:
        if not contact.patient:
            return False
        recent = contact.state == "open" or (contact.end or 0) >= self.query.closed_since
        return recent and contact.state != "void" and not contact.is_of(self._ignored)

    def _confirm_absent(self, due: set[str], sees_changes: bool) -> None:
        """Missing from a search is never a discharge: the Encounter itself must say so."""
        absent = [
            name
            for name, contact in self.known.contacts.items()
            if name not in self._seen.contacts
            and contact.patient not in self._unsearched
            and not (contact.stands_in and contact.patient)  # whose id is not the server's
            and (
                contact.state == "open"
                or ((contact.patient in due or not sees_changes) and self._is_current(contact))
            )
        ]
        for name in self.fetcher.by_id(self._reader, "Encounter", absent):
            self._seen.add([replace(self.known.contacts[name], state="void")])

    def _pass_over_abandoned(self) -> None:
        """An Encounter that nobody closed stays purged, until its patient is measured again."""
        long_ago = self.query.abandoned_before
        strangers = [
            contact
            for contact in self._seen.contacts.values()
            if contact.patient not in self.known.people and self._is_current(contact)
        ]
        old = {
            v.id for v in strangers if v.state == "open" and (v.start or self.query.now) < long_ago
        }
        suspects = {v.patient for v in strangers if v.id in old and "|" not in v.patient}
        suspects -= {contact.patient for contact in strangers if contact.id not in old}
        if not suspects:
            return
        reader, since = (
            Reader(self.fetcher.site, self.fetcher.zone),
            self.query.now - DORMANT_AFTER * HOUR,
        )
        self.fetcher.by_patient(
            reader, "Observation", sorted(suspects), lambda _: {"date": "ge" + to_iso(since)}
        )
        values = Directory(self._seen).resolve(reader.batch().measurements)
        measured = set(values.patient[values.time >= since].tolist())
        for contact in strangers:
            if contact.patient in suspects and key_of(contact.patient) not in measured:
                del self._seen.contacts[contact.id]

    def _read_former_owners(self) -> None:
        """When an Encounter changes hands, only its old Patient says whether that was a merge."""
        former = {
            before.patient
            for name, contact in self._seen.contacts.items()
            if (before := self.known.contacts.get(name)) and before.patient != contact.patient
        }
        self.fetcher.by_id(self._reader, "Patient", former - {""})

    def _introduce(self, due: set[str], introduced: set[str], has_encounters: bool) -> None:
        """Read the history of new patients, and of those that they were merged with."""
        done: set[str] = set()
        for round_ in range(_LONGEST_CHAIN):
            records = Batch(self._seen).onto(self.known, self.query.now)
            directory = Directory(records)
            patients = {
                name
                for contact in filter(self._is_current, records.contacts.values())
                for survivor in [directory.survivor(contact.patient)]
                for name in (survivor, *directory.merged_into(survivor))
            }
            wanted = sorted(((patients - self.known.people.keys()) | (patients & due)) - done)
            if not wanted:
                return
            done.update(wanted)
            gone = self.fetcher.by_id(self._reader, "Patient", wanted)
            self._seen.add(self.known.people.get(name) or Person(name) for name in gone)
            wanted = [name for name in wanted if "|" not in name]
            self._reviewed |= self.fetcher.by_patient(self._reader, "Condition", wanted)
            self._unfinished |= set(wanted) - (self._reviewed & self._seen.people.keys())
            if round_ or not has_encounters:
                new = [name for name in wanted if name not in introduced]
                found = self.fetcher.by_patient(self._reader, "Encounter", new)
                self._without_history |= set(new) - found

    def _locate(self, due: set[str]) -> None:
        current = list(filter(self._is_current, self._seen.contacts.values()))
        wanted = {
            name
            for contact in current
            for name in {*(name for name, _ in contact.places), *(m.place for m in contact.moves)}
            if "|" not in name and (name not in self.known.places or contact.patient in due)
        }
        wanted |= {place.part_of for place in self.known.places.values()} - self.known.places.keys()
        for _ in range(_LONGEST_CHAIN):
            wanted = {name for name in wanted if name and name not in self._seen.places}
            gone = self.fetcher.by_id(self._reader, "Location", wanted)
            self._seen.add(self.known.places.get(name) or Place(name) for name in gone)
            wanted = {
                place.part_of
                for place in self._seen.places.values()
                if place.id in wanted and (due or place.part_of not in self.known.places)
            }

    def _deleted_diagnoses(self) -> list[Diagnosis]:
        reviewed = set() if "Condition" in self.fetcher.unavailable else self._reviewed
        unlisted = [
            name
            for name, each in self.known.diagnoses.items()
            # A flag stated outright comes from an Observation or an order, not from a Condition.
            if each.patient in reviewed and not each.flag and name not in self._seen.diagnoses
        ]
        gone = self.fetcher.by_id(self._reader, "Condition", unlisted)
        return [self.known.diagnoses[name] for name in sorted(gone)]
