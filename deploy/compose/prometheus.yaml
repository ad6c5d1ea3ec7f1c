global:
  scrape_interval: 15s
  evaluation_interval: 15s

# The monitor sends its anomalies to Alertmanager itself, so anomalies.yaml would repeat them.
rule_files:
  - rules/health.yaml

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]

scrape_configs:
  - job_name: anomaly-monitor
    static_configs:
      - targets: [monitor:9750]
