"""What a part's results stand for: mostly values, but also findings and vasopressors' rates."""

from collections import Counter
from itertools import chain
from typing import NamedTuple

import numpy as np

from sepsi.clinical.arrays import Ints, integers
from sepsi.clinical.intake.codes import Codes
from sepsi.clinical.intake.events import Topics
from sepsi.clinical.intake.infusions import Administration, Amount, Drug, Unusable, read_infusion
from sepsi.clinical.intake.results import NO_TIME, Context
from sepsi.clinical.intake.rows import Rows, read_rows
from sepsi.clinical.record.facts import Contact, Event, Records
from sepsi.clinical.record.measurements import Measurements, key_of
from sepsi.clinical.signals import INFUSIONS
from sepsi.clinical.site_rules import LocalCode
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

        findings = []
        for at in np.flatnonzero(is_finding).tolist():
            number, time = results.entry.item(at), results.time.item(at)
            person, contact = owners.names[owners.of_row.item(at)]
            findings.append(
                Event(
                    f"finding/{part}/{at}",
                    person,
                    "culture" if topics[number] == "culture" else "finding",
                    self._terms.of(*results.entries[number].coding),
                    None if time == NO_TIME else time,
                    encounter=contact,
                    result=worded(results.entries[number].text),
                )
            )
        kept = np.flatnonzero(~others) if (others := is_finding | is_rate).any() else slice(None)
        keys = np.fromiter(map(key_of, chain.from_iterable(owners.names)), np.int64)
        patient, encounter = keys[0::2][owners.of_row], keys[1::2][owners.of_row]
        plain = Rows(
            [self._terms.of_result(*entry.coding) for entry in results.entries],
            [entry.unit for entry in results.entries],
            results.value[kept],
            results.time[kept],
            patient[kept],
            encounter[kept],
            [entry.text for entry in results.entries],
            context=Context(date_only=results.date_only[kept]),
            entry=results.entry[kept],
        )
        charted = Measurements.of(
            patient=patient, encounter=encounter, time=results.time, value=results.value
        )
        rates = _rates(charted[is_rate], results.entry[is_rate], results.entries, drugs, rejected)
        values = [read_rows(plain, self._codes, rejected), rates]
        return findings, Measurements.join(values)


def _rates(
    charted: Measurements,
    entry: Ints,
    entries: list[Entry],
    drugs: dict[tuple[str, ...], LocalCode],
    rejected: Counter[str],
) -> Measurements:
    """Vasopressors' rates, each charted at one moment. The same few recur, and are read once."""
    cells = entry.tolist(), charted.value.tolist(), (charted.time != NO_TIME).tolist()
    distinct: dict[tuple[int, float, bool], int] = {}
    of_row = integers(distinct.setdefault(row, len(distinct)) for row in zip(*cells, strict=True))
    read, counts = np.zeros((len(distinct), 5)), np.bincount(of_row).tolist()
    for at, (number, value, timed) in enumerate(distinct):
        drug, unit = drugs[entries[number].coding], entries[number].unit
        given = Administration(0 if timed else None, rate=Amount(value, unit or drug.unit))
        try:
            read[at] = read_infusion(Drug(drug.signal, None, for_the_veins=True), given)
        except Unusable as reason:
            rejected[str(reason)] += counts[at]
    _, span, signal, flags, rate = read[of_row].T
    found = vars(charted) | {"span": span, "signal": signal, "flags": flags, "value": rate}
    return Measurements.of(**found)[signal > 0]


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
