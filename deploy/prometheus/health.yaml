# The monitor's own health. It cannot report its own death, so load this file in every deployment.
# It expects the scrape job to be called anomaly-monitor.
groups:
  - name: anomaly-monitor-health
    rules:
      - alert: MonitorGone
        expr: absent(up{job="anomaly-monitor"} == 1)
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: No anomaly monitor answers, so nothing is watching the metrics.

      - alert: MonitorReplicaDown
        expr: up{job="anomaly-monitor"} == 0 and on (job) up{job="anomaly-monitor"} == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The replica {{ $labels.instance }} does not answer; the others do its work."

      - alert: MonitorHasNoLeader
        expr: max by (job) (monitor_leader) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No replica leads, so nothing is scored and no alert is sent.

      - alert: MonitorNotReady
        expr: monitor_ready == 0 unless on (job) monitor_pipeline_firing == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has not been ready for half an hour; /readyz says why."

      # The monitor sends these to its receivers too. This path works when that one does not.
      - alert: MonitorPipelineFault
        expr: max by (job, cause) (monitor_pipeline_firing) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The monitor's pipeline has a fault: {{ $labels.cause }}."

      - alert: MonitorRefusesMessages
        expr: |
          sum by (job) (rate(monitor_messages_refused_total[10m]))
            / sum by (job) (rate(monitor_messages_total[10m])) > 0.05
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The monitor refuses {{ $value | humanizePercentage }} of messages; its log gives the cause."

      - alert: MonitorCannotDeliver
        expr: |
          min by (job, receiver) (monitor_receiver_up) == 0
          and
          sum by (job, receiver) (monitor_alerts_undelivered) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Alerts are waiting for the receiver {{ $labels.receiver }}, which is failing."

      # The second half of each `or` catches a counter that first appears above zero.
      - alert: MonitorDroppedAlerts
        expr: |
          count by (job, receiver) (
            increase(monitor_alerts_refused_total[15m]) > 0
            or (monitor_alerts_refused_total > 0 unless monitor_alerts_refused_total offset 15m)
            or increase(monitor_deliveries_total{outcome="rejected"}[15m]) > 0
            or (monitor_deliveries_total{outcome="rejected"} > 0 unless monitor_deliveries_total offset 15m)
          )
        labels:
          severity: warning
        annotations:
          summary: "Alerts for the receiver {{ $labels.receiver }} were rejected or had no room."

      - alert: MonitorReloadRefused
        expr: |
          increase(monitor_reloads_total{outcome="refused"}[15m]) > 0
          or (monitor_reloads_total{outcome="refused"} > 0 unless monitor_reloads_total offset 15m)
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} refused its new configuration, and would not start on it."
