"""When each Observation was measured. Observations are known by their number."""

from datetime import tzinfo
from functools import partial

import numpy as np

from sepsi.clinical.arrays import Ints
from sepsi.clinical.intake.results import NO_TIME
from sepsi.clinical.record.measurements import DAY
from sepsi.sources.fhir.reading import times
from sepsi.sources.fhir.reading.decoding import Memo
from sepsi.sources.fhir.reading.specimens import Sample
from sepsi.sources.fhir.reading.wire import Observation


class Dating:
    def __init__(self, zone: tzinfo) -> None:
        self._zone = zone
        self._certain = Memo[str | None, int | None](partial(times.certain_moment, zone=zone))
        self._blocks: list[Ints] = [np.empty(0, np.int64)]
        # Only for the few Observations concerned
        self.spans: dict[int, int] = {}
        self.approximate: set[int] = set()
        self.date_only: set[int] = set()
        self.no_zone: set[int] = set()

    def add(self, first: int, observations: list[Observation]) -> None:
        stated = [each.effective_date_time for each in observations]
        when = times.rfc_3339_moments(stated, self._zone)
        if when is None:
            certain = map(self._certain.__getitem__, stated)
            when = np.array([NO_TIME if each is None else each for each in certain], np.int64)
        for at in np.flatnonzero(when == NO_TIME).tolist():
            if (time := self._other_time(first + at, observations[at])) is not None:
                when[at] = time
        self._blocks.append(when)

    def use(self, sample: Sample, indexes: list[int]) -> None:
        """A Specimen dates those of its results that have no sure time of their own."""
        time = self.column()
        for index in self.approximate.intersection(indexes):
            if sample.collected is not None:
                time[index] = sample.collected
                for doubts in (self.approximate, self.date_only, self.no_zone):
                    doubts.discard(index)
            elif time[index] == NO_TIME and sample.received is not None:
                time[index] = sample.received
                self.no_zone.discard(index)

    def column(self) -> Ints:
        if len(self._blocks) > 1:
            self._blocks = [np.concatenate(self._blocks)]
        return self._blocks[0]

    def _other_time(self, index: int, observation: Observation) -> int | None:
        zone, period, start = self._zone, observation.effective_period, None
        stated = observation.effective_instant or observation.effective_date_time
        if period is not None:
            stated = period.end or period.start
            start = self._certain[period.start] or times.moment(period.start, zone)
        elif (timing := observation.effective_timing) and timing.event:
            stated = timing.event[-1]
        if (time := self._certain[stated]) is None:
            recorded = observation.issued or (observation.meta and observation.meta.last_updated)
            time, in_doubt = times.measured_at(stated, zone, recorded)
            if time is not None and start is not None and time < start:
                time = times.moment(stated, zone, after=start)
            if in_doubt or time is None:
                self.approximate.add(index)
        if time is None:
            return self._without_time_of_day(index, stated, observation.issued)
        if start is not None and 0 < time - start < 7 * DAY:
            self.spans[index] = time - start
        return time

    def _without_time_of_day(
        self, index: int, stated: str | None, issued: str | None
    ) -> int | None:
        zone = self._zone
        known = times.moment(issued, zone)
        if times.lacks_zone(stated or issued, zone):
            if known is None:
                self.no_zone.add(index)
            return known
        first, last = times.earliest(stated, zone), times.latest(stated, zone)
        if first is None or last is None or (known is not None and first <= known <= last):
            return known
        self.date_only.add(index)
        return last
