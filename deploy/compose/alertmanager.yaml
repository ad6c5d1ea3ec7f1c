# Alerts show on Alertmanager's page and go no further. Give the receiver your own integrations.
route:
  receiver: on-call
  group_by: [problem]
  routes:
    # Chance alerts. If their problem turns out to matter, a MetricProblem alert says so.
    - {matchers: ['severity="info"', 'alertname!="MetricDigest"'], receiver: nobody}

receivers:
  - name: on-call
  - name: nobody
