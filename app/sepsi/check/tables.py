"""Reads tables as the commands do, with a tally of what they would pass over."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import isnan
from pathlib import Path

import numpy as np

from sepsi.check.survey import MOST_KEPT, Code, Unmapped
from sepsi.clinical.intake.codes import Reading
from sepsi.clinical.intake.zones import UnknownZone
from sepsi.clinical.signals import INFUSIONS, SIGNALS
from sepsi.clinical.stays.cohort import Cohort
from sepsi.site import Site
from sepsi.sources.batch import Batch
from sepsi.sources.file_format import Progress
from sepsi.sources.tables.charting import Owners
from sepsi.sources.tables.reader import TableReader
from sepsi.sources.tables.results import Entry, Results


class TableSurvey(TableReader):
    def __init__(self, paths: Sequence[Path], site: Site, progress: Progress) -> None:
        super().__init__(site)
        self.unused: Counter[str] = Counter()
        self.unmapped: dict[Code, Unmapped] = defaultdict(Unmapped)
        self._numbers: Counter[Entry] = Counter()  # of the codes that are mapped
        self._batch = Batch.join(self.batches(paths, progress))
        self.records, self.notes = self._batch.records, self._batch.notes
        self.statuses: dict[str, str] = {n: c.state for n, c in self.records.contacts.items()}

    @property
    def lacks_zone(self) -> bool:
        """Times that all lack an offset agree with each other, and no service reads a table."""
        return isinstance(self.zone, UnknownZone) and self.zone.has_local and self.zone.has_offset

    def cohort(self) -> Cohort:
        return replace(self._batch, rejected=self._batch.rejected + self.unused).cohort(self.site)

    def outcomes(self) -> Iterator[tuple[tuple[object, str, None], Reading, str, int]]:
        for entry, count in self._numbers.items():
            meaning = self.charting.meaning(entry)
            reading = self.codes.reading(meaning, entry.unit)
            if meaning and meaning.signal in INFUSIONS:  # whose units are those of doses
                reading = Reading(SIGNALS[meaning.signal])
            yield (entry.coding, entry.unit, None), reading, reading.refusal, count

    def _check_times(self) -> None:
        """They are a finding, which must not stop the others."""

    def _tally(self, results: Results, owners: Owners) -> None:
        counts = np.bincount(results.entry, minlength=len(results.entries))
        groups = np.split(np.argsort(results.entry, kind="stable"), counts.cumsum())
        for entry, rows in zip(results.entries, groups, strict=False):
            if self.charting.meaning(entry):
                self._numbers[entry._replace(text="")] += int(
                    (~np.isnan(results.value[rows])).sum()
                )
            elif not self.charting.topic(entry):
                system, code, standard, name = entry.coding
                seen = self.unmapped[system, code or standard]
                kept = rows[: max(MOST_KEPT - seen.count, 0)]
                for value, owner in zip(
                    results.value[kept].tolist(), owners.of_row[kept], strict=True
                ):
                    stated = (entry.text or None) if isnan(value) else (value, entry.unit, None)
                    # A plain table has no names, but its codes are often words.
                    seen.add(stated, name, code, owners.names[owner][0])
                seen.count += len(rows) - len(kept)
        self._numbers = +self._numbers
