# docs/how-to/monitoring.md says what to do for each rule.
#
# All sepsi_ metrics but HTTP latency come from PostgreSQL, so every replica reports the same
# numbers. Take their max across instances: a sum would count each event once per replica.
# Take it before increase(), so that a count outlasts the replacement of a replica.
#
# The Helm chart installs this file too, with the release's own `job` label on every selector and
# every result. So compare a recorded series with `on (source)`.
groups:
  - name: sepsi-service
    rules:
      - alert: SepsiDown
        expr: absent(up{job="sepsi"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of Sepsi answers.

      - alert: SepsiReplicaDown
        expr: >-
          (up{job="sepsi"} == 0 or sepsi_database_up == 0) and on () max(sepsi_database_up) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer, or cannot read PostgreSQL."

      - alert: SepsiDatabaseDown
        expr: max(sepsi_database_up) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of Sepsi can read PostgreSQL.

      - alert: SepsiDatabaseUnwritable
        expr: min(sepsi_database_writable) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: PostgreSQL is full or read-only, so nothing is stored and no alert is raised.

      - alert: SepsiApiErrors
        expr: >-
          sum(rate(sepsi_http_request_duration_seconds_count{route=~"/v1/.*", status=~"5.."}[15m]))
          / sum(rate(sepsi_http_request_duration_seconds_count{route=~"/v1/.*"}[15m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of API requests end in a server error.

      - alert: SepsiModelRefused
        expr: max(sepsi_models_refused{role="active"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A promoted model cannot be loaded, so it is not the one that scores.

      - alert: SepsiDeliveryStuck
        expr: max by (target) (sepsi_delivery_lag_seconds) > 10 * 60
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "High-priority alerts are not reaching {{ $labels.target }}."

      - alert: SepsiDeliveryAbandoned
        expr: increase(max by (target) (sepsi_deliveries_total{outcome="abandoned"})[1h:1m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A change to an alert was given up, and will never reach {{ $labels.target }}."

  - name: sepsi-feed
    rules:
      # The timestamp is 0 before the first success, and absent while Sepsi or PostgreSQL is down.
      - alert: SepsiNoSuccessfulCycle
        expr: >-
          time() - max by (source) (sepsi_last_success_timestamp_seconds)
          > scalar(max(sepsi_cycle_interval_seconds)) + 15 * 60
          or absent(sepsi_last_success_timestamp_seconds)
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "A complete cycle is overdue{{ with $labels.source }} for {{ . }}{{ end }}."

      # The limit at which the API calls the feed silent.
      - alert: SepsiDataLag
        expr: >-
          max by (source) (sepsi_data_lag_seconds)
          > scalar(max(sepsi_cycle_interval_seconds)) + 4 * 3600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.source }} has sent no recent measurement."

      - record: source:sepsi_active_stays
        expr: sum by (source) (max by (source, status) (sepsi_stays{status!="dormant"}))

      - alert: SepsiFewStaysScored
        expr: >-
          sum by (source) (max by (source, status) (sepsi_stays{status=~"ok|limited"}))
          <= on (source) source:sepsi_active_stays / 2
        for: 1h
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.source }} lists no stay, or half of its stays lack a current score."

      - alert: SepsiCensusDropped
        expr: >-
          source:sepsi_active_stays < avg_over_time(source:sepsi_active_stays[7d]) / 2
          and avg_over_time(source:sepsi_active_stays[7d]) >= 20
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.source }} lists under half of its usual stays."

      # Cycles that fail on and off never add up to an overdue one.
      - alert: SepsiIncompletePulls
        expr: >-
          sum by (source) (
            increase(max by (source, outcome) (sepsi_cycles_total{outcome!="ok"})[6h:5m]))
          > clamp_min(
            sum by (source) (increase(max by (source, outcome) (sepsi_cycles_total)[6h:5m])) / 4, 2.5)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over a quarter of the cycles of {{ $labels.source }} are incomplete or fail."

      - alert: SepsiStaysFailing
        expr: max by (source) (sepsi_stays{status="failed"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} stays of {{ $labels.source }} cannot be scored."

      - alert: SepsiFeedQuiet
        expr: max by (source) (sepsi_feed_quiet) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The HL7 v2 feed of {{ $labels.source }} is quiet, or all its messages are refused."

      # A busy feed always has a few pending. A message counts as accepted once it is applied.
      - alert: SepsiMessagesWaiting
        expr: >-
          max by (source) (sepsi_messages_kept{state="pending"}) > 1000
          or (
            max by (source) (sepsi_messages_kept{state="pending"}) > 0
            unless increase(max by (source) (sepsi_messages_total{outcome="accepted"})[10m:1m]) > 0
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} messages of {{ $labels.source }} are stored, but not scored."

      - alert: SepsiMessagesRefused
        expr: >-
          increase(max by (source) (sepsi_messages_total{outcome="refused"})[1h:1m])
          > clamp_min(sum by (source) (
            increase(max by (source, outcome) (sepsi_messages_total)[1h:1m])) / 100, 4.5)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of the messages of {{ $labels.source }} are refused."

  - name: sepsi-data
    interval: 2m
    rules:
      # Only the reasons that mean a fault: most of a hospital's codes are rightly unmapped.
      - alert: SepsiValuesUnused
        expr: >-
          increase(max by (source, reason) (sepsi_observations_rejected_total{reason=~
            "unknown_unit|implausible|unreadable_value|no_time|no_time_zone|future_dated|malformed_resource|unknown_medication"
          })[6h:5m])
          > on (source) group_left ()
          clamp_min(increase(max by (source) (sepsi_observations_taken_total)[6h:5m]) / 20, 20)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Many values of {{ $labels.source }} are not used: {{ $labels.reason }}."

      # What a source has never shown is the hospital's choice.
      - alert: SepsiTreatmentUnreadable
        expr: >-
          max by (source, kind) (sepsi_treatment_readable) == 0
          and max by (source, kind) (avg_over_time(sepsi_treatment_readable[7d] offset 1d)) > 0.5
        for: 90m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.source }} has stopped showing {{ $labels.kind }} to the care bundle."

      - alert: SepsiSignalVanished
        expr: >-
          max by (source, signal) (sepsi_signal_coverage_ratio)
          < (max by (source, signal) (avg_over_time(sepsi_signal_coverage_ratio[7d])) >= 0.1) / 4
        for: 1h
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.signal }} has all but stopped arriving from {{ $labels.source }}."

      # Against the hospital's own week: most differ from the training data from the first day.
      - alert: SepsiInputDrift
        expr: >-
          max by (source, model, signal) (sepsi_input_drift)
          > 0.25 + 2 * max by (source, model, signal) (avg_over_time(sepsi_input_drift[7d] offset 1d))
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: "The values of {{ $labels.signal }} from {{ $labels.source }} have shifted."

      # An alert for review that becomes high, or a high one that becomes shock, has `worsened`.
      - record: source:sepsi_high_alerts:increase6h
        expr: >-
          sum by (source) (increase(max by (source, score, change) (
            sepsi_alerts_total{priority="high", change=~"raised|worsened"})[6h:5m]))

      # Three times the usual rate, once a day of it is known; or 15% of all stays at any time.
      - alert: SepsiAlertSurge
        expr: >-
          source:sepsi_high_alerts:increase6h >= 10 and (
            (
              source:sepsi_high_alerts:increase6h
              > 3 * avg_over_time(source:sepsi_high_alerts:increase6h[7d] offset 6h)
              and source:sepsi_high_alerts:increase6h offset 1d
            )
            or source:sepsi_high_alerts:increase6h > 0.15 * source:sepsi_active_stays
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.source }} raises far more high-priority alerts than usual."

      # At 10 a day, a day without one happens by chance about once in 22,000.
      - alert: SepsiAlertsStopped
        expr: >-
          max_over_time(source:sepsi_high_alerts:increase6h[18h]) == 0
          and 4 * avg_over_time(source:sepsi_high_alerts:increase6h[7d] offset 1d) >= 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.source }} has raised no high-priority alert for a day."

      # Alerts that are raised and never answered may be reaching no one.
      - alert: SepsiAnswersStopped
        expr: >-
          increase(max(sepsi_alert_acknowledge_seconds_count)[12h:10m]) == 0
          and increase(max(sepsi_alert_acknowledge_seconds_count)[7d:1h]) >= 50
          and sum(source:sepsi_high_alerts:increase6h) >= 3
          and max(sepsi_silent_mode) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: High-priority alerts are raised, but none has been answered for 12 hours.
