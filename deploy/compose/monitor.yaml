# The monitor in the Compose stack. config/monitor.yaml explains every setting.
kafka:
  brokers: kafka:19092
  topics: metrics
http:
  url: http://127.0.0.1:9750
alerts:
  receivers:
    - type: alertmanager
      url: http://alertmanager:9093
