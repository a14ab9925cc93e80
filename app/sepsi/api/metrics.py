"""The Prometheus exposition. All but HTTP latency comes from PostgreSQL at each scrape."""

import os
import time
from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import get_args

from prometheus_client import CollectorRegistry, Histogram, generate_latest
from prometheus_client.metrics_core import Metric
from prometheus_client.multiprocess import MultiProcessCollector

from sepsi.alerts.bundle.chart import Known
from sepsi.alerts.bundle.clock import ItemName, ItemState
from sepsi.api.metric_families import FAMILIES, HTTP_LATENCY
from sepsi.api.service import Service
from sepsi.clinical.status import STATUSES
from sepsi.monitor.health import feed_health, source_states
from sepsi.store import metrics as stored
from sepsi.store.alerting.answers import confirmed_share
from sepsi.store.alerting.outbox import backlog
from sepsi.store.database import Connection, Unreachable
from sepsi.store.record.messages import message_counts

Found = tuple[str, dict[str, str], float]

_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
_own = CollectorRegistry()
_latency = Histogram(
    HTTP_LATENCY,
    FAMILIES[HTTP_LATENCY].help,
    FAMILIES[HTTP_LATENCY].labels.split(),
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10),
    registry=_own,
)
_labelled = cache(_latency.labels)


def observe_request(method: str, route: str, status: int, seconds: float) -> None:
    _labelled(method if method in _METHODS else "other", route, status).observe(seconds)


class _Scrape:
    def __init__(self, samples: list[Found]) -> None:
        self._samples = samples

    def collect(self) -> Iterator[Metric]:
        families = {
            name: Metric(name, each.help, each.kind)
            for name, each in FAMILIES.items()
            if name != HTTP_LATENCY
        }
        for name, labels, value in sorted(self._samples, key=_buckets_in_order):
            family = families.get(name) or families.get(name.rpartition("_")[0])
            if family:
                family.add_sample(name, labels, value)
        yield from families.values()
        shared = "PROMETHEUS_MULTIPROC_DIR" in os.environ  # set when there are several workers
        yield from (MultiProcessCollector(None) if shared else _own).collect()  # type: ignore[no-untyped-call]


def exposition(service: Service) -> bytes:
    try:
        with service.database() as db:
            samples = [
                ("sepsi_database_up", {}, 1.0),
                *_present(service, db),
                *_stored(service, db),
            ]
    except Unreachable:
        samples = [("sepsi_database_up", {}, 0.0)]
    return generate_latest(_Scrape(samples))


def _buckets_in_order(sample: Found) -> tuple[list[str], str, float]:
    name, labels, _ = sample
    return (
        [value for label, value in labels.items() if label != "le"],
        name,
        float(labels.get("le", 0)),
    )


def _stored(service: Service, db: Connection) -> Iterator[Found]:
    """A target's counter starts at 0, so that the first change given up is an increase."""
    samples = stored.stored_samples(db)
    yield from samples
    for target in service.alert_targets:
        abandoned = "sepsi_deliveries_total", {"target": target, "outcome": "abandoned"}
        if all(each[:2] != abandoned for each in samples):
            yield *abandoned, 0


def _present(service: Service, db: Connection) -> Iterator[Found]:
    settings, now = service.settings, service.settings.clock.now()
    yield "sepsi_cycle_interval_seconds", {}, 60 * settings.interval_minutes
    yield "sepsi_database_writable", {}, not service.writes.problem
    yield from _of_sources(service, db, now)
    yield from _of_alerts(service, db, now)
    roles = [each["role"] for each in service.registry.refused(db)]
    for role in ("active", "shadow"):
        yield "sepsi_models_refused", {"role": role}, roles.count(role)


def _of_sources(service: Service, db: Connection, now: float) -> Iterator[Found]:
    states = source_states(db, service.configured)
    counts = {row[:2]: row[2] for row in stored.stay_counts(db, service.stale_before())}
    feed = feed_health(service.settings, states, service.writes.problem)
    kept, items = message_counts(db), stored.bundle_item_counts(db, now)
    for state, health in zip(states, feed["sources"], strict=True):
        source = {"source": state.name}
        yield "sepsi_feed_ok", source, health["state"] == "ok"
        # Prometheus compares this with its own clock, which the demo's does not follow.
        last_success = time.time() - (now - state.succeeded_at) if state.succeeded_at else 0
        yield "sepsi_last_success_timestamp_seconds", source, round(last_success)
        if state.newest_data:
            yield "sepsi_data_lag_seconds", source, max(round(now - state.newest_data), 0)
        if state.quiet_at:
            yield "sepsi_feed_quiet", source, state.quiet_at < now
            for why in ("pending", "refused"):
                waiting = kept.get((state.name, why), 0)
                yield "sepsi_messages_kept", source | {"state": why}, waiting
        for status in (*STATUSES, "dormant", "failed"):
            yield "sepsi_stays", source | {"status": status}, counts.get((state.name, status), 0)
        for kind in Known._fields:
            yield "sepsi_treatment_readable", source | {"kind": kind}, kind in state.treatment.known
        for item, stage in product(get_args(ItemName), get_args(ItemState)):
            count = items.get((state.name, item, stage), 0)
            yield "sepsi_bundle_items", source | {"item": item, "state": stage}, count


def _of_alerts(service: Service, db: Connection, now: float) -> Iterator[Found]:
    yield "sepsi_silent_mode", {}, service.site.alerts.silent
    yield "sepsi_silent_wards", {}, len(service.site.alerts.silent_wards)
    for target, unsent, oldest in backlog(db, service.alert_targets):
        yield "sepsi_delivery_backlog", {"target": target}, unsent
        yield "sepsi_delivery_lag_seconds", {"target": target}, max(round(now - (oldest or now)), 0)
    if (share := confirmed_share(db)) is not None:
        yield "sepsi_alerts_confirmed_ratio", {}, share
    for score, priority, count in stored.open_alert_counts(db):
        yield "sepsi_open_alerts", {"score": score, "priority": priority}, count
