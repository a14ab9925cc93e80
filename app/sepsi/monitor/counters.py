"""Adds a pull's or a feed's work to the counters."""

from collections import defaultdict

from sepsi.monitor.record.ingest import Ingest
from sepsi.monitor.scoring import Scoring
from sepsi.store.metrics import Sample


def count_work(counts: defaultdict[Sample, float], ingest: Ingest, scoring: Scoring) -> None:
    source = ("source", ingest.roster.source)
    counts["sepsi_observations_taken_total", (source,)] += ingest.taken
    for reason, count in ingest.rejected.items():
        counts["sepsi_observations_rejected_total", (source, ("reason", reason))] += count
    counts["sepsi_hours_scored_total", (source,)] += scoring.hours_scored
