# Alerts show on Alertmanager's page and go no further. Give the receiver your own integrations.
route:
  receiver: on-call
  group_by: [alertname, metric]

receivers:
  - name: on-call
