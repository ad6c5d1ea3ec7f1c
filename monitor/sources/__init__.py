"""Where points come from: Kafka, files and Prometheus."""
