"""Reads HL7 v2 files as the service reads a feed, with a tally of what it would pass over."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sepsi.check.survey import Code, Number, Unmapped
from sepsi.clinical.intake.codes import Reading
from sepsi.clinical.intake.zones import UnknownZone
from sepsi.clinical.record.facts import Term
from sepsi.clinical.stays.cohort import Cohort
from sepsi.site import Site
from sepsi.sources.file_format import Progress
from sepsi.sources.hl7v2.files import MessageFiles
from sepsi.sources.hl7v2.observations import Observation
from sepsi.sources.hl7v2.orders import NUMBER
from sepsi.sources.hl7v2.results import Label


class MessageSurvey:
    def __init__(self, files: Sequence[Path], site: Site, progress: Progress) -> None:
        read = MessageFiles(files, site, progress)
        self.site, self._batch, self._results = site, read.batch(), read.reading.results
        self.records, self.notes = self._batch.records, self._batch.notes
        self.unused: Counter[str] = Counter()
        self.lacks_zone = isinstance(read.zone, UnknownZone) and read.zone.has_local
        self.statuses: dict[str, str] = {n: c.state for n, c in self.records.contacts.items()}
        self.unmapped: dict[Code, Unmapped] = defaultdict(Unmapped)
        for result in self._results.unmapped():
            code = result.sent.code
            name = code.codes[0] if code.codes else ("", "")
            wording = next(iter(code.words), "")
            self.unmapped[name].add(
                _value(result.sent), wording if name[1] else "", wording, result.patient
            )

    def cohort(self) -> Cohort:
        return replace(self._batch, rejected=self._batch.rejected + self.unused).cohort(self.site)

    def outcomes(self) -> list[tuple[Label, Reading, str, int]]:
        entries, (*_, outcomes) = self._results.readings.entries, self._results.finish(Counter())
        counted = ((*entries[number], reason, n) for (number, reason), n in outcomes.items())
        # A unit's code that is a number, as in MDC, tells a reader less than its wording.
        return [
            ((code, "" if unit.isdigit() and wording else unit, wording), *rest)  # type: ignore[misc]
            for (code, unit, wording), *rest in counted
        ]


def _value(sent: Observation) -> Number | str | None:
    if isinstance(sent.value, Term):
        return next(iter(sent.value.words or sent.value.texts), None)
    return (float(sent.value), *sent.unit) if NUMBER.fullmatch(sent.value) else sent.value or None
