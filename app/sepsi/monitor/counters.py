"""What a source's pulls and messages add to the counters."""

from collections import defaultdict
from collections.abc import Iterable

from sepsi.monitor.record.ingest import Ingest
from sepsi.monitor.scoring import Scoring
from sepsi.sources.source import Request
from sepsi.store import metrics
from sepsi.store.database import Connection
from sepsi.store.metrics import Sample

_DURATION_BUCKETS = (0.5, 1, 2, 5, 10, 30, 60, 120, 300, 900, 1800)


class Counters:
    """The amounts wait in memory until they are saved."""

    def __init__(self, source: str) -> None:
        self._source = ("source", source)
        self._amounts: defaultdict[Sample, float] = defaultdict(float)

    def add(self, name: str, amount: float, **labels: str) -> None:
        self._amounts[name, (self._source, *labels.items())] += amount

    def add_work(self, ingest: Ingest, scoring: Scoring) -> None:
        self.add("sepsi_observations_taken_total", ingest.taken)
        for reason, count in ingest.rejected.items():
            self.add("sepsi_observations_rejected_total", count, reason=reason)
        self.add("sepsi_hours_scored_total", scoring.hours_scored)

    def start_at_zero(self, samples: Iterable[Sample]) -> None:
        """So that the first count is an increase."""
        for sample in samples:
            self._amounts[sample] += 0

    def add_requests(self, format: str, requests: Iterable[Request]) -> None:
        for resource, outcome, seconds in requests:
            self.add(f"sepsi_{format}_requests_total", 1, resource=resource)
            self.add(f"sepsi_{format}_request_seconds_total", seconds, resource=resource)
            if outcome != "ok":
                self.add(f"sepsi_{format}_errors_total", 1, resource=resource, kind=outcome)

    def add_cycle(self, outcome: str, seconds: float) -> None:
        self.add("sepsi_cycles_total", 1, outcome=outcome)
        name = "sepsi_cycle_duration_seconds"
        self._amounts.update(metrics.observation(name, (self._source,), _DURATION_BUCKETS, seconds))

    def save(self, connection: Connection) -> None:
        metrics.add_to_counters(connection, self._amounts)
        self._amounts.clear()
