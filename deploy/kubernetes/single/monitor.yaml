# config/monitor.yaml explains every setting. Write secrets as {env: NAME}, and put NAME in the
# Secret `anomaly-monitor`. With no receiver, the monitor only records what it would have sent.
kafka:
  brokers: kafka:9092
  topics: metrics
http:
  url: http://anomaly-monitor:9750 # where the links in alerts lead
