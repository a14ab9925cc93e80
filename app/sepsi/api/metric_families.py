"""The metrics that `/metrics` serves. `make docs` writes docs/reference/metrics.md from them."""

from typing import Literal, NamedTuple


class Family(NamedTuple):
    kind: Literal["gauge", "counter", "histogram"]
    labels: str  # separated by spaces
    help: str


HTTP_LATENCY = "sepsi_http_request_duration_seconds"

FAMILIES = {
    "sepsi_database_up": Family("gauge", "", "1 when this replica can read PostgreSQL."),
    "sepsi_database_writable": Family(
        "gauge", "", "1 when PostgreSQL also takes writes and has room."
    ),
    "sepsi_feed_ok": Family(
        "gauge",
        "source",
        "1 when pulls are complete and bring recent data, and any HL7 v2 feed is not quiet.",
    ),
    "sepsi_feed_quiet": Family(
        "gauge", "source", "1 when an HL7 v2 feed has had no message accepted for too long."
    ),
    "sepsi_cycles": Family("counter", "source outcome", "Cycles: `ok`, `incomplete` or `failed`."),
    "sepsi_cycle_duration_seconds": Family(
        "histogram", "source", "Time from the first request to stored alerts."
    ),
    "sepsi_cycle_interval_seconds": Family("gauge", "", "The configured time between cycles."),
    "sepsi_last_success_timestamp_seconds": Family(
        "gauge", "source", "Start of the last complete cycle, or 0."
    ),
    "sepsi_data_lag_seconds": Family("gauge", "source", "Age of the newest measurement."),
    "sepsi_fhir_requests": Family(
        "counter", "source resource", "Requests to the FHIR server, retries included."
    ),
    "sepsi_fhir_request_seconds": Family(
        "counter", "source resource", "Time spent on requests to the FHIR server."
    ),
    "sepsi_fhir_errors": Family("counter", "source resource kind", "Failed requests."),
    "sepsi_messages": Family(
        "counter", "source outcome", "A feed's messages: `accepted`, `repeated` or `refused`."
    ),
    "sepsi_messages_kept": Family(
        "gauge",
        "source state",
        "Stored messages that are `pending`, or `refused` and await a replay.",
    ),
    "sepsi_observations_taken": Family(
        "counter", "source", "New or changed values that were stored."
    ),
    "sepsi_observations_rejected": Family(
        "counter", "source reason", "Values not used, each time they are read."
    ),
    "sepsi_hours_scored": Family("counter", "source", "Stay-hours scored, or scored again."),
    "sepsi_stays": Family(
        "gauge",
        "source status",
        "Open stays: `ok`, `limited`, `stale`, `withheld`, `dormant` or `failed`.",
    ),
    "sepsi_score_distribution": Family(
        "gauge", "source score le", "Active stays whose latest score is at most `le`."
    ),
    "sepsi_signal_coverage_ratio": Family(
        "gauge",
        "source signal",
        "Share of active stays with the signal in the last 24 hours, or 6 for a vital sign.",
    ),
    "sepsi_models_refused": Family(
        "gauge", "role", "Promoted (`active`) or `shadow` models that this replica cannot load."
    ),
    "sepsi_input_drift": Family(
        "gauge",
        "source model signal",
        "Population stability index of the latest hour over the training deciles, less what "
        "chance adds in a small population. Over 0.25 is a large shift. It needs 30 stays with "
        "the signal.",
    ),
    "sepsi_input_missing_ratio": Family(
        "gauge", "source model signal", "Share of scored stays without the input."
    ),
    "sepsi_input_training_missing_ratio": Family(
        "gauge", "source model signal", "Share of the training data without the input."
    ),
    "sepsi_alerts": Family(
        "counter",
        "source score priority change",
        "Changes to alerts, as in the feed: `raised`, `confirmed` and so on.",
    ),
    "sepsi_alert_triggers": Family(
        "counter",
        "source trigger priority change",
        "Alerts `raised` or `worsened`, by their leading trigger.",
    ),
    "sepsi_open_alerts": Family("gauge", "score priority", "Alerts whose episode is not over."),
    "sepsi_silent_mode": Family(
        "gauge", "", "1 when this replica's site file silences every ward."
    ),
    "sepsi_silent_wards": Family("gauge", "", "Wards that it silences by name."),
    "sepsi_alert_acknowledge_seconds": Family(
        "histogram", "", "Time from a high alert to its first answer."
    ),
    "sepsi_alerts_confirmed_ratio": Family(
        "gauge", "", "Confirmed, of high alerts confirmed or dismissed."
    ),
    "sepsi_bundle_items": Family(
        "gauge", "source item state", "Items of the care bundles whose clock is running."
    ),
    "sepsi_treatment_readable": Family(
        "gauge",
        "source kind",
        "1 when the source shows `doses`, `fluids` or `cultures`. Otherwise the care bundle's "
        "items that rest on them are unknown.",
    ),
    "sepsi_deliveries": Family(
        "counter", "target outcome", "Webhooks and writes to FHIR: `sent`, `failed` or `abandoned`."
    ),
    "sepsi_delivery_backlog": Family(
        "gauge", "target", "Changes to high alerts that a target has yet to get."
    ),
    "sepsi_delivery_lag_seconds": Family(
        "gauge", "target", "Age of the oldest change that a target has yet to get."
    ),
    HTTP_LATENCY: Family(
        "histogram", "method route status", "Time that this replica takes to answer a request."
    ),
}
