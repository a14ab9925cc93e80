"""What a part's results stand for: mostly values, but also findings and vasopressors' rates."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from sepsi.clinical.arrays import Ints
from sepsi.clinical.intake.codes import Codes
from sepsi.clinical.intake.events import Topics
from sepsi.clinical.intake.infusions import Administration, Amount, Drug
from sepsi.clinical.intake.results import NO_TIME, Context
from sepsi.clinical.intake.rows import Rows, read_rows
from sepsi.clinical.record.facts import Contact, Event, Records
from sepsi.clinical.record.measurements import Measurements, key_of
from sepsi.clinical.signals import INFUSIONS
from sepsi.clinical.site_rules import LocalCode
from sepsi.sources.tables.events import infusion_rates
from sepsi.sources.tables.results import Entry, Results
from sepsi.sources.tables.terms import Terms, worded


class Owners(NamedTuple):
    names: list[tuple[str, str]]  # patient and encounter
    of_row: Ints


class Charting:
    def __init__(self, codes: Codes, terms: Terms, topics: Topics) -> None:
        self._codes, self._terms, self._topics = codes, terms, topics

    def meaning(self, entry: Entry) -> LocalCode | None:
        code = self._terms.of_result(*entry.coding)
        return self._codes.match_bare(code) if isinstance(code, str) else self._codes.match(code)

    def topic(self, entry: Entry) -> str:
        """Of a result in words that is an event, such as a code status or a culture."""
        topic = self._topics.of(self._terms.of(*entry.coding)) if entry.text else ""
        return "" if topic and self.meaning(entry) else topic

    def read(
        self, results: Results, owners: Owners, part: int, rejected: Counter[str]
    ) -> tuple[list[Event], Measurements]:
        topics = list(map(self.topic, results.entries))
        meanings = {entry.coding: entry for entry in results.entries}
        drugs = {
            coding: meaning
            for coding, entry in meanings.items()
            if (meaning := self.meaning(entry)) and meaning.signal in INFUSIONS
        }
        is_finding = np.array(list(map(bool, topics)), bool)[results.entry]
        is_rate = np.array([e.coding in drugs for e in results.entries], bool)[results.entry]
        is_rate &= ~np.isnan(results.value) & ~results.date_only

        def rows(chosen: Ints) -> Iterator[tuple[int, Entry, int | None, str, str]]:
            columns = chosen, results.entry[chosen], results.time[chosen], owners.of_row[chosen]
            for at, entry, time, owner in zip(*(each.tolist() for each in columns), strict=True):
                when = None if time == NO_TIME else time
                yield at, results.entries[entry], when, *owners.names[owner]

        findings = [
            Event(
                f"finding/{part}/{at}",
                patient,
                "culture" if topics[results.entry[at]] == "culture" else "finding",
                self._terms.of(*entry.coding),
                time,
                encounter=contact,
                result=worded(entry.text),
            )
            for at, entry, time, patient, contact in rows(np.flatnonzero(is_finding))
        ]
        rates = (
            (
                patient,
                contact,
                Drug(drug.signal, None, for_the_veins=True),
                Administration(time, rate=Amount(results.value.item(at), entry.unit or drug.unit)),
            )
            for at, entry, time, patient, contact in rows(np.flatnonzero(is_rate))
            for drug in [drugs[entry.coding]]
        )
        kept = np.flatnonzero(~others) if (others := is_finding | is_rate).any() else slice(None)
        keys = np.fromiter(map(key_of, chain.from_iterable(owners.names)), np.int64)
        of_row = owners.of_row[kept]
        plain = Rows(
            [self._terms.of_result(*entry.coding) for entry in results.entries],
            [entry.unit for entry in results.entries],
            results.value[kept],
            results.time[kept],
            keys[0::2][of_row],
            keys[1::2][of_row],
            [entry.text for entry in results.entries],
            context=Context(date_only=results.date_only[kept]),
            entry=results.entry[kept],
        )
        values = [read_rows(plain, self._codes, rejected), infusion_rates(rates, rejected)]
        return findings, Measurements.join(values)


def implied_contacts(records: Records, results: Results, owners: Owners) -> list[Contact]:
    """An encounter that only results name lasts from the first of them to the last value."""
    never, size = -NO_TIME, len(owners.names)
    first = np.full(size, never)
    np.minimum.at(first, owners.of_row, np.where(results.time == NO_TIME, never, results.time))
    starts: dict[tuple[str, str], int] = {}
    for at in np.flatnonzero(np.bincount(owners.of_row, minlength=size)).tolist():
        names = owners.names[at]
        if names[1] and names[1] not in records.contacts:
            starts[names] = min(int(first[at]), starts.get(names, never))
    return [
        Contact(name, patient, "closed", "IMP", None if start == never else start)
        for (patient, name), start in sorted(starts.items())
    ]
