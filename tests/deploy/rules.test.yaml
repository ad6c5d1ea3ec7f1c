# For `promtool test rules`. Each case holds a fault that must alert beside a healthy twin that must not.
rule_files:
  - ../../deploy/prometheus/anomalies.yaml
  - ../../deploy/prometheus/health.yaml
evaluation_interval: 1m

tests:
  - name: an incident is one alert, even as its series moves to another replica
    interval: 1m
    input_series:
      - {series: 'anomaly_firing{job="m", instance="a", metric="cpu", host="1"}', values: 0 1 1 stale}
      - {series: 'anomaly_firing{job="m", instance="b", metric="cpu", host="1"}', values: _ _ 1 1 0}
      - {series: 'anomaly_firing{job="m", instance="b", metric="cpu", host="2"}', values: 0x4}
    alert_rule_test:
      - {eval_time: 0m, alertname: MetricAnomaly}
      - eval_time: 2m
        alertname: MetricAnomaly
        exp_alerts:
          - exp_labels: {job: m, metric: cpu, host: "1", severity: warning}
            exp_annotations: {summary: cpu departs from its usual behaviour.}
      - {eval_time: 4m, alertname: MetricAnomaly}

  - name: series that differ only in a severity label of their own both alert
    interval: 1m
    input_series:
      - {series: 'anomaly_firing{metric="logs", severity="error"}', values: "1"}
      - {series: 'anomaly_firing{metric="logs", severity="debug"}', values: "1"}
    alert_rule_test:
      - eval_time: 0m
        alertname: MetricAnomaly
        exp_alerts:
          - exp_labels: {metric: logs, exported_severity: error, severity: warning}
            exp_annotations: {summary: logs departs from its usual behaviour.}
          - exp_labels: {metric: logs, exported_severity: debug, severity: warning}
            exp_annotations: {summary: logs departs from its usual behaviour.}

  - name: many anomalies are both a number and a share
    interval: 1m
    input_series:
      - {series: 'monitor_incidents_open{job="small", kind="anomaly"}', values: "5"}
      - {series: 'monitor_series{job="small"}', values: "10"}
      - {series: 'monitor_incidents_open{job="large", kind="anomaly"}', values: "50"}
      - {series: 'monitor_series{job="large"}', values: "10000"}
      - {series: 'monitor_incidents_open{job="storm", kind="anomaly"}', values: "50"}
      - {series: 'monitor_series{job="storm"}', values: "400"}
    alert_rule_test:
      - eval_time: 0m
        alertname: ManyMetricAnomalies
        exp_alerts:
          - exp_labels: {job: storm, severity: critical}
            exp_annotations: {summary: "50 series are anomalous at once, which is a tenth or more of all."}

  - name: one replica down is a warning, and the last one down, or no target at all, is critical
    interval: 1m
    input_series:
      - {series: 'up{job="anomaly-monitor", instance="a"}', values: 1 0x29 stale}
      - {series: 'up{job="anomaly-monitor", instance="b"}', values: 1x19 0x10 stale}
    alert_rule_test:
      - {eval_time: 15m, alertname: MonitorGone}
      - eval_time: 15m
        alertname: MonitorReplicaDown
        exp_alerts:
          - exp_labels: {job: anomaly-monitor, instance: a, severity: warning}
            exp_annotations: {summary: The replica a does not answer; the others do its work.}
      - {eval_time: 21m, alertname: MonitorGone}
      - {eval_time: 25m, alertname: MonitorReplicaDown}
      - eval_time: 25m
        alertname: MonitorGone
        exp_alerts: &gone
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No anomaly monitor answers, so nothing is watching the metrics."}
      - {eval_time: 45m, alertname: MonitorGone, exp_alerts: *gone}

  - name: no leader
    interval: 1m
    input_series:
      - {series: 'monitor_leader{job="m", instance="a"}', values: 1x9 0x10}
      - {series: 'monitor_leader{job="m", instance="b"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: MonitorHasNoLeader}
      - eval_time: 16m
        alertname: MonitorHasNoLeader
        exp_alerts:
          - exp_labels: {job: m, severity: critical}
            exp_annotations: {summary: "No replica leads, so nothing is scored and no alert is sent."}

  - name: a fault is told once, by its cause where it has one
    interval: 1m
    input_series:
      - {series: 'monitor_ready{job="cut-off", instance="a"}', values: 0x40}
      - {series: 'monitor_pipeline_firing{job="cut-off", instance="a", cause="broker"}', values: 1x40}
      - {series: 'monitor_ready{job="slow", instance="b"}', values: 0x40}
      - {series: 'monitor_pipeline_firing{job="slow", instance="b", cause="broker"}', values: 0x40}
    alert_rule_test:
      - eval_time: 35m
        alertname: MonitorPipelineFault
        exp_alerts:
          - exp_labels: {job: cut-off, cause: broker, severity: warning}
            exp_annotations: {summary: "The monitor's pipeline has a fault: broker."}
      - eval_time: 35m
        alertname: MonitorNotReady
        exp_alerts:
          - exp_labels: {job: slow, instance: b, severity: warning}
            exp_annotations: {summary: b has not been ready for half an hour; /readyz says why.}

  - name: refused messages
    interval: 1m
    input_series:
      - {series: 'monitor_messages_total{job="bad"}', values: 0+100x30}
      - {series: 'monitor_messages_refused_total{job="bad", reason="malformed"}', values: 0+50x30}
      - {series: 'monitor_messages_total{job="good"}', values: 0+100x30}
      - {series: 'monitor_messages_refused_total{job="good", reason="malformed"}', values: 0+1x30}
    alert_rule_test:
      - eval_time: 25m
        alertname: MonitorRefusesMessages
        exp_alerts:
          - exp_labels: {job: bad, severity: warning}
            exp_annotations: {summary: The monitor refuses 50% of messages; its log gives the cause.}

  - name: a failing receiver matters while alerts wait for it
    interval: 1m
    input_series:
      - {series: 'monitor_receiver_up{receiver="slack"}', values: 0x10}
      - {series: 'monitor_alerts_undelivered{receiver="slack"}', values: 3x10}
      - {series: 'monitor_receiver_up{receiver="idle"}', values: 0x10}
      - {series: 'monitor_alerts_undelivered{receiver="idle"}', values: 0x10}
    alert_rule_test:
      - eval_time: 6m
        alertname: MonitorCannotDeliver
        exp_alerts:
          - exp_labels: {receiver: slack, severity: critical}
            exp_annotations: {summary: "Alerts are waiting for the receiver slack, which is failing."}

  - name: a counter's first increase alerts, whether or not it was exported at zero
    interval: 1m
    input_series:
      - {series: 'monitor_alerts_refused_total{receiver="full", reason="limit"}', values: _x20 1x30}
      - {series: 'monitor_deliveries_total{receiver="strict", outcome="rejected"}', values: 0x19 1x30}
      - {series: 'monitor_deliveries_total{receiver="fine", outcome="sent"}', values: 0+1x50}
      - {series: 'monitor_reloads_total{instance="a", outcome="refused"}', values: _x20 1x30}
      - {series: 'monitor_reloads_total{instance="b", outcome="applied"}', values: _x20 1x30}
    alert_rule_test:
      - eval_time: 22m
        alertname: MonitorDroppedAlerts
        exp_alerts:
          - exp_labels: {receiver: full, severity: warning}
            exp_annotations: {summary: Alerts for the receiver full were rejected or had no room.}
          - exp_labels: {receiver: strict, severity: warning}
            exp_annotations: {summary: Alerts for the receiver strict were rejected or had no room.}
      - eval_time: 22m
        alertname: MonitorReloadRefused
        exp_alerts:
          - exp_labels: {instance: a, outcome: refused, severity: warning}
            exp_annotations: {summary: "a refused its new configuration, and would not start on it."}
      - {eval_time: 45m, alertname: MonitorDroppedAlerts}
      - {eval_time: 45m, alertname: MonitorReloadRefused}
