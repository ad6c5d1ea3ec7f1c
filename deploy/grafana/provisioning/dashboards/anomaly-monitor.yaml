apiVersion: 1
providers:
  - name: anomaly-monitor
    folder: Anomaly monitor
    type: file
    options:
      path: /var/lib/grafana/dashboards
