"""Reads a feed's stored messages, with those of the earlier ones that their meaning depends on."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import tzinfo

from sepsi.clinical.record.facts import Person
from sepsi.clinical.record.measurements import key_of
from sepsi.errors import MessageError
from sepsi.site import Site
from sepsi.sources.batch import Batch
from sepsi.sources.feed import Journal, Read, Stored
from sepsi.sources.hl7v2.census import Census
from sepsi.sources.hl7v2.content import Part, content_of
from sepsi.sources.hl7v2.message import Message
from sepsi.sources.hl7v2.reader import Reading
from sepsi.sources.hl7v2.results import Meanings


def subjects_of(parts: Iterable[Part]) -> set[int]:
    names: set[str] = set()
    for part in parts:
        patients = filter(None, (*part.identifiers, part.prior_patient))
        names.update(f"patient/{each.number}" for each in patients)
        visits = part.visit.number or part.visit.account, part.prior_visit
        names.update(f"visit/{each}" for each in visits if each)
    return set(map(key_of, names))


def subjects_of_person(person: Person) -> set[int]:
    numbers = {person.number, *(alias.rpartition("|")[2] for alias in person.aliases)}
    return {key_of(f"patient/{number}") for number in numbers}


def threads_of(parts: Iterable[Part]) -> set[int]:
    """A revision has the order number of what it revises, or its time."""
    names: set[str] = set()
    for part in parts:
        names.update(each.number for each in part.orders)
        for report in part.reports:
            names.add(report.order)
            names.update(f"@{time}" for time in {each.time for each in report.observations})
    return set(map(key_of, names - {""}))


def _revises(part: Part) -> bool:
    return any(each.revises for each in part.reports) or not all(o.is_new for o in part.orders)


class JournalReader:
    """Remembers the census of the patients whom it has met, so that a result costs no query."""

    def __init__(
        self, journal: Journal, site: Site, meanings: Meanings, zone: tzinfo, prefix: str
    ) -> None:
        self._journal, self._meanings, self._zone = journal, meanings, zone
        self._census = Census(site, prefix)
        self._met: set[int] = set()  # subjects
        self._folded: set[int] = set()  # numbers of the messages in the census

    def read(self, messages: Sequence[Stored]) -> Read:
        contents = {number: content_of(Message(body), self._zone) for number, body in messages}
        parts = [part for content in contents.values() for part in content.parts]
        new = {number: content.parts for number, content in contents.items()}
        describing = []
        # One that is replayed belongs before some that were read already.
        for number, own in sorted((self._recalled(subjects_of(parts)) | new).items()):
            if sum(map(self._census.add, own)) and number in new:
                describing.append(number)
        self._folded.update(describing)
        revising = list(filter(_revises, parts))
        related = revising and self._journal.in_threads(subjects_of(revising), threads_of(revising))
        earlier = [part for own in self._parsed(related or ()).values() for part in own]
        unread = Counter(unreadable_date=sum(each.unreadable_times for each in contents.values()))
        batch = Reading(parts, self._census, self._meanings, earlier).batch(unread)
        named = {self._census.names(part)[0] for part in parts}
        return Read(batch, self._census.people.with_merged(named), describing)

    def history(self, people: Sequence[Person]) -> Batch:
        census = self._census
        subjects = {key for person in people for key in subjects_of_person(person)}
        for _, own in sorted(self._recalled(subjects).items()):
            for part in own:
                census.add(part)
        for person in census.with_former({person.id for person in people}):
            subjects |= subjects_of_person(person)
        parts = [
            each for own in self._parsed(self._journal.about(subjects)).values() for each in own
        ]
        return Reading(parts, census, self._meanings).batch(Counter())

    def _recalled(self, subjects: set[int]) -> dict[int, list[Part]]:
        """What describes those who have not been met, and whoever they were merged with."""
        found: dict[int, list[Part]] = {}
        while subjects := subjects - self._met:
            self._met |= subjects
            stored = self._journal.describing(subjects)
            more = self._parsed(each for each in stored if each[0] not in self._folded)
            self._folded.update(more)
            found |= more
            subjects = subjects_of(part for own in more.values() for part in own)
        return found

    def _parsed(self, messages: Iterable[Stored]) -> dict[int, list[Part]]:
        def readable() -> Iterator[tuple[int, list[Part]]]:
            for number, body in messages:
                with suppress(MessageError):  # the site file has lost its zone since
                    yield number, content_of(Message(body), self._zone).parts

        return dict(readable())
