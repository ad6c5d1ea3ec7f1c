# Anomalies as Prometheus alerts. Load this file only if the monitor has no receiver of its own,
# or every incident arrives twice.
groups:
  - name: anomaly-monitor-anomalies
    rules:
      # The monitor already decides when an incident begins and ends, so there is no `for`.
      # Dropping `instance` keeps one alert while a series moves between replicas.
      # A series' own `severity` or `alertname` is copied aside: overwritten, it could make two
      # series alike, and Prometheus would then fail the whole rule.
      - alert: MetricAnomaly
        expr: |
          max without (instance) (
            label_replace(
              label_replace(anomaly_firing == 1, "exported_severity", "$1", "severity", "(.+)"),
              "exported_alertname", "$1", "alertname", "(.+)"
            )
          )
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.metric }} departs from its usual behaviour."

      - alert: ManyMetricAnomalies
        expr: |
          sum by (job) (monitor_incidents_open{kind="anomaly"}) >= 20
          and
          sum by (job) (monitor_incidents_open{kind="anomaly"}) >= 0.1 * sum by (job) (monitor_series)
        labels:
          severity: critical
        annotations:
          summary: "{{ $value }} series are anomalous at once, which is a tenth or more of all."
