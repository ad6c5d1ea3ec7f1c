"""Anomaly detection for metrics on Kafka."""
