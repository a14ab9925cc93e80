"""Messages in; a batch out. Files and the feed both come this way."""

from collections import Counter
from collections.abc import Iterable

from sepsi.clinical.record.measurements import Measurements
from sepsi.sources.batch import Batch
from sepsi.sources.hl7v2.census import Census
from sepsi.sources.hl7v2.content import Part
from sepsi.sources.hl7v2.results import Meanings, Results
from sepsi.sources.hl7v2.treatment import Treatment


class Reading:
    """The results and orders of some messages, in order. The census has already had them."""

    def __init__(
        self,
        parts: Iterable[Part],
        census: Census,
        meanings: Meanings,
        earlier: Iterable[Part] = (),
    ) -> None:
        """`earlier` were read before, and may be what these revise."""
        self.results = Results(meanings, census.people.survivor)
        self._treatment = Treatment(meanings.codes)
        self._census, self._topics = census, meanings.topics
        self._add(earlier)
        self.results.settle()
        self._treatment.settle()
        self._add(parts)

    def _add(self, parts: Iterable[Part]) -> None:
        for part in parts:
            if part.reports or part.orders:
                patient, encounter = self._census.names(part)
                for report in part.reports:
                    self.results.add(report, patient, encounter)
                for order in part.orders:
                    self._treatment.add(order, patient, encounter)

    def batch(self, unread: Counter[str]) -> Batch:
        rejected, records = unread.copy(), self._census.take_changes()
        for event in (*self.results.events(), *self._treatment.events()):
            records.add(filter(None, (event, self._topics.stated_flag(event))))
        observed, results, _ = self.results.finish(rejected)
        infused, doses = self._treatment.finish(rejected)
        return Batch(records, Measurements.join([observed, infused]), results + doses, +rejected)
